find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(tensorglass_tests ${sources})
target_include_directories(tensorglass_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
# The code under test is optimised; optimising the test bodies would only slow the build.
target_compile_options(tensorglass_tests PRIVATE -O0)
target_compile_definitions(tensorglass_tests PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(tensorglass_tests PRIVATE
  tensorglass_internals GTest::gmock GTest::gtest_main rapidcheck)
gtest_discover_tests(tensorglass_tests
  DISCOVERY_MODE PRE_TEST PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
include(kernels/sources.cmake)

# The linker could pick such a function's copy for processors that lack its instructions.
add_test(NAME Kernels.InstructionSetsExportNoCode COMMAND sh -c
  "${CMAKE_NM} -A -C $<TARGET_FILE:tensorglass_kernels> | awk '/:(floats|integers|avx|avx512|dot).cpp.o:/ { seen = 1; if ($2 ~ /[TW]/) { print; bad = 1 } } END { exit bad || !seen }'")
