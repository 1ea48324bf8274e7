target_link_libraries(tensorglass_deploy PRIVATE tensorglass_schema)

# The kernels in firmware/ are compiled in as text, so that the program needs no data folder.
file(GLOB kernel_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/firmware/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_files})
set(entries "")
foreach(path IN LISTS kernel_files)
  get_filename_component(name ${path} NAME)
  file(READ ${path} text)
  string(APPEND entries "{\"${name}\", R\"header(${text})header\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/generated/kernel_files.inc
  CONTENT "@entries@" @ONLY)
target_include_directories(tensorglass_deploy PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
