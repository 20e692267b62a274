# This folder builds by itself: cmake -S . -B build -DCMAKE_PREFIX_PATH=<cudaemu's build folder, or where it is installed>
cmake_minimum_required(VERSION 3.18)
project(cache_simulator LANGUAGES C)

find_path(CUDAEMU_INCLUDE cudaemu/plugin.h REQUIRED)
add_library(cache_simulator MODULE cache_simulator.c)
target_include_directories(cache_simulator PRIVATE ${CUDAEMU_INCLUDE})
set_target_properties(cache_simulator PROPERTIES PREFIX "" C_STANDARD 99)
