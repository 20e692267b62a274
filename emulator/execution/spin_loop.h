#pragma once

#include <algorithm>

#include "emulator/program/program.h"

namespace cudaemu::emulator {

/// Whether a loop does nothing but wait: it polls memory, has no other effect, and carries no value from one round to
/// the next. Until another thread acts, each round repeats the last, so it should give way sooner than other loops.
inline bool isSpinLoop(std::span<const Site> loop) {
  constexpr size_t kLongest = 32;
  const auto pollsMemory = [](const Site& site) { return site.polls && site.instruction->hasEffect(ptx::kReads); };
  if (loop.size() > kLongest || std::ranges::none_of(loop, pollsMemory)) return false;
  std::vector<ptx::RegisterId> inputs;
  std::vector<ptx::RegisterId> results;
  for (const Site& site : loop) {
    const ptx::Instruction& instruction = *site.instruction;
    if (!site.polls && (instruction.hasEffect(ptx::kWrites) || instruction.opcode() == ptx::Opcode::Call)) return false;
    std::vector<ptx::RegisterId> uses;
    instruction.collectUses(uses);
    std::ranges::copy_if(uses, std::back_inserter(inputs),
                         [&](auto id) { return std::ranges::count(results, id) == 0; });
    instruction.collectDefinitions(results);
  }
  return std::ranges::find_first_of(inputs, results) == inputs.end();
}

/// Whether such a loop tries for a lock.
inline bool takesLock(std::span<const Site> loop) {
  return std::ranges::any_of(loop, [](const Site& site) {
    return site.instruction->opcode() == ptx::Opcode::Atom &&
           (site.mnemonic().has("cas") || site.mnemonic().has("exch"));
  });
}

}  // namespace cudaemu::emulator
