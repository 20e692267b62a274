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
  add_dependencies(${target} cudaemu_folder_order)
endfunction()

file(GLOB_RECURSE layered CONFIGURE_DEPENDS ptx/* emulator/* analysis/* ocelot_like/*)
add_custom_command(
  OUTPUT folder_order.stamp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_LIST_DIR}/FolderOrder.cmake
  COMMAND ${CMAKE_COMMAND} -E touch folder_order.stamp
  DEPENDS ${layered} ${CMAKE_CURRENT_LIST_DIR}/FolderOrder.cmake
  COMMENT "Checking the order of includes" VERBATIM)
add_custom_target(cudaemu_folder_order DEPENDS folder_order.stamp)

# Makes the static library cudaemu_NAME from the current folder, less the files that a pattern after EXCEPT matches.
function(cudaemu_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" EXCEPT)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  foreach(pattern IN LISTS layer_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "^${pattern}(/|$)")
  endforeach()
  add_library(cudaemu_${name} STATIC ${sources})
  cudaemu_compile_by_folder(cudaemu_${name})
  target_include_directories(cudaemu_${name} PUBLIC ${PROJECT_SOURCE_DIR})
endfunction()
