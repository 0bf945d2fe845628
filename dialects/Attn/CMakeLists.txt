attnc_dialect(Attn)
attnc_library(AttncAttnDialect AttnDialect.cpp AttnOps.cpp AttnFolds.cpp Scalar.cpp Target.cpp)
