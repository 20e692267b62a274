# The library is preloaded, so whatever shared library it brought along would be the program's too.
if(CUDAEMU_SELF_CONTAINED)
  set(CMAKE_FIND_LIBRARY_SUFFIXES .a .so)
  add_link_options(-static-libstdc++ LINKER:--gc-sections
                   LINKER:--exclude-libs=libstdc++.a:libdw.a:libelf.a:libz.a:libzstd.a:liblz4.a:liblzma.a:libbz2.a)
endif()

find_package(Threads REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(Boost 1.81 REQUIRED CONFIG)
find_package(PkgConfig REQUIRED)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(lzma REQUIRED IMPORTED_TARGET liblzma)
pkg_check_modules(zlib REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(dw REQUIRED IMPORTED_TARGET libdw libelf)
pkg_check_modules(edit REQUIRED IMPORTED_TARGET libedit)
# KISS FFT for C++ is one header. Its folder holds nothing else, so the wheel's compiler can take it from the system.
find_path(CUDAEMU_KISSFFT_FOLDER kissfft.hh PATH_SUFFIXES kissfft REQUIRED)
set(fmt fmt::fmt)
if(CUDAEMU_SELF_CONTAINED)
  set(fmt fmt::fmt-header-only)
  find_library(CUDAEMU_BZIP2 bz2 REQUIRED)
  target_link_libraries(PkgConfig::dw INTERFACE PkgConfig::zlib PkgConfig::zstd PkgConfig::lzma ${CUDAEMU_BZIP2})
endif()

# The library needs only the toolkit's headers; the tests and samples need its compiler too.
file(GLOB wheels ${PROJECT_SOURCE_DIR}/.toolkit/nvidia/cu*/bin)
get_filename_component(chosen "${CMAKE_CUDA_COMPILER}" DIRECTORY)
if(SKBUILD) # pip has installed the toolkit that pyproject.toml asks for.
  list(TRANSFORM CMAKE_PREFIX_PATH APPEND /nvidia/cu13/bin OUTPUT_VARIABLE chosen)
endif()
find_program(CUDAEMU_NVCC nvcc HINTS ${chosen} PATHS /usr/local/cuda/bin ${wheels} REQUIRED)
file(REAL_PATH ${CUDAEMU_NVCC} nvcc)
cmake_path(GET nvcc PARENT_PATH CUDAEMU_TOOLKIT_BIN)
find_path(CUDAEMU_TOOLKIT_INCLUDE cuda_runtime_api.h HINTS ${CUDAEMU_TOOLKIT_BIN}/../include
          PATHS /usr/local/cuda/include REQUIRED)
