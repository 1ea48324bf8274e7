# libzip's own CMake package insists on its command-line tools, which Debian ships apart.
find_library(LIBZIP zip REQUIRED)
find_path(PROTOZERO_INCLUDE protozero/pbf_reader.hpp REQUIRED)
find_library(UTF8PROC utf8proc REQUIRED)
find_path(STB_INCLUDE stb_image.h PATH_SUFFIXES stb REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
target_link_libraries(tensorglass_formats PRIVATE
  ${LIBZIP} ${UTF8PROC} nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_include_directories(tensorglass_formats SYSTEM PRIVATE ${PROTOZERO_INCLUDE} ${STB_INCLUDE})
# TFLite's FlatBuffers accessors are generated from our schema at build time.
find_package(Flatbuffers CONFIG REQUIRED NAMES Flatbuffers FlatBuffers flatbuffers)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(schema ${CMAKE_CURRENT_LIST_DIR}/tflite/schema.fbs)
add_custom_command(
  OUTPUT ${generated}/schema_generated.h
  COMMAND flatbuffers::flatc --cpp --scoped-enums -o ${generated} ${schema}
  DEPENDS ${schema})
target_sources(tensorglass_formats PRIVATE ${generated}/schema_generated.h)
target_include_directories(tensorglass_formats SYSTEM PRIVATE ${generated})
target_link_libraries(tensorglass_formats PRIVATE flatbuffers::flatbuffers)
