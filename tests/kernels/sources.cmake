if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/emulated_vnni.cpp PROPERTIES
    COMPILE_OPTIONS "-O1;-mavx2;-mfma;-mf16c;-Wno-psabi")
endif()
