find_package(CLI11 REQUIRED)

# The commands are a library of their own, so that a test can write their page of the manual.
add_library(tensorglass_commands STATIC arguments.cpp commands.cpp completion.cpp flags.cpp)
compile_by_folder(tensorglass_commands)
# It has the public headers alone, and the library within it, so that it can be copied anywhere.
target_include_directories(tensorglass_commands PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tensorglass_commands PUBLIC $<LINK_ONLY:tensorglass_api> CLI11::CLI11)

add_executable(tensorglass_cli main.cpp console.cpp)
compile_by_folder(tensorglass_cli)
target_link_libraries(tensorglass_cli PRIVATE tensorglass_commands)
# Parsing arguments is never hot, and CLI11 takes long to optimise.
target_compile_options(tensorglass_commands PRIVATE -O0)
target_compile_options(tensorglass_cli PRIVATE -O0)
set_target_properties(tensorglass_cli PROPERTIES
  OUTPUT_NAME tensorglass RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS tensorglass_cli RUNTIME DESTINATION ${program_folder})
