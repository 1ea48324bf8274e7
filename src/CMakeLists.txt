# One static library per folder, in the order of layers.txt. Each links only the layers above it,
# so the runtime cannot come to need the compiler. A folder's layer.cmake adds its dependencies.
file(STRINGS layers.txt layers)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS layers.txt)

add_library(tensorglass_headers INTERFACE)
target_include_directories(tensorglass_headers INTERFACE
  ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/firmware)
target_link_libraries(tensorglass_headers INTERFACE fmt::fmt Threads::Threads)

set(above tensorglass_headers)
foreach(layer IN LISTS layers)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  if(NOT sources)
    continue()
  endif()
  add_library(tensorglass_${layer} STATIC ${sources})
  target_link_libraries(tensorglass_${layer} PUBLIC ${above})
  include(${layer}/layer.cmake OPTIONAL)
  compile_by_folder(tensorglass_${layer})
  set(above tensorglass_${layer})
endforeach()

# No code refers to the catalogue, so the linker would leave it in its archive.
target_link_options(tensorglass_pipeline INTERFACE LINKER:--undefined=tensorglass_fill_catalogue)

# Every layer with its private headers, for tests and benchmarks.
add_library(tensorglass_internals INTERFACE)
target_link_libraries(tensorglass_internals INTERFACE ${above})

# What other programs link: one shared library, which has the public headers and exports them alone.
file(CONFIGURE OUTPUT nothing.cpp CONTENT "")
add_library(tensorglass SHARED ${CMAKE_CURRENT_BINARY_DIR}/nothing.cpp)
add_library(tensorglass::tensorglass ALIAS tensorglass)
target_compile_features(tensorglass INTERFACE cxx_std_20)
target_include_directories(tensorglass INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(tensorglass PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,tensorglass_api>)
# C's functions; and functions, const members, types and vtables of the namespace tensorglass.
export_only(tensorglass tg_* _ZN11tensorglass* _ZNK11tensorglass* _ZT?N11tensorglass*)
set_target_properties(tensorglass PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(NOT SKBUILD)
  # C programs work with any later release. C++ programs must be compiled again, as structs grow.
  set_target_properties(tensorglass PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
endif()
install(TARGETS tensorglass EXPORT tensorglass LIBRARY DESTINATION ${library_folder})
