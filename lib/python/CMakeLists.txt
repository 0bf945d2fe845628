# build/python/attnc: links to the sources and to the library.
set(package ${PROJECT_BINARY_DIR}/python/attnc)
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS attnc/*.py attnc/*.pyi attnc/py.typed)
foreach(target IN LISTS sources ITEMS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libattnc.so)
  cmake_path(GET target FILENAME name)
  cmake_path(RELATIVE_PATH target BASE_DIRECTORY ${package})
  file(CREATE_LINK ${target} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ../../bin ${package}/bin SYMBOLIC)

# What the wheel has beside the Python sources.
install(TARGETS attnc DESTINATION attnc COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ../capi/attnc.h ../runtime/attnc_runtime.h DESTINATION attnc/include COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY ../kernels DESTINATION attnc COMPONENT python EXCLUDE_FROM_ALL)
