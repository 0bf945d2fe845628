function(attnc_require found what)
  if(NOT ${found})
    message(FATAL_ERROR "Building attnc needs ${what}, which was not found. On Debian 12, this installs all that it needs:\n"
                        "  apt-get install clang-22 lld-22 llvm-22-dev libmlir-22-dev mlir-22-tools libcli11-dev libdlpack-dev "
                        "nlohmann-json3-dev libzstd-dev zlib1g-dev\n"
                        "Set CXX and MLIR_DIR if clang and MLIR are in unusual places. A built wheel needs none of these.")
  endif()
endfunction()

# With g++, hidden visibility and the shared libMLIR, hasTrait<>() is silently false.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 19)
  attnc_require(FALSE "clang 19 or later as its C++ compiler")
endif()

# GNU ld would need LLVM's archives in order.
include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=lld ATTNC_HAS_LLD)
attnc_require(ATTNC_HAS_LLD "the linker lld")
add_link_options(-fuse-ld=lld)

find_program(LLVM_CONFIG NAMES llvm-config-22 llvm-config)
if(LLVM_CONFIG)
  execute_process(COMMAND ${LLVM_CONFIG} --prefix
                  OUTPUT_VARIABLE llvm_prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(MLIR 22.1 CONFIG HINTS ${llvm_prefix}/lib/cmake/mlir)
attnc_require(MLIR_FOUND "LLVM and MLIR 22.1")
find_package(CLI11)
attnc_require(CLI11_FOUND CLI11)
find_package(nlohmann_json)
attnc_require(nlohmann_json_FOUND nlohmann/json)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
attnc_require(DLPACK_INCLUDE_DIR DLPack)
find_library(ZLIB_ARCHIVE libz.a)
attnc_require(ZLIB_ARCHIVE "a static zlib")
find_library(ZSTD_ARCHIVE libzstd.a)
attnc_require(ZSTD_ARCHIVE "a static zstd")

# The CUDA Toolkit's header and tools: those that tools/setup or pip installed, else an installed toolkit's.
file(GLOB cuda_wheels ${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages/nvidia/cu13)
set(cuda_hints ${cuda_wheels} $ENV{CUDA_HOME} /usr/local/cuda)
find_path(CUDA_INCLUDE_DIR cuda.h HINTS ${cuda_hints} PATH_SUFFIXES include nvidia/cu13/include REQUIRED)
find_program(PTXAS ptxas HINTS ${cuda_hints} PATH_SUFFIXES bin)
find_program(NVDISASM nvdisasm HINTS ${cuda_hints} PATH_SUFFIXES bin)
