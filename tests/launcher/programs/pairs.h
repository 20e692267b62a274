// For a program of many scenarios, each with a bug and a correct twin: `PROGRAM SCENARIO bug|twin`.
#pragma once

#include <cuda.h>

#include <cstdio>
#include <cstring>
#include <initializer_list>

constexpr size_t kRingBytes = 2 << 20;
constexpr size_t kRingWords = kRingBytes / sizeof(int);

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

/// Two pages of virtual memory that are one page, as for a ring buffer.
inline int* ring() {
  cudaFree(nullptr);
  CUmemAllocationProp where{CU_MEM_ALLOCATION_TYPE_PINNED};
  where.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CUmemGenericAllocationHandle page = 0;
  CUdeviceptr address = 0;
  cuMemCreate(&page, kRingBytes, &where, 0);
  cuMemAddressReserve(&address, 2 * kRingBytes, 0, 0, 0);
  for (const size_t offset : {size_t{0}, kRingBytes}) cuMemMap(address + offset, kRingBytes, 0, page, 0);
  const CUmemAccessDesc access{where.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  cuMemSetAccess(address, 2 * kRingBytes, &access, 1);
  cuMemsetD8(address, 0, kRingBytes);
  cudaDeviceSynchronize();
  return reinterpret_cast<int*>(address);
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
