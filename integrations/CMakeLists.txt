# The plugin for ONNX Runtime and the delegate for LiteRT. Neither links its host.
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS common/*.cpp)
add_library(tensorglass_hosts STATIC ${sources})
compile_by_folder(tensorglass_hosts)
target_include_directories(tensorglass_hosts PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tensorglass_hosts PUBLIC tensorglass::tensorglass PRIVATE nlohmann_json::nlohmann_json)
# They only hand over: no loop of theirs is hot.
target_compile_options(tensorglass_hosts PUBLIC -Og)

foreach(host onnxruntime litert)
  file(GLOB sources CONFIGURE_DEPENDS ${host}/*.cpp)
  add_library(tensorglass_${host} MODULE ${sources})
  compile_by_folder(tensorglass_${host})
  target_link_libraries(tensorglass_${host} PRIVATE tensorglass_hosts)
  set_target_properties(tensorglass_${host} PROPERTIES
    INSTALL_RPATH $ORIGIN LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  install(TARGETS tensorglass_${host} LIBRARY DESTINATION ${library_folder})
endforeach()
target_include_directories(tensorglass_onnxruntime SYSTEM PRIVATE ${PROTOZERO_INCLUDE})
target_link_libraries(tensorglass_litert PRIVATE tensorglass_schema)
export_only(tensorglass_onnxruntime CreateEpFactories ReleaseEpFactory)
export_only(tensorglass_litert tflite_plugin_*)
