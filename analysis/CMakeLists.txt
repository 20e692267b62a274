cudaemu_add_layer(analysis EXCEPT debugger/editor)
target_link_libraries(cudaemu_analysis PUBLIC cudaemu_emulator Boost::headers PRIVATE PkgConfig::dw PkgConfig::isal
                      PkgConfig::lzma PkgConfig::zlib ${CMAKE_DL_LIBS})
target_include_directories(cudaemu_analysis PUBLIC ${PROJECT_SOURCE_DIR}/include)

# A plugin finds its header in the build folder as it would in an installation.
configure_file(${PROJECT_SOURCE_DIR}/include/cudaemu/plugin.h ${PROJECT_BINARY_DIR}/include/cudaemu/plugin.h COPYONLY)

add_library(cudaemu_editor MODULE debugger/editor/editor.cpp)
target_link_libraries(cudaemu_editor PRIVATE PkgConfig::edit)
set_target_properties(cudaemu_editor PROPERTIES PREFIX "" OUTPUT_NAME editor
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cudaemu)
