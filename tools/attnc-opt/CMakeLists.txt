add_executable(attnc-opt Main.cpp)
target_link_libraries(attnc-opt PRIVATE AttncDriver MLIR LLVM)
