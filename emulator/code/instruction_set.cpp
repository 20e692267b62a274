#include "emulator/code/instruction_set.h"

namespace cudaemu::emulator {

// NOLINTBEGIN(readability-identifier-naming): the build names these.
extern "C" const InstructionSet cudaemu_instruction_set_avx512;
extern "C" const InstructionSet cudaemu_instruction_set_avx2;
extern "C" const InstructionSet cudaemu_instruction_set_portable;
// NOLINTEND(readability-identifier-naming)

const InstructionSet* findInstructionSet(std::string_view name) {
  const auto wanted = [&](const InstructionSet& set) { return name == "auto" || name == set.name; };
  __builtin_cpu_init();
  [[maybe_unused]] const bool hasAvx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
#ifdef CUDAEMU_HAS_AVX512
  const bool hasAvx512 = hasAvx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512cd");
  if (hasAvx512 && wanted(cudaemu_instruction_set_avx512)) return &cudaemu_instruction_set_avx512;
#endif
#ifdef CUDAEMU_HAS_AVX2
  if (hasAvx2 && wanted(cudaemu_instruction_set_avx2)) return &cudaemu_instruction_set_avx2;
#endif
#ifdef CUDAEMU_HAS_PORTABLE
  if (wanted(cudaemu_instruction_set_portable)) return &cudaemu_instruction_set_portable;
#endif
  return nullptr;
}

}  // namespace cudaemu::emulator
