cmake_minimum_required(VERSION 3.25)
project(deploy LANGUAGES CXX)

find_package(tensorglass 0.1 REQUIRED)
add_executable(deploy deploy.cpp)
target_link_libraries(deploy PRIVATE tensorglass::tensorglass)
