# Compiles a target's sources several at a time, folder by folder. Most of a file's cost is in the standard headers, so
# this builds three times faster. The price is that the private names of one folder must differ.
function(cudaemu_compile_by_folder target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "${folder}" folder)
    list(APPEND sources_${folder} ${source})
    list(LENGTH sources_${folder} count)
    math(EXPR batch "(${count} - 1) / 12")
    set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${folder}_${batch})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

# Makes the static library cudaemu_NAME from the current folder, less the subfolders after EXCEPT.
#
# A layer's include path holds a link to its own folder only, so including a layer that it does not link fails.
function(cudaemu_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" EXCEPT)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  foreach(folder IN LISTS layer_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "^${folder}/")
  endforeach()
  add_library(cudaemu_${name} STATIC ${sources})
  cudaemu_compile_by_folder(cudaemu_${name})

  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${view}/${name} SYMBOLIC)
  target_include_directories(cudaemu_${name} PUBLIC ${view})
endfunction()
