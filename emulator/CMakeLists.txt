cudaemu_add_layer(emulator EXCEPT "instructions/[^/]*cpp$" jit/llvm)
target_link_libraries(cudaemu_emulator PUBLIC cudaemu_ptx Threads::Threads ${CMAKE_DL_LIBS})
if(llvm_libraries)
  add_subdirectory(jit/llvm)
endif()

set(flags_portable "")
set(flags_avx2 -march=x86-64-v3)
set(flags_avx512 -march=x86-64-v4 -mprefer-vector-width=512)
if(NOT CUDAEMU_SANITIZE)
  set(optimisation $<$<NOT:$<CONFIG:Debug>>:-O3>)
endif()
file(GLOB instructions CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} instructions/*.cpp)

# instructions/, less its subfolders, is compiled once for each SIMD build.
# Each build becomes one object with one global symbol, or the
# linker could give the rest of the program an AVX-512 copy of some inline function.
set(builds portable ${CUDAEMU_SIMD_BUILDS})
if(DEFINED CUDAEMU_ONLY_SIMD_BUILD) # A quicker build, for one machine.
  set(builds ${CUDAEMU_ONLY_SIMD_BUILD})
endif()
if(builds STREQUAL "native")
  file(STRINGS /proc/cpuinfo features REGEX "^flags" LIMIT_COUNT 1)
  if(features MATCHES "avx512vl")
    set(builds avx512)
  elseif(features MATCHES "avx2")
    set(builds avx2)
  else()
    set(builds portable)
  endif()
endif()
foreach(build IN LISTS builds)
  set(objects cudaemu_instructions_${build})
  set(entry cudaemu_instruction_set_${build})
  add_library(${objects} OBJECT ${instructions})
  cudaemu_compile_by_folder(${objects})
  target_include_directories(${objects} PRIVATE $<TARGET_PROPERTY:cudaemu_emulator,INCLUDE_DIRECTORIES>)
  target_compile_definitions(${objects} PRIVATE CUDAEMU_INSTRUCTION_SET=${entry})
  # With -fipa-ra, GCC 12 leaves out vzeroupper after a call to a local function, and the next SSE instruction stalls.
  target_compile_options(${objects} PRIVATE ${flags_${build}} -fno-trapping-math ${optimisation}
                                            "$<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique;-fno-ipa-ra>")
  add_custom_command(
    OUTPUT ${build}.o
    COMMAND ${CMAKE_LINKER} -r --force-group-allocation $<TARGET_OBJECTS:${objects}> -o ${build}.o
    COMMAND ${CMAKE_OBJCOPY} --keep-global-symbol=${entry} ${build}.o
    DEPENDS ${objects} $<TARGET_OBJECTS:${objects}>
    COMMAND_EXPAND_LISTS VERBATIM)
  target_sources(cudaemu_emulator PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${build}.o)
  string(TOUPPER ${build} upper)
  set_property(SOURCE execution/instruction_set.cpp APPEND PROPERTY COMPILE_DEFINITIONS CUDAEMU_HAS_${upper})
endforeach()
