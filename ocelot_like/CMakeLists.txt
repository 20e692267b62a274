# config/ serves the launcher and the library alike. model/ is the device model behind every API.
cudaemu_add_layer(ocelot_like EXCEPT launcher runtime driver cublas interposed)
target_link_libraries(cudaemu_ocelot_like PUBLIC cudaemu_analysis)
target_include_directories(cudaemu_ocelot_like SYSTEM PUBLIC ${CUDAEMU_TOOLKIT_INCLUDE})

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} runtime/*.cpp driver/*.cpp cublas/*.cpp interposed/*.cpp)
add_library(cudaemu SHARED ${sources})
cudaemu_compile_by_folder(cudaemu)
# These define NVIDIA's names without NVIDIA's headers.
set_source_files_properties(runtime/entry_points.cpp driver/entry_points.cpp cublas/entry_points.cpp
                            interposed/closed.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(cudaemu PRIVATE cudaemu_ocelot_like)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/runtime/exports.map)
target_link_options(cudaemu PRIVATE LINKER:--version-script=${exports},-Bsymbolic-functions,-z,nodelete,-z,defs,--as-needed)
# Our own calls must reach whichever allocator comes first in the process, which may not be our wrappers.
foreach(name malloc calloc realloc free aligned_alloc posix_memalign)
  target_link_options(cudaemu PRIVATE LINKER:--export-dynamic-symbol=${name})
endforeach()
set_target_properties(cudaemu PROPERTIES LINK_DEPENDS ${exports})

if(CUDAEMU_SANITIZE) # The sanitizer allocates while it starts.
  set_source_files_properties(runtime/heap.cpp model/host_memory.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
endif()

# `cudaemu run` puts this folder on the library path of programs, in place of NVIDIA's libraries.
set(standIns ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cudaemu)
file(MAKE_DIRECTORY ${standIns})
foreach(name libcudart.so.12 libcudart.so.13 libcuda.so.1 libcuda.so libcublas.so.12 libcublas.so.13
             libcublasLt.so.12 libcublasLt.so.13)
  file(CREATE_LINK ../libcudaemu.so ${standIns}/${name} SYMBOLIC)
endforeach()

configure_file(testing/pytest_cudaemu.py ${standIns}/python/pytest_cudaemu.py COPYONLY)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} launcher/*.cpp)
add_executable(cudaemu_launcher ${sources})
cudaemu_compile_by_folder(cudaemu_launcher)
target_link_libraries(cudaemu_launcher PRIVATE cudaemu_ocelot_like Boost::program_options)
target_compile_definitions(cudaemu_launcher PRIVATE CUDAEMU_VERSION="${PROJECT_VERSION}" CUDAEMU_NVCC="${CUDAEMU_NVCC}")
target_link_options(cudaemu_launcher PRIVATE LINKER:--as-needed)
set_target_properties(cudaemu_launcher PROPERTIES OUTPUT_NAME cudaemu)
add_dependencies(cudaemu_launcher cudaemu)
add_dependencies(cudaemu cudaemu_editor)
if(TARGET cudaemu_jit)
  add_dependencies(cudaemu cudaemu_jit)
endif()

# What other projects use, whether they build cudaemu or find it installed.
add_library(cudaemu::cudaemu ALIAS cudaemu)
add_executable(cudaemu::launcher ALIAS cudaemu_launcher)
set_target_properties(cudaemu_launcher PROPERTIES EXPORT_NAME launcher)
target_include_directories(cudaemu INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_options(cudaemu INTERFACE "$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-lineinfo;-g>")
