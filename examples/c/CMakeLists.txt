cmake_minimum_required(VERSION 3.25)
project(classify LANGUAGES C)

find_package(tensorglass 0.1 REQUIRED)
add_executable(classify classify.c)
target_link_libraries(classify PRIVATE tensorglass::tensorglass)
