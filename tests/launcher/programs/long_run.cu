// Prints into its buffers, has a bug, and queues three short launches, one that never ends, and 500 more.

#include <csignal>
#include <cstdio>
#include <iostream>
#include <string>

__global__ void quick(int* out) {
  printf("from the device\n");
  out[threadIdx.x] = 1;
}

__global__ void endless(volatile unsigned* count) {
  for (;;) *count = *count + 1;
}

__global__ void again(int* out) { *out = 1; }

int main(int argc, char** argv) {
  const std::string how = argc > 1 ? argv[1] : "";
  if (how == "handles") std::signal(SIGINT, [](int) {});
  std::ios::sync_with_stdio(false);
  std::printf("from stdio\n");
  std::cout << "from a stream\n";
  int* out;
  cudaMalloc(&out, sizeof(int));
  cudaMemset(out, 0, sizeof(int));
  while (how == "repeats") again<<<1, 1>>>(out);
  for (int n = 0; n < 3; ++n) quick<<<1, 2>>>(out);
  endless<<<1, 1>>>(reinterpret_cast<unsigned*>(out));
  for (int n = 0; n < 500; ++n) again<<<1, 1>>>(out);
  cudaDeviceSynchronize();
}
