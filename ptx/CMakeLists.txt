cudaemu_add_layer(ptx)
target_link_libraries(cudaemu_ptx PUBLIC ${fmt} PRIVATE PkgConfig::zstd PkgConfig::lz4)
