#include "emulator/execution/instruction_set.h"

#include "emulator/host/cpu.h"

namespace cudaemu::emulator {

// NOLINTBEGIN(readability-identifier-naming): the build names these.
extern "C" const InstructionSet cudaemu_instruction_set_avx512;
extern "C" const InstructionSet cudaemu_instruction_set_avx2;
extern "C" const InstructionSet cudaemu_instruction_set_portable;
// NOLINTEND(readability-identifier-naming)

const InstructionSet* findInstructionSet(std::string_view name) {
  const auto wanted = [&](const InstructionSet& set) {
    return (name == "auto" || name == set.name) && canRunSimd(set.name);
  };
#ifdef CUDAEMU_HAS_AVX512
  if (wanted(cudaemu_instruction_set_avx512)) return &cudaemu_instruction_set_avx512;
#endif
#ifdef CUDAEMU_HAS_AVX2
  if (wanted(cudaemu_instruction_set_avx2)) return &cudaemu_instruction_set_avx2;
#endif
#ifdef CUDAEMU_HAS_PORTABLE
  if (wanted(cudaemu_instruction_set_portable)) return &cudaemu_instruction_set_portable;
#endif
  return nullptr;
}

}  // namespace cudaemu::emulator
