#pragma once

#include <span>

#include "emulator/jit/plan.h"
#include "emulator/memory/combine.h"

namespace cudaemu::emulator::jit {

/// An access that compiled code can make inline.
struct AccessForm {
  enum class Action : uint8_t { Load, Store, Update };

  Action action;
  Place place;
  ptx::Type addressType;
  ptx::Type type;
  const ptx::Operand* address;
  std::span<const ptx::Operand> data;
  std::optional<Anchor> anchor;
  Combination::Operator how = Combination::Operator::Add;  ///< Of an update.
  bool isDirect = false;  ///< It names a call's parameter and lies within that, so it needs no test.
  /// Nothing says where it leads, so a correct program may well fail its test. The interpreter's op then makes it.
  bool mayMiss = false;

  const ptx::Operand& base() const { return address->elements[0]; }
  unsigned elementBytes() const { return ptx::bytesOf(type); }
  unsigned size() const { return elementBytes() * static_cast<unsigned>(data.size()); }
};

std::optional<AccessForm> formAt(const Plan& plan, uint32_t position);
inline constexpr size_t kMostCompanions = 32;
/// The accesses from `position` on that go through the same value of one register, which one test can cover.
std::vector<uint32_t> companionsOf(const Plan& plan, uint32_t position, const AccessForm& form);

}  // namespace cudaemu::emulator::jit
