attnc_library(AttncAnalysis AffineMask.cpp HostExpression.cpp IntegerSemantics.cpp Signature.cpp Slice.cpp
              USES AttncWarpDialect)
