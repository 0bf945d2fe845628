find_package(GTest REQUIRED)
find_program(LIT lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

add_executable(attnc-unit unit/LayoutTest.cpp unit/RuntimeTest.cpp)
target_link_libraries(attnc-unit PRIVATE AttncWarpDialect attnc GTest::gtest_main MLIR LLVM)
add_test(NAME unit COMMAND attnc-unit)

add_test(NAME lit COMMAND ${LIT} -sv ${CMAKE_CURRENT_SOURCE_DIR} --param build=${PROJECT_BINARY_DIR}
                          --param llvm_tools=${LLVM_TOOLS_BINARY_DIR})
