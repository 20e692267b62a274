// For a program of many scenarios, each with a bug and a correct twin: `PROGRAM SCENARIO bug|twin`.
#pragma once

#include <cstdio>
#include <cstring>
#include <initializer_list>

struct Pair {
  const char* name;
  void (*bug)();
  void (*twin)();
};

#define PAIR(name) \
  Pair { #name, name<true>, name<false> }

template <class T = int>
T* zeros(size_t count = 1024) {
  T* memory = nullptr;
  cudaMalloc(&memory, count * sizeof(T));
  cudaMemset(memory, 0, count * sizeof(T));
  cudaDeviceSynchronize();
  return memory;
}

inline cudaStream_t newStream() {
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  return stream;
}

inline int runPair(int argc, char** argv, std::initializer_list<Pair> pairs) {
  for (const Pair& pair : pairs) {
    if (argc != 3 || strcmp(argv[1], pair.name) != 0) continue;
    strcmp(argv[2], "bug") == 0 ? pair.bug() : pair.twin();
    cudaError_t error = cudaGetLastError();
    if (error == cudaSuccess) error = cudaDeviceSynchronize();
    puts(cudaGetErrorName(error));
    return 0;
  }
  return 2;
}
