find_package(Threads REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS program_options)
find_package(PkgConfig REQUIRED)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(lzma REQUIRED IMPORTED_TARGET liblzma)
pkg_check_modules(zlib REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(dw REQUIRED IMPORTED_TARGET libdw libelf)
pkg_check_modules(edit REQUIRED IMPORTED_TARGET libedit)

# The library needs only the toolkit's headers; the tests and samples need its compiler too.
file(GLOB wheels ${PROJECT_SOURCE_DIR}/.toolkit/nvidia/cu*/bin)
find_program(CUDAEMU_NVCC nvcc PATHS /usr/local/cuda/bin ${wheels} REQUIRED)
file(REAL_PATH ${CUDAEMU_NVCC} nvcc)
cmake_path(GET nvcc PARENT_PATH CUDAEMU_TOOLKIT_BIN)
find_path(CUDAEMU_TOOLKIT_INCLUDE cuda_runtime_api.h HINTS ${CUDAEMU_TOOLKIT_BIN}/../include
          PATHS /usr/local/cuda/include REQUIRED)
