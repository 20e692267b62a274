# The launcher and the library find each other and their modules by relative paths. So the layout is fixed, and an
# installation may be moved.
include(CMakePackageConfigHelpers)

install(TARGETS cudaemu_launcher cudaemu EXPORT cudaemuTargets RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(TARGETS cudaemu_editor cudaemu_nvtx DESTINATION lib/cudaemu)
install(DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cudaemu DESTINATION lib FILES_MATCHING PATTERN "libcu*" PATTERN "libnv*")
install(FILES ocelot_like/testing/pytest_cudaemu.py DESTINATION lib/cudaemu/python)
install(DIRECTORY python DESTINATION lib/cudaemu FILES_MATCHING PATTERN "*.py" PATTERN __pycache__ EXCLUDE)
install(DIRECTORY include/cudaemu DESTINATION include)
install(FILES docs/cudaemu.1 DESTINATION share/man/man1)
install(FILES LICENSE NOTICE README.md CHANGELOG.md CONTRIBUTING.md configure.json DESTINATION share/doc/cudaemu)
install(DIRECTORY docs DESTINATION share/doc/cudaemu PATTERN "*.1" EXCLUDE)
install(PROGRAMS tools/cudaemu-gdb.py DESTINATION share/cudaemu)

if(TARGET cudaemu_jit)
  install(TARGETS cudaemu_jit DESTINATION lib/cudaemu)
  # The packager's file has the notices of the other people's code within LLVM.
  string(REGEX MATCH "^[0-9]+" major ${llvm_version})
  install(FILES /usr/share/doc/llvm-${major}-dev/copyright DESTINATION share/doc/cudaemu RENAME NOTICE.llvm OPTIONAL)
endif()

write_basic_package_version_file(cudaemuConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT cudaemuTargets NAMESPACE cudaemu:: DESTINATION lib/cmake/cudaemu)
install(FILES cmake/cudaemuConfig.cmake cmake/CheckedTest.cmake ${PROJECT_BINARY_DIR}/cudaemuConfigVersion.cmake
        DESTINATION lib/cmake/cudaemu)
configure_file(cmake/cudaemu.pc.in cudaemu.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/cudaemu.pc DESTINATION lib/pkgconfig)

if(SKBUILD) # The prefix is the Python package.
  install(FILES python/cudaemu/__init__.py python/cudaemu/__main__.py DESTINATION .)
  install(FILES ocelot_like/testing/pytest_cudaemu.py DESTINATION ${SKBUILD_PLATLIB_DIR})
  install(FILES ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cudaemu/stand-ins.txt DESTINATION lib/cudaemu)
elseif(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB TGZ)
  set(CPACK_PACKAGE_CONTACT "The cudaemu authors")
  set(CPACK_PACKAGE_DESCRIPTION
      "cudaemu runs unmodified CUDA programs with no GPU and no driver,\nand finds their races and memory bugs.")
  set(CPACK_SYSTEM_NAME linux-x86_64)
  set(CPACK_THREADS 0)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libopenblas0)
  include(CPack)
endif()
