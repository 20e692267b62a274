#pragma once

#include <string_view>

#include "emulator/program/op.h"
#include "ptx/isa/special_registers.h"

namespace cudaemu::emulator {

class Decoder;

/// One SIMD build of `instructions/`.
struct InstructionSet {
  std::string_view name;
  /// Emits the ops of the decoder's instruction.
  void (*decode)(Decoder&);
  /// Gives a slot that holds a special register.
  Slot (*readSpecial)(Decoder&, ptx::SpecialRegister, Width);

  // What the decoder adds around instructions. Each writes slot 0 from slot 1.
  Op::Handler narrow;
  Op::Handler widenSigned;
  Op::Handler widenUnsigned;
  Op::Handler invert;
  /// Writes the local address that lies `immediate` bytes into the current frame, as a Double.
  Op::Handler frameAddress;
};

/// `name` is "avx512", "avx2", "portable", or "auto" for the best of them. Null if this CPU or this build lacks it.
const InstructionSet* findInstructionSet(std::string_view name);

}  // namespace cudaemu::emulator
