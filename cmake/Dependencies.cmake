# With g++, hidden visibility and the shared libMLIR, hasTrait<>() is silently false.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 19)
  message(FATAL_ERROR "attnc is built with clang 19 or later. Run `cmake --preset default`.")
endif()

find_program(LLVM_CONFIG NAMES llvm-config-22 llvm-config)
if(LLVM_CONFIG)
  execute_process(COMMAND ${LLVM_CONFIG} --prefix
                  OUTPUT_VARIABLE llvm_prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(MLIR 22.1 CONFIG HINTS ${llvm_prefix}/lib/cmake/mlir)
if(NOT MLIR_FOUND)
  message(FATAL_ERROR "attnc needs LLVM and MLIR 22.1 (on Debian: libmlir-22-dev, mlir-22-tools "
                      "and llvm-22-dev). Set MLIR_DIR if they are in an unusual place.")
endif()

find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
find_library(ZLIB_ARCHIVE libz.a REQUIRED)
find_library(ZSTD_ARCHIVE libzstd.a REQUIRED)

# The CUDA Toolkit's header and tools: those that tools/setup put in .venv, else an installed toolkit's.
file(GLOB cuda_wheels ${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages/nvidia/cu13)
set(cuda_hints ${cuda_wheels} $ENV{CUDA_HOME} /usr/local/cuda)
find_path(CUDA_INCLUDE_DIR cuda.h HINTS ${cuda_hints} PATH_SUFFIXES include REQUIRED)
find_program(PTXAS ptxas HINTS ${cuda_hints} PATH_SUFFIXES bin)
find_program(NVDISASM nvdisasm HINTS ${cuda_hints} PATH_SUFFIXES bin)
