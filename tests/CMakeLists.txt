find_package(Catch2 REQUIRED)
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp emulator/*.cpp fuzz/*.cpp */*_test.cpp)
add_executable(unit_tests ${sources})
target_include_directories(unit_tests PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(unit_tests PRIVATE cudaemu_ocelot_like Catch2::Catch2)
target_compile_options(unit_tests PRIVATE -O0) # The tests' own code needs no speed, and there is much of it.
target_compile_definitions(unit_tests PRIVATE CUDAEMU_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
set_target_properties(unit_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The runtime again, with the tools of analysis/removals.cpp in place of those of ocelot_like/process/tools.cpp.
add_library(removals SHARED analysis/removals.cpp $<TARGET_OBJECTS:cudaemu>)
target_include_directories(removals PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(removals PRIVATE cudaemu_ocelot_like)
target_link_options(removals PRIVATE $<TARGET_PROPERTY:cudaemu,LINK_OPTIONS>)
set_target_properties(removals PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Programs are compiled when their test first runs, and kept in the build folder.
set(launcher $<TARGET_FILE:cudaemu_launcher>)
# NVIDIA's wheels have no stub of the driver, so there `-lcuda` finds ours. Nor does the loader know their libraries.
set(linkNames ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cudaemu)
function(cudaemu_add_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 ENVIRONMENT "${CUDAEMU_SANITIZER_ENVIRONMENT}" ENVIRONMENT_MODIFICATION
    "PATH=path_list_prepend:${CUDAEMU_TOOLKIT_BIN};XDG_CACHE_HOME=set:${PROJECT_BINARY_DIR}/tests/cache;CUDAEMU=set:${launcher};LIBRARY_PATH=path_list_append:${linkNames};LD_LIBRARY_PATH=path_list_append:${CUDAEMU_TOOLKIT_BIN}/../lib")
endfunction()

file(GLOB units CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
foreach(unit IN LISTS units)
  cmake_path(GET unit STEM stem)
  string(REGEX REPLACE "(.*)/(.*)_test.cpp" "unit.\\1.\\2" name ${unit})
  cudaemu_add_test(${name} unit_tests --filenames-as-tags "[#${stem}]")
endforeach()

set(engines interpreter)
if(TARGET cudaemu_jit)
  list(APPEND engines jit)
  add_dependencies(unit_tests cudaemu_jit)
  set_property(SOURCE emulator/engines_test.cpp analysis/screen_test.cpp
               PROPERTY COMPILE_DEFINITIONS CUDAEMU_JIT_MODULE="$<TARGET_FILE:cudaemu_jit>")
endif()

file(GLOB cases CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} cases/*/*.cu)
foreach(engine IN LISTS engines)
  foreach(case IN LISTS cases)
    string(REGEX REPLACE "cases/(.*)/(.*).cu" "${engine}.\\1.\\2" name ${case})
    cudaemu_add_test(${name} ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/cases/run.py --cudaemu ${launcher}
                     --timeout 300 "--options=--engine ${engine}" ${CMAKE_CURRENT_SOURCE_DIR}/${case})
  endforeach()
endforeach()

file(GLOB scripts CONFIGURE_DEPENDS launcher/test_*.py)
foreach(script IN LISTS scripts)
  string(REGEX REPLACE ".*/test_(.*).py" "launcher.\\1" name ${script})
  cudaemu_add_test(${name} ${PROJECT_SOURCE_DIR}/.venv/bin/pytest -q ${script})
endforeach()

if(CUDAEMU_INSTALL AND NOT CUDAEMU_SANITIZE)
  foreach(name package subproject)
    cudaemu_add_test(install.${name} ${PROJECT_SOURCE_DIR}/.venv/bin/pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/install/test_${name}.py)
  endforeach()
  # To find the build's objects, ccache needs its own folder, and the locale that the build had.
  set_property(TEST install.subproject APPEND PROPERTY ENVIRONMENT_MODIFICATION XDG_CACHE_HOME=reset: PYTHONCOERCECLOCALE=set:0)
endif()

cudaemu_add_test(install.folder_order ${PROJECT_SOURCE_DIR}/.venv/bin/pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/install/test_folder_order.py)

add_subdirectory(isa)
if(CUDAEMU_SANITIZE MATCHES "fuzzer")
  add_subdirectory(fuzz)
endif()
