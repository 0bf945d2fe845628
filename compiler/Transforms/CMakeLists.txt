attnc_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name AttncTransforms)
attnc_library(AttncTransforms AllocateShared.cpp CheckBarriers.cpp Differentiate.cpp ExplainBanks.cpp FixSums.cpp
              FoldScales.cpp InlinePositional.cpp LowerRings.cpp NarrowHalves.cpp NarrowIntegers.cpp Overlap.cpp
              Prefetch.cpp PruneSyncs.cpp RecognizePositions.cpp SeparateComparisons.cpp
              Plan/Plan.cpp Plan/Search.cpp Plan/WarpMma.cpp Plan/Wgmma.cpp
              LowerScans/Geometry.cpp LowerScans/LowerScans.cpp LowerScans/Table.cpp LowerScans/TileList.cpp
              USES AttncConversion)
