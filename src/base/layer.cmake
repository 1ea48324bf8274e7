find_library(UTF8PROC utf8proc REQUIRED)
target_link_libraries(tensorglass_base PRIVATE ${UTF8PROC})
