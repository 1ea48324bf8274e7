# The CPU back end and its tests alone. They need no library that is built for the host, so they can
# be cross-compiled, and are quick to build under a sanitiser: see scripts/test-kernels.
cmake_minimum_required(VERSION 3.25)
project(tensorglass_kernel_tests LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache REQUIRED)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -Werror -ffp-contract=off)

get_filename_component(root ../.. ABSOLUTE)
set(gtest /usr/src/googletest/googletest)
file(GLOB_RECURSE kernels ${root}/src/kernels/*.cpp)
file(GLOB_RECURSE others ${root}/src/graph/*.cpp ${root}/src/cpu/*.cpp)
foreach(name aligned_bytes arena arena_check block_format dtype error fixed_point fork hash interning
    poll scanner sigmoid16 text thread_pool work_memory)
  list(APPEND others ${root}/src/base/${name}.cpp)
endforeach()
foreach(name cleanup driver patch)
  list(APPEND others ${root}/src/passes/${name}.cpp)
endforeach()
file(GLOB tests *.cpp *.cc)
add_executable(kernel_tests ${kernels} ${others} ${tests} ../cpu/steps_test.cpp ../cpu/fusion_test.cpp
  ../cpu/language_steps_test.cpp
  ../base/thread_pool_test.cpp ../support/allocations.cpp ${gtest}/src/gtest-all.cc ${gtest}/src/gtest_main.cc)
include(${root}/cmake/unity.cmake)
compile_by_folder(kernel_tests)
target_include_directories(kernel_tests PRIVATE ${root}/src ${root}/include ${root}/firmware ..)
target_include_directories(kernel_tests SYSTEM PRIVATE ${gtest} ${gtest}/include)
# A cross compiler finds fmt and xxHash among the host's headers.
target_compile_definitions(kernel_tests PRIVATE FMT_HEADER_ONLY XXH_INLINE_ALL)
target_compile_options(kernel_tests PRIVATE -idirafter /usr/include)
target_link_libraries(kernel_tests PRIVATE pthread)
target_precompile_headers(kernel_tests PRIVATE <algorithm> <functional> <map> <memory> <fmt/format.h>)
set_source_files_properties(${kernels} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
set_property(SOURCE ${kernels} PROPERTY COMPILE_OPTIONS ${KERNEL_OPTIMISATION})
include(${root}/src/kernels/layer.cmake)
include(sources.cmake)
