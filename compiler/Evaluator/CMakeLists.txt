attnc_library(AttncEvaluator Elementwise.cpp Evaluator.cpp Memory.cpp TileOps.cpp USES AttncAnalysis)
# The loops over elements need the vectoriser.
set_source_files_properties(Elementwise.cpp TileOps.cpp PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
