# Line tables are enough for a report. GCC's warnings misfire on instrumented code.
add_compile_options(-fsanitize=${CUDAEMU_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -O1 -g1 -w)
add_compile_options(-fno-sanitize=enum) # A C program may pass any number for one of the API's enums, and gets an error.
add_link_options(-fsanitize=${CUDAEMU_SANITIZE})

# The tests load the library into programs that have no sanitizer, so they preload its runtime.
if(NOT CUDAEMU_SANITIZE MATCHES "fuzzer" AND CUDAEMU_SANITIZE MATCHES "address|thread")
  string(SUBSTRING ${CMAKE_MATCH_0} 0 1 initial)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=lib${initial}san.so OUTPUT_VARIABLE runtime
                  OUTPUT_STRIP_TRAILING_WHITESPACE)

  # Our code runs before any constructor. This library is initialised earlier still, and its one constructor, which
  # the compiler adds, starts the sanitizer.
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/starter.cpp CONTENT "int starter;\n")
  add_library(cudaemu_starter MODULE ${PROJECT_BINARY_DIR}/starter.cpp)
  target_link_options(cudaemu_starter PRIVATE -nostartfiles LINKER:-z,initfirst)

  # NVIDIA's compiler crashes with that runtime in it, so the tests find this script first.
  set(CUDAEMU_TOOLKIT_BIN ${PROJECT_BINARY_DIR}/unsanitized)
  file(GENERATE OUTPUT ${CUDAEMU_TOOLKIT_BIN}/nvcc CONTENT "#!/bin/sh
[ -z \"$CUDAEMU_NVCC_WRAPPER\" ] || exec \"$CUDAEMU_NVCC_WRAPPER\" nvcc \"$@\"
unset LD_PRELOAD
export CUDAEMU_LEAVE_ALONE=1
exec '${CUDAEMU_NVCC}' \"$@\"
" FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)

  # A kernel or a stream may poll what a kernel stores. TSan cannot see how OpenBLAS's own threads meet.
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/races.supp CONTENT "race:readElement\nrace:readWord\nrace:libopenblas\n")

  # The process's state is never freed, by design. A program's own faults must end it as they would without a sanitizer.
  set(options detect_leaks=0:allocator_may_return_null=1:handle_segv=0:verify_asan_link_order=0)
  set(CUDAEMU_SANITIZER_ENVIRONMENT LD_PRELOAD=${runtime}:$<TARGET_FILE:cudaemu_starter> ASAN_OPTIONS=${options}
      TSAN_OPTIONS=${options}:halt_on_error=1:report_thread_leaks=0:suppressions=${PROJECT_BINARY_DIR}/races.supp
      UBSAN_OPTIONS=print_stacktrace=1)
endif()
