find_package(CLI11 REQUIRED)

add_executable(tensorglass_cli main.cpp arguments.cpp commands.cpp completion.cpp console.cpp
  data_options.cpp examples.cpp plan_options.cpp quantise_options.cpp runtime_options.cpp)
compile_by_folder(tensorglass_cli)
# It has the public headers alone, and the library within it, so that it can be copied anywhere.
target_include_directories(tensorglass_cli PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tensorglass_cli PRIVATE
  $<LINK_ONLY:tensorglass_api> CLI11::CLI11)
# Parsing arguments is never hot, and CLI11 takes long to optimise.
target_compile_options(tensorglass_cli PRIVATE -O0)
set_target_properties(tensorglass_cli PROPERTIES
  OUTPUT_NAME tensorglass RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS tensorglass_cli RUNTIME DESTINATION ${program_folder})
