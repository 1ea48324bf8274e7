find_path(PROTOZERO_INCLUDE protozero/pbf_reader.hpp REQUIRED)
target_include_directories(tensorglass_formats SYSTEM PRIVATE ${PROTOZERO_INCLUDE})
# The FlatBuffers accessors are generated from our schemas at build time.
find_package(Flatbuffers CONFIG REQUIRED NAMES Flatbuffers FlatBuffers flatbuffers)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_library(tensorglass_schema INTERFACE)
file(GLOB schemas CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*/*.fbs)
foreach(schema ${schemas})
  cmake_path(GET schema STEM stem)
  add_custom_command(
    OUTPUT ${generated}/${stem}_generated.h
    COMMAND flatbuffers::flatc --cpp --scoped-enums -o ${generated} ${schema}
    DEPENDS ${schema})
  target_sources(tensorglass_schema PRIVATE ${generated}/${stem}_generated.h)
endforeach()
target_include_directories(tensorglass_schema SYSTEM INTERFACE ${generated})
# Its headers are enough, but for parsing numbers. Debian's archive cannot go into a shared library.
get_target_property(headers flatbuffers::flatbuffers INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(tensorglass_schema SYSTEM INTERFACE ${headers})
target_compile_definitions(tensorglass_schema INTERFACE FLATBUFFERS_LOCALE_INDEPENDENT=0)
target_link_libraries(tensorglass_formats PRIVATE tensorglass_schema)
find_package(nlohmann_json REQUIRED)
target_link_libraries(tensorglass_formats PRIVATE nlohmann_json::nlohmann_json)
