cmake_minimum_required(VERSION 3.25)
project(cudaemu VERSION 0.1.0 DESCRIPTION "Runs and checks CUDA programs on a CPU" LANGUAGES C CXX)

option(CUDAEMU_BUILD_TESTS "Build the tests and the samples" ${PROJECT_IS_TOP_LEVEL})
option(CUDAEMU_WERROR "Treat warnings as errors" OFF)
set(CUDAEMU_SIMD_BUILDS "avx2;avx512" CACHE STRING "Interpreter builds to make beside the portable one")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Settings)
include(Dependencies)
include(Llvm)
include(Layers)

add_subdirectory(ptx)
add_subdirectory(emulator)
add_subdirectory(analysis)
add_subdirectory(ocelot_like)

if(CUDAEMU_BUILD_TESTS)
  enable_testing()
  include(CudaPrograms)
  add_subdirectory(sdk_samples)
  add_subdirectory(tests)
endif()
