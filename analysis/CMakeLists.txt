cudaemu_add_layer(analysis)
target_link_libraries(cudaemu_analysis PUBLIC cudaemu_emulator Boost::headers PRIVATE PkgConfig::dw PkgConfig::isal
                      PkgConfig::lzma PkgConfig::zlib ${CMAKE_DL_LIBS})
target_include_directories(cudaemu_analysis PUBLIC ${PROJECT_SOURCE_DIR}/include)

# A plugin finds its header in the build folder as it would in an installation.
configure_file(${PROJECT_SOURCE_DIR}/include/cudaemu/plugin.h ${PROJECT_BINARY_DIR}/include/cudaemu/plugin.h COPYONLY)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/cudaemu DESTINATION include)
