# A user's project. It fetches cudaemu if it is given a URL, and otherwise finds it installed.
cmake_minimum_required(VERSION 3.25)
project(products LANGUAGES CXX CUDA)

if(URL)
  include(FetchContent)
  FetchContent_Declare(cudaemu GIT_REPOSITORY ${URL} GIT_TAG main ${MORE})
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions>) # The project's own flags must not reach cudaemu.
  FetchContent_MakeAvailable(cudaemu)
else()
  find_package(cudaemu 0.1 REQUIRED)
endif()

add_library(code OBJECT scalar_product.cu)
target_link_libraries(code PRIVATE cudaemu::cudaemu)
add_executable(linked $<TARGET_OBJECTS:code>)
target_link_libraries(linked PRIVATE cudaemu::cudaemu)
add_executable(plain $<TARGET_OBJECTS:code>)
add_executable(products::plain ALIAS plain)

enable_testing()
add_test(NAME linked.fixed COMMAND linked)
add_test(NAME linked.racy COMMAND linked --racy)
cudaemu_add_checked_test(NAME checked.fixed COMMAND plain OPTIONS --require-launch)
cudaemu_add_checked_test(NAME checked.racy COMMAND products::plain --racy)
cudaemu_add_checked_test(NAME unchecked.racy COMMAND plain --racy OPTIONS --checks none)
