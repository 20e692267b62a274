// What the probes of this folder share. Each prints what calls return, and its .out file is a GPU's answer.
#pragma once
#include <cuda.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>
#include <thread>
#include <vector>

inline const char* nameOf(cudaError_t error) { return cudaGetErrorName(error); }
inline const char* nameOf(CUresult error) {
  const char* name = "?";
  cuGetErrorName(error, &name);
  return name;
}

template <class Status>
void show(const std::string& label, Status status) {
  printf("%s: %s\n", label.c_str(), nameOf(status));
  cudaGetLastError();
}

template <class T = char>
T* zeroed(size_t count) {
  T* memory = nullptr;
  cudaMalloc(&memory, count * sizeof(T));
  cudaMemset(memory, 0, count * sizeof(T));
  cudaDeviceSynchronize();
  return memory;
}

inline cudaStream_t newStream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, flags);
  return stream;
}

inline cudaEvent_t newEvent(unsigned flags = 0) {
  cudaEvent_t event;
  cudaEventCreateWithFlags(&event, flags);
  return event;
}

inline cudaGraph_t newGraph() {
  cudaGraph_t graph;
  cudaGraphCreate(&graph, 0);
  return graph;
}

const cudaMemLocation kDevice{cudaMemLocationTypeDevice, 0};
const int kLineBuffered = setvbuf(stdout, nullptr, _IOLBF, 0);
