add_subdirectory(attnc)
add_subdirectory(attnc-opt)
