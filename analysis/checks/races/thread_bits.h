#pragma once

#include <bitset>
#include <vector>

#include "emulator/tool/code.h"

namespace cudaemu::analysis {

/// Some of a block's threads.
using Threads = std::bitset<1024>;

/// The bits of each register that follow from `%tid.x` alone, for each thread of a block that is one row. It follows
/// only predicates and 32-bit integers that have one definition.
class ThreadBits {
 public:
  ThreadBits(const ptx::Function& code, unsigned threads);

  Threads whollyKnown(ptx::RegisterId id) const { return registers_[id].whollyKnown; }
  Threads mayBe(bool value, ptx::RegisterId predicate) const;
  /// All but those in which its guard is known to fail.
  Threads mayRun(const ptx::Instruction& instruction) const;

 private:
  struct Bits {
    uint32_t known = 0;
    uint32_t ones = 0;  ///< Among the known.
  };
  struct Register {
    std::vector<Bits> byThread;  ///< Empty if nothing is known.
    Threads whollyKnown;
    Threads knownNotZero;
  };

  Bits of(const ptx::Operand& operand, unsigned thread) const;
  Bits evaluate(const ptx::Instruction& instruction, unsigned thread) const;

  std::vector<Register> registers_;
};

}  // namespace cudaemu::analysis
