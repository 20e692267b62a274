#pragma once

#include <ucontext.h>

#include "emulator/host/host_range.h"

namespace cudaemu::emulator {

/// What an x86 instruction that has faulted was about to touch.
struct FaultingInstruction {
  /// One that it does not know, or that has a mask, touches just the byte at `address`.
  FaultingInstruction(const ucontext_t& context, uint64_t address);

  /// Does all of a `rep movs` or `rep stos`, which would otherwise be stepped byte by byte.
  void finishRepetition(ucontext_t& context) const;
  /// Whether a short jump back to it seems to follow.
  bool isInTightLoop() const;

  const uint8_t* code;
  HostRange read;
  HostRange written;
  bool isAtomic = false;
  bool isVector = false;
  bool hasDisplacement = false;
  bool isRepeated = false;

 private:
  void decodeString(const ucontext_t& context, uint8_t opcode, unsigned size);

  unsigned length_ = 0;  ///< Known only for a repeated one.
  unsigned elementSize_ = 0;
};

/// Has the processor raise SIGTRAP after the next instruction, or no longer.
void setStepping(ucontext_t& context, bool isOn);

}  // namespace cudaemu::emulator
