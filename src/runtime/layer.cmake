find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
target_include_directories(tensorglass_runtime PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(tensorglass_runtime PRIVATE ${XXHASH_LIBRARY})
