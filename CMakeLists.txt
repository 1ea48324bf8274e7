cmake_minimum_required(VERSION 3.25)

# -O2 with the full vectoriser is as fast here as -O3 and builds sooner.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -ftree-vectorize" CACHE STRING "Flags of the release build")
project(tensorglass VERSION 0.1.0 LANGUAGES CXX)

option(TENSORGLASS_TESTS "Build the tests (target tensorglass_tests)" OFF)
option(TENSORGLASS_FUZZ "Link the fuzzers; needs Clang" OFF)
option(TENSORGLASS_PYTHON "Build the Python module; needs nanobind" OFF)
option(TENSORGLASS_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With a base, ccache recognises the same sources in another checkout, such as pip's.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

# Fused multiply-add would make float results, and the tables built from them, differ by host.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off)
# Messages name our files without the path of the checkout.
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(TENSORGLASS_WERROR)
  add_compile_options(-Werror)
endif()

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

include(cmake/installing.cmake)
include(cmake/unity.cmake)
add_subdirectory(src)
add_subdirectory(cli)
add_subdirectory(integrations)
if(TENSORGLASS_PYTHON)
  add_subdirectory(python)
endif()
if(TENSORGLASS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(TENSORGLASS_TESTS OR TENSORGLASS_FUZZ)
  add_subdirectory(fuzz)
endif()
