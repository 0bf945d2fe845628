cmake_minimum_required(VERSION 3.25)

# pip gives no preset, and sets CXX to the compiler that Python was built with.
if(NOT CMAKE_CXX_COMPILER AND NOT "$ENV{CXX}" MATCHES clang)
  find_program(ATTNC_CLANG NAMES clang++-22 clang++)
  if(ATTNC_CLANG)
    set(CMAKE_CXX_COMPILER ${ATTNC_CLANG})
  endif()
endif()
project(attnc VERSION 0.1.0 LANGUAGES C CXX)

option(ATTNC_BUILD_TESTS "Build the tests and the C++ example" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/Dependencies.cmake)
include(cmake/Libraries.cmake)

add_subdirectory(dialects)
add_subdirectory(compiler)
add_subdirectory(lib)
add_subdirectory(tools)
if(ATTNC_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(test)
endif()
