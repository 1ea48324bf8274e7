# The module tensorglass._core. The package around it is in tensorglass/.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS ${sources})
compile_by_folder(_core)
target_compile_options(nanobind-static PRIVATE -w)
target_link_libraries(_core PRIVATE tensorglass::tensorglass)
export_only(_core PyInit__core)
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN)
if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION ${library_folder})
endif()
