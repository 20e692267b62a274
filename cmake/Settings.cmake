if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(FATAL_ERROR "cudaemu needs Linux on x86-64")
endif()

get_property(hasManyConfigurations GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
if(hasManyConfigurations)
  message(FATAL_ERROR "cudaemu needs a generator with one configuration; or install it, and use find_package(cudaemu)")
endif()

# Inside another project cudaemu is a tool, so it is built the same way whatever that project asks for its own code.
if(NOT PROJECT_IS_TOP_LEVEL)
  string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
  foreach(kind CXX EXE_LINKER SHARED_LINKER MODULE_LINKER)
    set(CMAKE_${kind}_FLAGS "")
    set(CMAKE_${kind}_FLAGS_${type} "")
  endforeach()
  set(CMAKE_CXX_FLAGS "-O2 -DNDEBUG")
  foreach(setting ${type}_POSTFIX RUNTIME_OUTPUT_DIRECTORY_${type} LIBRARY_OUTPUT_DIRECTORY_${type}
                  INTERPROCEDURAL_OPTIMIZATION INTERPROCEDURAL_OPTIMIZATION_${type} UNITY_BUILD CXX_CLANG_TIDY
                  COMPILE_WARNING_AS_ERROR)
    unset(CMAKE_${setting})
    if(DEFINED CACHE{CMAKE_${setting}})
      set(CMAKE_${setting} "")
    endif()
  endforeach()
  set_directory_properties(PROPERTIES COMPILE_OPTIONS "" COMPILE_DEFINITIONS "" INCLUDE_DIRECTORIES "" LINK_OPTIONS "")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# Only the instruction handlers gain from -O3, and they ask for it themselves.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  find_program(CCACHE ccache)
  if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
  endif()
endif()

# Results must not depend on what the compiler chooses to fuse. Registers and device memory are read as many types.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-strict-aliasing -Wall -Wextra -Wno-psabi)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict) # GCC bug 105651: false alarms in std::string.
endif()
if(CUDAEMU_WERROR)
  add_compile_options(-Werror)
endif()
