# Where things are installed: into a wheel's package, or else under a prefix, as a CMake package.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

if(SKBUILD)
  set(library_folder tensorglass)
  set(program_folder ${SKBUILD_SCRIPTS_DIR})
else()
  set(library_folder ${CMAKE_INSTALL_LIBDIR})
  set(program_folder ${CMAKE_INSTALL_BINDIR})
  set(folder ${CMAKE_INSTALL_LIBDIR}/cmake/tensorglass)
  write_basic_package_version_file(tensorglass-config-version.cmake COMPATIBILITY AnyNewerVersion)
  install(FILES ${PROJECT_BINARY_DIR}/tensorglass-config-version.cmake DESTINATION ${folder})
  install(EXPORT tensorglass NAMESPACE tensorglass:: FILE tensorglass-config.cmake DESTINATION ${folder})
  install(DIRECTORY include/tensorglass TYPE INCLUDE)
endif()

# Hides every other symbol of a shared library, so that none meets its namesake from onnx, torch or
# a host runtime. It is never unloaded, since threads may outlive its last user.
function(export_only target)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  list(JOIN ARGN "; " names)
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: @names@; local: *; };\n" @ONLY)
  target_link_options(${target} PRIVATE LINKER:--version-script=${script} LINKER:-z,nodelete)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()
