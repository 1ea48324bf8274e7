# libzip's own CMake package insists on its command-line tools, which Debian ships apart.
foreach(name csv exif jpeg sndfile spng utf8proc webp webpdemux zip)
  find_library(LIB_${name} ${name} REQUIRED)
  target_link_libraries(tensorglass_data PRIVATE ${LIB_${name}})
endforeach()
find_path(STB_INCLUDE stb_image.h PATH_SUFFIXES stb REQUIRED)
find_package(nlohmann_json REQUIRED)
target_link_libraries(tensorglass_data PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(tensorglass_data SYSTEM PRIVATE ${STB_INCLUDE})
