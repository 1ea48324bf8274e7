find_package(nlohmann_json REQUIRED)
find_library(XLSXWRITER xlsxwriter REQUIRED)
target_link_libraries(tensorglass_report PRIVATE nlohmann_json::nlohmann_json ${XLSXWRITER})

# The page's style and scripts are compiled in, so that the program needs no data folder. The
# scripts only define things, but for main.js, which therefore comes last.
set(folder ${CMAKE_CURRENT_LIST_DIR}/page/assets)
file(GLOB scripts CONFIGURE_DEPENDS ${folder}/*.js)
list(REMOVE_ITEM scripts ${folder}/main.js)
list(APPEND scripts ${folder}/main.js)
file(GLOB styles CONFIGURE_DEPENDS ${folder}/*.css)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scripts} ${styles})
function(join_assets variable)
  set(literals "")
  foreach(path IN LISTS ARGN)
    file(READ ${path} text)
    string(APPEND literals "R\"asset(${text})asset\"\n")
  endforeach()
  set(${variable} "${literals}" PARENT_SCOPE)
endfunction()
join_assets(style ${styles})
join_assets(script ${scripts})
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/generated/page_assets.inc @ONLY CONTENT [[
constexpr const char* kStyle = @style@;
constexpr const char* kScript = "'use strict';\n" @script@;
]])
target_include_directories(tensorglass_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
