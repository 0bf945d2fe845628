attnc_dialect(Warp)
attnc_library(AttncWarpDialect Layout.cpp WarpDialect.cpp WarpOps.cpp USES AttncAttnDialect)
