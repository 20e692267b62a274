# The folders of the source, from the bottom up. A file may include its own folder and those before it. A subfolder
# that is not listed counts as part of its parent.
#
# Run it as `cmake -DROOT=CHECKOUT -P FolderOrder.cmake`. The build does, before it compiles anything.
cmake_minimum_required(VERSION 3.25)

set(order
  ptx/isa ptx/ir ptx/containers ptx/parser ptx/passes ptx/check
  emulator/common emulator/host emulator/memory emulator/program emulator/scheduling emulator/tool emulator/execution
  emulator/instructions emulator/jit
  analysis/common analysis/debug_info analysis/findings analysis/source analysis/reports analysis/ordering
  analysis/shadow analysis/known
  analysis/checks/filter analysis/checks/sync analysis/checks/memory analysis/checks/streams
  analysis/checks/races analysis/checks/init analysis/checks/host analysis/checks/floats
  analysis/profile analysis/traces analysis/plugins
  analysis/debugger/editor analysis/debugger/expressions analysis/debugger/symbols analysis/debugger/commands
  analysis/debugger/control
  ocelot_like/config ocelot_like/loader ocelot_like/run ocelot_like/process ocelot_like/device
  ocelot_like/api/common ocelot_like/api/runtime ocelot_like/api/driver ocelot_like/libraries ocelot_like/preload
  ocelot_like/injection ocelot_like/launcher)

# Sets `rank` to the place in the order of the folder that holds `path`, or to -1.
function(find_rank path)
  set(found -1)
  while(found EQUAL -1 AND NOT path STREQUAL "")
    cmake_path(GET path PARENT_PATH path)
    list(FIND order "${path}" found)
  endwhile()
  set(rank ${found} PARENT_SCOPE)
endfunction()

foreach(layer ptx emulator analysis ocelot_like)
  file(GLOB_RECURSE files RELATIVE ${ROOT} ${ROOT}/${layer}/*.h ${ROOT}/${layer}/*.cpp)
  foreach(file IN LISTS files)
    find_rank(${file})
    set(own ${rank})
    if(own EQUAL -1)
      message(SEND_ERROR "${file} is in a folder that cmake/FolderOrder.cmake does not list")
      continue()
    endif()
    file(STRINGS ${ROOT}/${file} lines REGEX "^ *# *include *(\"|<(ptx|emulator|analysis|ocelot_like)/)")
    foreach(line IN LISTS lines)
      string(REGEX REPLACE "^[^\"<]*[\"<]([^\">]*).*" "\\1" header "${line}")
      cmake_path(NORMAL_PATH header)
      find_rank(${header})
      if(rank GREATER own OR header MATCHES "^(\\.\\.|tests)/")
        message(SEND_ERROR "${file} may not include ${header}: see the order in cmake/FolderOrder.cmake")
      elseif(layer STREQUAL "analysis" AND header MATCHES "^emulator/" AND NOT header MATCHES "^emulator/tool/")
        message(SEND_ERROR "${file} may not include ${header}: tools see the emulator only through emulator/tool/")
      endif()
    endforeach()
  endforeach()
endforeach()
