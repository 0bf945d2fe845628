attnc_library(AttncAnalysis AffineMask.cpp HostExpression.cpp IntegerRanges.cpp IntegerSemantics.cpp Intervals.cpp
              PositionFunction.cpp RegisterPressure.cpp
              Signature.cpp Slice.cpp SyncTrace.cpp
              USES AttncWarpDialect)
