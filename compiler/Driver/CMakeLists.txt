# The command line links this too, with no MLIR.
add_library(AttncCache STATIC Cache.cpp)
target_link_libraries(AttncCache PUBLIC AttncMLIRHeaders)

attnc_library(AttncDriver Kernel.cpp Pipelines.cpp USES AttncCache AttncFrontend AttncTarget AttncTransforms)
