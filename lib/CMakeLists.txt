add_subdirectory(runtime)
add_subdirectory(capi)
add_subdirectory(python)
