# Gives the targets cudaemu::cudaemu and cudaemu::launcher, and the function cudaemu_add_checked_test.
include("${CMAKE_CURRENT_LIST_DIR}/cudaemuTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/CheckedTest.cmake")
