# LLVM is linked statically and hidden, so it cannot meet another LLVM that the program has.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
add_library(cudaemu_jit MODULE ${sources})
cudaemu_compile_by_folder(cudaemu_jit)
target_include_directories(cudaemu_jit SYSTEM PRIVATE ${llvm_includedir})
target_compile_options(cudaemu_jit PRIVATE -Wno-invalid-offsetof $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-nonnull>)
target_link_libraries(cudaemu_jit PRIVATE cudaemu_emulator ${llvm_libraries})
target_link_options(cudaemu_jit PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,--wrap=__cxa_atexit,--gc-sections,--as-needed,-z,defs,-s)
set_target_properties(cudaemu_jit PROPERTIES PREFIX "" OUTPUT_NAME jit LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cudaemu)
