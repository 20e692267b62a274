foreach(name bandwidth_test clock device_query histogram matrix_multiply reduction scalar_product simple_printf
             vector_add)
  cudaemu_add_sample(${name})
endforeach()

add_test(NAME sample.scalar_product_race COMMAND ${CMAKE_CURRENT_BINARY_DIR}/scalar_product --racy)
get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES ENVIRONMENT "${CUDAEMU_SANITIZER_ENVIRONMENT}")
set_tests_properties(sample.scalar_product_race PROPERTIES PASS_REGULAR_EXPRESSION
                     "shared-memory race on partial\\[1\\].*partial\\[t\\] = sum;.*partial\\[t \\+ stride\\]")
set_tests_properties(sample.simple_printf PROPERTIES FAIL_REGULAR_EXPRESSION "FAILED|cudaemu:"
                     PASS_REGULAR_EXPRESSION "block 3, thread 7: 10 \\+ 31 = 41")
