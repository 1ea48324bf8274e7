find_path(PROTOZERO_INCLUDE protozero/pbf_reader.hpp REQUIRED)
target_include_directories(tensorglass_formats SYSTEM PRIVATE ${PROTOZERO_INCLUDE})
# TFLite's FlatBuffers accessors are generated from our schema at build time.
find_package(Flatbuffers CONFIG REQUIRED NAMES Flatbuffers FlatBuffers flatbuffers)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(schema ${CMAKE_CURRENT_LIST_DIR}/tflite/schema.fbs)
add_custom_command(
  OUTPUT ${generated}/schema_generated.h
  COMMAND flatbuffers::flatc --cpp --scoped-enums -o ${generated} ${schema}
  DEPENDS ${schema})
add_library(tensorglass_schema INTERFACE ${generated}/schema_generated.h)
target_include_directories(tensorglass_schema SYSTEM INTERFACE ${generated})
# Its headers are enough, but for parsing numbers. Debian's archive cannot go into a shared library.
get_target_property(headers flatbuffers::flatbuffers INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(tensorglass_schema SYSTEM INTERFACE ${headers})
target_compile_definitions(tensorglass_schema INTERFACE FLATBUFFERS_LOCALE_INDEPENDENT=0)
target_link_libraries(tensorglass_formats PRIVATE tensorglass_schema)
find_package(nlohmann_json REQUIRED)
target_link_libraries(tensorglass_formats PRIVATE nlohmann_json::nlohmann_json)
