attnc_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name AttncTransforms)
attnc_library(AttncTransforms AllocateShared.cpp CheckBarriers.cpp Differentiate.cpp FixSums.cpp FoldScales.cpp InlinePositional.cpp
              LowerRings.cpp NarrowIntegers.cpp Overlap.cpp Plan.cpp RecognizePositions.cpp SeparateComparisons.cpp
              LowerScans/Geometry.cpp LowerScans/LowerScans.cpp LowerScans/Table.cpp LowerScans/TileList.cpp
              USES AttncConversion)
