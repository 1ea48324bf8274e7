find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(tensorglass_tests ${sources})
compile_by_folder(tensorglass_tests)
target_include_directories(tensorglass_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
# The code under test is optimised; optimising the test bodies would only slow the build.
target_compile_options(tensorglass_tests PRIVATE -O0)
target_compile_definitions(tensorglass_tests PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(tensorglass_tests PRIVATE
  tensorglass_commands tensorglass_internals GTest::gmock GTest::gtest_main rapidcheck)
gtest_discover_tests(tensorglass_tests
  DISCOVERY_MODE PRE_TEST PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
include(kernels/sources.cmake)

# The linker could pick such a function's copy for processors that lack its instructions.
add_test(NAME Kernels.InstructionSetsExportNoCode COMMAND sh -c
  "${CMAKE_NM} -A -C $<TARGET_FILE:tensorglass_kernels> | awk '/:(floats|integers|avx|avx512|dot).cpp.o:/ { seen = 1; if ($2 ~ /[TW]/) { print; bad = 1 } } END { exit bad || !seen }'")

# The tests of sessions under ThreadSanitizer, for scripts/test-runtime. Only the folders that their
# threads share are instrumented: these objects take the place of the libraries' own.
set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB shared CONFIGURE_DEPENDS ${src}/base/*.cpp ${src}/cpu/*.cpp ${src}/npu/sim/*.cpp
  ${src}/devices/simulated/*.cpp ${src}/devices/simulated/hardware/*.cpp
  ${src}/runtime/*.cpp ${src}/api/*/*.cpp ${src}/pipeline/*.cpp runtime/session*_test.cpp)
add_executable(tensorglass_thread_tests EXCLUDE_FROM_ALL ${shared}
  runtime/soak_test.cpp support/allocations.cpp support/deployment.cpp support/graphs.cpp)
compile_by_folder(tensorglass_thread_tests)
target_compile_definitions(tensorglass_thread_tests PRIVATE
  $<TARGET_PROPERTY:tensorglass_runtime,COMPILE_DEFINITIONS>
  $<TARGET_PROPERTY:tensorglass_api,COMPILE_DEFINITIONS>)
target_include_directories(tensorglass_thread_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(tensorglass_thread_tests PRIVATE -O0 -g1 -fsanitize=thread)
target_link_options(tensorglass_thread_tests PRIVATE -fsanitize=thread)
target_link_libraries(tensorglass_thread_tests PRIVATE
  tensorglass_internals GTest::gmock GTest::gtest_main)
set_target_properties(tensorglass_thread_tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
