# libzip's own CMake package insists on its command-line tools, which Debian ships apart.
find_library(LIBZIP zip REQUIRED)
find_library(UTF8PROC utf8proc REQUIRED)
find_path(STB_INCLUDE stb_image.h PATH_SUFFIXES stb REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
target_link_libraries(tensorglass_data PRIVATE
  ${LIBZIP} ${UTF8PROC} nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_include_directories(tensorglass_data SYSTEM PRIVATE ${STB_INCLUDE})
