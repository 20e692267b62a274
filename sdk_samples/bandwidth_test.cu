// Times copies from pinned memory to the device, within it, and back.

#include <cstring>

#include "sample.h"

const size_t kBytes = 16 << 20;

bool timeCopy(const char* label, void* to, const void* from, cudaMemcpyKind kind) {
  const int repeats = 4;
  cudaEvent_t start, stop;
  CHECK(cudaEventCreate(&start));
  CHECK(cudaEventCreate(&stop));
  CHECK(cudaEventRecord(start));
  for (int n = 0; n < repeats; ++n) CHECK(cudaMemcpyAsync(to, from, kBytes, kind));
  CHECK(cudaEventRecord(stop));
  CHECK(cudaEventSynchronize(stop));
  float milliseconds = 0;
  CHECK(cudaEventElapsedTime(&milliseconds, start, stop));
  CHECK(cudaEventDestroy(start));
  CHECK(cudaEventDestroy(stop));
  std::printf("%-18s %6.1f GB/s\n", label, repeats * kBytes / (milliseconds * 1e6));
  return milliseconds > 0;
}

int main() {
  const auto pattern = wholeNumbers<unsigned char>(kBytes, 256, 4);
  void *sent, *returned;
  CHECK(cudaMallocHost(&sent, kBytes));
  CHECK(cudaMallocHost(&returned, kBytes));
  std::memcpy(sent, pattern.data(), kBytes);
  DeviceArray<char> first(kBytes), second(kBytes);

  bool isRight = timeCopy("host to device", first.data(), sent, cudaMemcpyHostToDevice);
  isRight &= timeCopy("device to device", second.data(), first.data(), cudaMemcpyDeviceToDevice);
  isRight &= timeCopy("device to host", returned, second.data(), cudaMemcpyDeviceToHost);
  isRight &= std::memcmp(returned, pattern.data(), kBytes) == 0;
  CHECK(cudaFreeHost(sent));
  CHECK(cudaFreeHost(returned));
  return conclude(isRight);
}
