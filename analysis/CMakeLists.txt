cudaemu_add_layer(analysis EXCEPT debugger/editor)
target_link_libraries(cudaemu_analysis PUBLIC cudaemu_emulator Boost::headers PRIVATE PkgConfig::dw PkgConfig::isal
                      PkgConfig::lzma PkgConfig::zlib ${CMAKE_DL_LIBS})
target_include_directories(cudaemu_analysis PUBLIC ${PROJECT_SOURCE_DIR}/include)
if(llvm_demangler)
  target_link_libraries(cudaemu_analysis PRIVATE ${llvm_demangler})
  target_link_options(cudaemu_analysis INTERFACE LINKER:--exclude-libs=libLLVMDemangle.a)
  set_source_files_properties(common/long_symbols.cpp PROPERTIES COMPILE_DEFINITIONS CUDAEMU_HAS_LLVM
                              COMPILE_OPTIONS "-idirafter;${llvm_includedir}")
endif()

# The public headers are found in the build folder as they would be in an installation.
foreach(header catch2.h gtest.h plugin.h testing.h)
  configure_file(${PROJECT_SOURCE_DIR}/include/cudaemu/${header} ${PROJECT_BINARY_DIR}/include/cudaemu/${header} COPYONLY)
endforeach()

add_library(cudaemu_editor MODULE debugger/editor/editor.cpp)
target_link_libraries(cudaemu_editor PRIVATE PkgConfig::edit)
set_target_properties(cudaemu_editor PROPERTIES PREFIX "" OUTPUT_NAME editor
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cudaemu)

# The HTML report carries its style sheet, as a string.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS reports/report.css)
file(READ reports/report.css css)
file(CONFIGURE OUTPUT embedded/report_css.inc CONTENT "R\"css(@css@)css\"\n" @ONLY)
set_property(SOURCE reports/html.cpp PROPERTY INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/embedded)
set_property(SOURCE reports/sarif.cpp PROPERTY COMPILE_DEFINITIONS CUDAEMU_VERSION="${PROJECT_VERSION}")
