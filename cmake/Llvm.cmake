# Sets llvm_includedir, llvm_demangler and, for the JIT, llvm_libraries if LLVM 19 or later is there with its static
# libraries.
option(CUDAEMU_JIT "Build the LLVM JIT, if LLVM is found" ON)
find_program(CUDAEMU_LLVM_CONFIG NAMES llvm-config-19 llvm-config-20 llvm-config-21 llvm-config-22 llvm-config)

function(cudaemu_ask_llvm result)
  execute_process(COMMAND ${CUDAEMU_LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${result} ${answer} PARENT_SCOPE)
endfunction()

if(CUDAEMU_LLVM_CONFIG)
  cudaemu_ask_llvm(llvm_version --version)
  if(llvm_version VERSION_GREATER_EQUAL 19)
    cudaemu_ask_llvm(llvm_includedir --includedir)
    cudaemu_ask_llvm(llvm_demangler --link-static --libfiles demangle)
    if(CUDAEMU_JIT)
      cudaemu_ask_llvm(llvm_libraries --link-static --libfiles orcjit passes bitwriter x86codegen)
    endif()
  endif()
endif()
if(llvm_libraries)
  # Of what llvm-config would add, the parts that we use need only the compression libraries.
  list(APPEND llvm_libraries PkgConfig::zlib PkgConfig::zstd ${CMAKE_DL_LIBS})
  message(STATUS "The JIT uses LLVM ${llvm_version}")
else()
  message(STATUS "The JIT is left out; it needs LLVM 19 or later with static libraries")
endif()
