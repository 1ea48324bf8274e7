if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(emulated ${CMAKE_CURRENT_LIST_DIR}/emulated_vnni.cpp ${CMAKE_CURRENT_LIST_DIR}/emulated_avx512.cpp)
  set_source_files_properties(${emulated} PROPERTIES
    COMPILE_OPTIONS "-Og;-mavx2;-mfma;-mf16c;-Wno-psabi" SKIP_PRECOMPILE_HEADERS ON)
endif()
