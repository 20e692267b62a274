# Builds NAME.cu with nvcc and -lcudaemu, as a user would, in a target called sample_NAME.
function(cudaemu_add_sample name)
  set(program ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_custom_command(
    OUTPUT ${program}
    COMMAND ${CUDAEMU_NVCC} -O2 -g -lineinfo -arch=compute_90 ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cu -o ${program}
            -L${CMAKE_LIBRARY_OUTPUT_DIRECTORY} -Xlinker -rpath=${CMAKE_LIBRARY_OUTPUT_DIRECTORY} -lcudaemu
    DEPENDS ${name}.cu ${CMAKE_CURRENT_SOURCE_DIR}/sample.h
    VERBATIM)
  add_custom_target(sample_${name} ALL DEPENDS ${program})
  add_dependencies(sample_${name} cudaemu)
  add_test(NAME sample.${name} COMMAND ${program})
endfunction()
