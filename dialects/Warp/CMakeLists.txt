attnc_dialect(Warp)
attnc_library(AttncWarpDialect Access.cpp Layout.cpp WarpDialect.cpp WarpOps.cpp USES AttncAttnDialect)
