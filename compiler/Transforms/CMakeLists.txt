attnc_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name AttncTransforms)
attnc_library(AttncTransforms AllocateShared.cpp CheckBarriers.cpp FoldScales.cpp InlinePositional.cpp
              LowerRings.cpp LowerScans.cpp NarrowIntegers.cpp Overlap.cpp Plan.cpp
              USES AttncConversion)
