# Most of a file's compile time goes to its headers, so each folder is compiled as one unit. The
# names in the anonymous namespaces of one folder must therefore differ.
option(TENSORGLASS_UNITY "Compile each folder as one unit; OFF makes small changes build sooner" ON)

# Files with compile options of their own stay apart.
function(compile_by_folder target)
  if(NOT TENSORGLASS_UNITY)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/..)
    string(MAKE_C_IDENTIFIER ${folder} group)
    if(NOT group MATCHES "kernels")
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
  # GCC takes the included sources for headers.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()
