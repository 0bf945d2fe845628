add_subdirectory(Analysis)
add_subdirectory(Frontend)
