add_executable(attnc-cli Call.cpp Compile.cpp Gpu.cpp Inspect.cpp Main.cpp Run.cpp ShowMask.cpp
               Tensor.cpp TensorFiles.cpp TileMap.cpp)
set_target_properties(attnc-cli PROPERTIES OUTPUT_NAME attnc BUILD_RPATH_USE_ORIGIN ON)
attnc_archives(support LLVMSupport)
target_link_libraries(attnc-cli PRIVATE attnc AttncRuntimeCore AttncMLIRHeaders CLI11::CLI11 ${support} ${ZLIB_ARCHIVE}
                      ${ZSTD_ARCHIVE})
target_link_options(attnc-cli PRIVATE LINKER:--gc-sections)
