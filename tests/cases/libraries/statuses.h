// Prints what a library's call returns. The .out files of the cases that use this were recorded on Hopper.
#pragma once
#include "arrays.h"

#define STATUS(...) report(#__VA_ARGS__, int(__VA_ARGS__))

inline void report(const char* call, int status) {
  printf("%s: %d\n", call, status);
  fflush(stdout);
  cudaDeviceSynchronize();
  cudaGetLastError();
}
