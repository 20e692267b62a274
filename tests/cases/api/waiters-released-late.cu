// One waiter is released by the host, which then waits itself or ends, and the others by that one. What they saw
// before the host's write says nothing about what follows it.
// expect: clean
// flags: -lcuda
#include <chrono>
#include <cstdio>
#include <cuda.h>
#include <cuda/atomic>
#include <thread>

using Flag = cuda::atomic_ref<unsigned, cuda::thread_scope_system>;

__global__ void relay(unsigned *fromHost, unsigned *fromFirst, unsigned round) {
  while (Flag(blockIdx.x == 0 ? *fromHost : *fromFirst).load() != round) {}
  if (blockIdx.x == 0) Flag(*fromFirst).store(round);
}

static void releaseAndWait(unsigned *word, unsigned round, int milliseconds) {
  const auto release = [=] {
    std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
    Flag(*word).store(round);
  };
  std::thread other;
  if (round % 2 == 0) other = std::thread(release); else release();
  if (cudaDeviceSynchronize() != cudaSuccess) printf("round %u failed\n", round);
  if (other.joinable()) other.join();
}

int main() {
  unsigned *host, *device, round = 1;
  cudaStream_t streams[16];
  for (cudaStream_t &stream : streams) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaMallocHost(&host, 4);
  cudaMalloc(&device, 4);
  *host = 0;
  cudaMemset(device, 0, 4);
  cudaDeviceSynchronize();
  for (; round <= 20; ++round) {
    cuStreamWaitValue32(streams[0], CUdeviceptr(host), round, CU_STREAM_WAIT_VALUE_EQ);
    cuStreamWriteValue32(streams[0], CUdeviceptr(device), round, 0);
    for (int i = 1; i < 16; ++i) cuStreamWaitValue32(streams[i], CUdeviceptr(device), round, CU_STREAM_WAIT_VALUE_EQ);
    releaseAndWait(host, round, 10);
  }
  for (; round <= 24; ++round) {
    relay<<<16, 1>>>(host, device, round);
    releaseAndWait(host, round, 400);
  }
  cudaMemcpy(&round, device, 4, cudaMemcpyDeviceToHost);
  printf("%u rounds\n", round);
}
