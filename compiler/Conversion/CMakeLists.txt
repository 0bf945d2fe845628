attnc_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name AttncConversion)
attnc_library(AttncConversion
              AttnToWarp/AttnToWarp.cpp AttnToWarp/Boxes.cpp AttnToWarp/Consumer.cpp AttnToWarp/Layouts.cpp
              AttnToWarp/WorkOrder.cpp
              USES AttncAnalysis)
