// usage: waits KERNEL HOST [MILLISECONDS]. A kernel waits for a flag, which the host sets after that time, or never.
#include <poll.h>
#include <sched.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cuda/atomic>
#include <string>
#include <thread>

struct Backoff {
  unsigned rounds = 0;
  __device__ void pause() { ++rounds; }
};

__global__ void plain(volatile int* flag, volatile int* done) {
  while (*flag == 0) {  // DEVICE
  }
  *done = 1;
}

__global__ void counts(volatile int* flag, volatile int* done) {
  Backoff backoff;
  unsigned spins = 0;
  while (*flag == 0) {
    backoff.pause();
    if (++spins > 100) __nanosleep(spins);
  }
  *done = 1 + backoff.rounds + spins;
}

__global__ void library(volatile int* flag, volatile int* done) {
  cuda::atomic_ref<int>(*const_cast<int*>(flag)).wait(0);
  *done = 1;
}

/// It gives up after some minutes.
__global__ void timed(volatile int* flag, volatile int* done) {
  const long long start = clock64();
  while (*flag == 0 && clock64() - start < 500'000'000'000) {
  }
  *done = 1;
}

/// It gives up after many rounds, of which each counter alone soon shows nothing new.
__global__ void nested(volatile int* flag, volatile int* done) {
#pragma unroll 1
  for (int i = 0; i < 4; ++i)
#pragma unroll 1
    for (int j = 0; j < 50; ++j)
#pragma unroll 1
      for (int k = 0; k < 50; ++k)
#pragma unroll 1
        for (int l = 0; l < 50 && *flag == 0; ++l) {
        }
  *done = 1;
}

int main(int count, char** words) {
  using Clock = std::chrono::steady_clock;
  const std::string kernel = words[1], host = words[2];
  int *mapped, *device;
  cudaHostAlloc(&mapped, 2 * sizeof(int), cudaHostAllocMapped);
  cudaMalloc(&device, sizeof(int));
  cudaMemset(device, 0, sizeof(int));
  volatile int* flag = mapped;
  volatile int* done = mapped + 1;
  *flag = *done = 0;
  cudaEvent_t event;
  cudaEventCreate(&event);
  const auto run = kernel == "plain"     ? plain
                   : kernel == "counts"  ? counts
                   : kernel == "library" ? library
                   : kernel == "timed"   ? timed
                                         : nested;
  run<<<1, 1>>>(count > 3 ? flag : device, done);
  cudaEventRecord(event);
  puts("launched");

  if (count > 3) {
    const Clock::time_point end = Clock::now() + std::chrono::milliseconds(atoi(words[3]));
    int pipeEnds[2];
    if (pipe(pipeEnds) != 0) return 1;
    if (host == "sleep") std::this_thread::sleep_until(end);
    for (volatile double work = 0; Clock::now() < end;) {
      if (host == "stream" || host == "chunks") cudaStreamQuery(nullptr);
      for (int n = 0; (host == "work" || host == "chunks") && n < 2'000'000; ++n) work = work + 1;
      if (host == "nap") usleep(1000);
      if (pollfd input{pipeEnds[0], POLLIN, 0}; host == "input") poll(&input, 1, 20);
    }
    *flag = 1;
  } else if (host == "stream") {
    for (long polls = 0; cudaStreamQuery(nullptr) == cudaErrorNotReady; ++polls) sched_yield();  // stream
  } else if (host == "event") {
    while (cudaEventQuery(event) != cudaSuccess) usleep(2000);  // event
  } else if (host == "flag") {
    while (*done == 0) continue;  // flag
  } else if (host == "nap") {
    while (*done == 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));  // nap
  }
  puts(cudaDeviceSynchronize() == cudaSuccess ? "done" : "failed");
}
