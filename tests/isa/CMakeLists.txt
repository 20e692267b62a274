set(families integer float compare half fusion convert-integer convert-float approximate memory warp mma wmma wgmma texture)

function(add_family family label options)
  cudaemu_add_test(isa.${label}.${family} ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/check.py --cudaemu ${launcher}
                   "--options=${options}" ${family})
endfunction()

# The portable build goes lane by lane where the others use vectors, and must give the same bits.
foreach(engine IN LISTS engines)
  foreach(family IN LISTS families)
    add_family(${family} ${engine} "--engine ${engine}")
  endforeach()
endforeach()
if(NOT DEFINED CUDAEMU_ONLY_SIMD_BUILD)
  foreach(family IN LISTS families)
    add_family(${family} portable "--engine interpreter --set executive.simd=portable")
  endforeach()
endif()
