find_package(nlohmann_json REQUIRED)
find_library(PCRE2 pcre2-8 REQUIRED)
target_link_libraries(tensorglass_language PRIVATE nlohmann_json::nlohmann_json ${PCRE2} ${UTF8PROC})
