/* Lets a test framework fail the very test that causes a finding. It is C99. A program that uses it links with nothing
 * of cudaemu's, and runs on a GPU as before. gtest.h and catch2.h, beside this file, are built on it. */

#ifndef CUDAEMU_TESTING_H
#define CUDAEMU_TESTING_H

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

/* The library's function of that name, or NULL if the program is not running on cudaemu. */
static inline void* cudaemu_test_function(const char* name) {
  void* program = dlopen(NULL, RTLD_LAZY);
  void* function = dlsym(program, name);
  dlclose(program);
  return function;
}

/* Findings from now on belong to this test. It starts no thread, and makes no CUDA call. */
static inline void cudaemu_test_begins(const char* name) {
  void (*begin)(const char*);
  void* found = cudaemu_test_function("cudaemu_begin_test");
  memcpy(&begin, &found, sizeof begin);
  if (found) begin(name);
}

/* Waits for the device, and clears a sticky error, which would fail the later tests too. Gives NULL if the test may
 * pass. Otherwise it gives the text of its findings, which lasts until the next call. */
static inline const char* cudaemu_test_ends(void) {
  const char* (*end)(void);
  void* found = cudaemu_test_function("cudaemu_end_test");
  memcpy(&end, &found, sizeof end);
  return found ? end() : NULL;
}

#endif
