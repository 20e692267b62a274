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

  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${view}/${name} SYMBOLIC)
  target_include_directories(cudaemu_${name} PUBLIC ${view})
endfunction()
