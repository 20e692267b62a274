# The folders up to device/ are a static library, which the launcher and the tests use too. api/, libraries/ and
# preload/ define what libcudaemu.so exports.
cudaemu_add_layer(ocelot_like EXCEPT api libraries preload injection launcher)
# The launcher needs the first two without the rest of their folders, and a test replaces the third.
set_source_files_properties(device/gpu.cpp process/blas.cpp process/tools.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(cudaemu_ocelot_like PUBLIC cudaemu_analysis)
target_include_directories(cudaemu_ocelot_like SYSTEM PUBLIC ${CUDAEMU_TOOLKIT_INCLUDE})

# The names of NVIDIA's libraries that libcudaemu.so stands in for, beside the runtime and the driver.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS loader/libraries.def)
file(STRINGS loader/libraries.def replaced REGEX "^REPLACED")
list(TRANSFORM replaced REPLACE ".*\"(.*)\".*" "\\1")
list(JOIN replaced " {};\n" versionNodes)
set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
configure_file(preload/exports.map.in ${exports} @ONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} api/*.cpp libraries/*.cpp preload/*.cpp)
add_library(cudaemu SHARED ${sources})
cudaemu_compile_by_folder(cudaemu)
# These must see NVIDIA's names undeclared, or declared in a way of their own.
list(FILTER sources INCLUDE REGEX "/entry_points.cpp|driver/thunks.cpp")
set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(cudaemu PRIVATE cudaemu_ocelot_like)
target_include_directories(cudaemu SYSTEM PRIVATE ${CUDAEMU_KISSFFT_FOLDER})
target_link_options(cudaemu PRIVATE LINKER:--version-script=${exports},-Bsymbolic-functions,-z,nodelete,-z,defs,--as-needed)
# Our own calls must reach whichever allocator comes first in the process, which may not be our wrappers.
foreach(name malloc calloc realloc free aligned_alloc posix_memalign)
  target_link_options(cudaemu PRIVATE LINKER:--export-dynamic-symbol=${name})
endforeach()
# And a sanitizer must see our locks.
target_link_options(cudaemu PRIVATE LINKER:--export-dynamic-symbol=pthread_mutex_*,--export-dynamic-symbol=pthread_cond_*
                    LINKER:--export-dynamic-symbol=pthread_rwlock_*)
set_target_properties(cudaemu PROPERTIES LINK_DEPENDS ${exports})

if(CUDAEMU_SANITIZE) # The sanitizer allocates while it starts.
  set_source_files_properties(preload/heap.cpp process/host_memory.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
endif()

# `cudaemu run` puts this folder on the library path of programs, in place of NVIDIA's libraries.
set(standIns ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cudaemu)
file(MAKE_DIRECTORY ${standIns})
set(names libcudart.so.12 libcudart.so.13 libcuda.so.1 libcuda.so libnvidia-ml.so.1 libnvidia-ml.so ${replaced})
if(SKBUILD) # A wheel can hold no links.
  list(JOIN names "\n" names)
  file(WRITE ${standIns}/stand-ins.txt "${names}\n")
else()
  foreach(name IN LISTS names)
    file(CREATE_LINK ../libcudaemu.so ${standIns}/${name} SYMBOLIC)
  endforeach()
endif()

add_library(cudaemu_nvtx MODULE injection/nvtx.cpp)
target_link_libraries(cudaemu_nvtx PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(cudaemu_nvtx PROPERTIES PREFIX "" OUTPUT_NAME nvtx LIBRARY_OUTPUT_DIRECTORY ${standIns})

configure_file(testing/pytest_cudaemu.py ${standIns}/python/pytest_cudaemu.py COPYONLY)
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/python/*.py)
foreach(module IN LISTS modules)
  configure_file(${PROJECT_SOURCE_DIR}/${module} ${standIns}/${module} COPYONLY)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} launcher/*.cpp)
add_executable(cudaemu_launcher ${sources})
cudaemu_compile_by_folder(cudaemu_launcher)
target_link_libraries(cudaemu_launcher PRIVATE cudaemu_ocelot_like)
target_compile_definitions(cudaemu_launcher PRIVATE CUDAEMU_VERSION="${PROJECT_VERSION}" CUDAEMU_NVCC="${CUDAEMU_NVCC}")
target_link_options(cudaemu_launcher PRIVATE LINKER:--as-needed)
set_target_properties(cudaemu_launcher PROPERTIES OUTPUT_NAME cudaemu)
add_dependencies(cudaemu_launcher cudaemu)
add_dependencies(cudaemu cudaemu_editor cudaemu_nvtx)
if(TARGET cudaemu_jit)
  add_dependencies(cudaemu cudaemu_jit)
endif()

# What other projects use, whether they build cudaemu or find it installed.
add_library(cudaemu::cudaemu ALIAS cudaemu)
add_executable(cudaemu::launcher ALIAS cudaemu_launcher)
set_target_properties(cudaemu_launcher PROPERTIES EXPORT_NAME launcher)
target_include_directories(cudaemu INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_options(cudaemu INTERFACE "$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-lineinfo;-g>")
