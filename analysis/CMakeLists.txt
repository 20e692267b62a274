cudaemu_add_layer(analysis)
target_link_libraries(cudaemu_analysis PUBLIC cudaemu_emulator Boost::headers PRIVATE PkgConfig::dw ${CMAKE_DL_LIBS})
