add_library(AttncRuntime OBJECT Cuda.cpp Expression.cpp Manifest.cpp Module.cpp RuntimeApi.cpp Signature.cpp
            TensorMap.cpp)
target_include_directories(AttncRuntime PUBLIC .)
target_include_directories(AttncRuntime SYSTEM PUBLIC ${CUDA_INCLUDE_DIR})
target_link_libraries(AttncRuntime PUBLIC AttncOptions nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
set_target_properties(AttncRuntime PROPERTIES CXX_VISIBILITY_PRESET hidden)

add_library(attnc_runtime SHARED)
target_link_libraries(attnc_runtime PRIVATE AttncRuntime)
target_include_directories(attnc_runtime INTERFACE .)
