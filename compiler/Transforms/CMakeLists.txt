attnc_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name AttncTransforms)
attnc_library(AttncTransforms FoldScales.cpp InlinePositional.cpp LowerScans.cpp Overlap.cpp
              USES AttncConversion)
