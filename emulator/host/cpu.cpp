#include "emulator/host/cpu.h"

namespace cudaemu::emulator {

bool canRunSimd(std::string_view name) {
  __builtin_cpu_init();
  if (name == "avx2")
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  if (name == "avx512") {
    return canRunSimd("avx2") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512cd");
  }
  return name == "portable";
}

// Where LLVM thinks gathers slow, it makes a branch for each lane, which is slower still.
VectorTarget::VectorTarget(std::string_view hostFeatures, bool mayUseAvx512)
    : lanes(mayUseAvx512 && hostFeatures.find("+avx512vl") != std::string_view::npos ? 16 : 8),
      features(std::string(hostFeatures) + (lanes == 8 ? ",-avx512f" : "") + ",+fast-gather") {}

Quad exchangeQuad(std::byte* cell, Quad desired, const Quad* expected) {
  Quad seen = expected != nullptr ? *expected : Quad{};
  bool stored = false;
  do {
    asm volatile("lock cmpxchg16b %1"
                 : "=@ccz"(stored), "+m"(*reinterpret_cast<Quad*>(cell)), "+a"(seen.low), "+d"(seen.high)
                 : "b"(desired.low), "c"(desired.high)
                 : "memory");
  } while (!stored && expected == nullptr);
  return seen;
}

}  // namespace cudaemu::emulator
