#pragma once

#include <array>
#include <cstdint>

namespace cudaemu::emulator {

class Warp;
struct Site;

/// How a value is held for a warp. Anything up to 32 bits takes a 32-bit lane, whose other bits mean nothing.
enum class Width : uint8_t { Predicate, Word, Double, Quad };

constexpr uint32_t slotBytes(Width width) {
  return width == Width::Predicate ? 4 : 64U << static_cast<unsigned>(width);
}

/// Where an operand's 32 lanes lie, side by side. A predicate is one Mask. A Quad is two Doubles, the low half first.
class Slot {
 public:
  enum class Bank : uint8_t {
    Registers,  ///< The current frame's.
    Scratch,    ///< The same memory, but no waiting lane needs the old value, so a write need not blend.
    Constants,  ///< The program's.
    Launch,     ///< Kernel parameters and the launch's dimensions.
  };

  constexpr Slot() = default;
  constexpr Slot(Bank bank, uint32_t offset) : bits_(offset | static_cast<uint32_t>(bank)) {}

  constexpr Bank bank() const { return static_cast<Bank>(bits_ & 3); }
  constexpr uint32_t offset() const { return bits_ & ~3U; }
  /// The offset plus the bank's number. A bank's base is lowered by that number, to spare a mask on every operand.
  constexpr uint32_t bits() const { return bits_; }
  constexpr bool isScratch() const { return (bits_ & 1) != 0; }
  constexpr bool isConstant() const { return (bits_ & 2) != 0; }
  constexpr Slot highHalf() const { return {bank(), offset() + slotBytes(Width::Double)}; }
  bool operator==(const Slot&) const = default;

 private:
  uint32_t bits_ = 0;
};

/// One step of the interpreter, for all lanes. An instruction becomes any number of these.
struct Op {
  /// Returns the op to run next, or `suspended()` after telling the warp what became of the active lanes.
  using Handler = const Op* (*)(const Op& op, Warp& warp);

  Handler run = nullptr;
  std::array<Slot, 6> slots{};
  int64_t immediate = 0;         ///< For a jump, the distance in ops.
  const void* detail = nullptr;  ///< Whatever else the handler needs; the program owns it.
  const Site* site = nullptr;
  uint64_t flags = 0;

  const Op* next() const { return this + 1; }
  const Op* target() const { return this + immediate; }
  template <class T>
  const T& as() const {
    return *static_cast<const T*>(detail);
  }
};

/// Compares above every real op, so that one test ends the interpreter's loop for any reason.
inline const Op* suspended() { return reinterpret_cast<const Op*>(UINTPTR_MAX); }

}  // namespace cudaemu::emulator
