// What calls cost, for costs.py: `launch`, `copy`, or one kernel of `ROUNDS` rounds.

#include <string>

#include "bench.h"

__global__ void empty() {}

__global__ void smooth(float* out, int rounds) {
  __shared__ float row[256];
  float x = threadIdx.x + blockIdx.x;
  for (int i = 0; i < rounds; ++i) {
    row[threadIdx.x] = x;
    __syncthreads();
    x = 0.5f * x + 0.25f * row[(threadIdx.x + 1) % 256] + 1;
    for (int k = 0; k < 16; ++k) x = 0.999f * x + k;
    __syncthreads();
  }
  out[blockIdx.x * 256 + threadIdx.x] = x;
}

template <class Run>
double fastest(Run run) {
  return bench::measure([] {}, run).wall.front();
}

int main(int, char** argv) {
  const std::string mode = argv[1];
  if (mode == "launch") {
    constexpr int kLaunches = 20000;
    const double seconds = fastest([] {
      for (int i = 0; i < kLaunches; ++i) empty<<<1, 1>>>();
    });
    std::printf("%.2f us\n", seconds / kLaunches * 1e6);
  } else if (mode == "copy") {
    std::vector<char> from(256 << 20, 1), to(from);
    const bench::Buffer<char> first(from), second(from);
    const double plain = fastest([&] { std::memcpy(to.data(), from.data(), from.size()); });
    const auto share = [&](void* target, const void* source) {
      return plain / fastest([&] { cudaMemcpy(target, source, from.size(), cudaMemcpyDefault); });
    };
    std::printf("%.2f to the device, %.2f within it, %.2f to the host\n", share(first.get(), from.data()),
                share(second.get(), first.get()), share(to.data(), second.get()));
  } else {
    const bench::Buffer<float> out(64 * 256);
    const double start = bench::seconds(CLOCK_MONOTONIC);
    smooth<<<64, 256>>>(out.get(), std::stoi(mode));
    bench::finish();
    std::printf("%g\n", bench::seconds(CLOCK_MONOTONIC) - start);
  }
}
