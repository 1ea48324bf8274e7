target_compile_definitions(tensorglass_api PRIVATE TENSORGLASS_VERSION="${PROJECT_VERSION}")
find_package(nlohmann_json REQUIRED)
target_link_libraries(tensorglass_api PRIVATE nlohmann_json::nlohmann_json)
