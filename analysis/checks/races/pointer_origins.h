#pragma once

#include <bitset>
#include <optional>
#include <vector>

#include "emulator/tool/code.h"

namespace cudaemu::emulator {
struct Allocation;
class Launch;
}  // namespace cudaemu::emulator

namespace cudaemu::analysis {

/// Which parameters and variables a kernel's global accesses get their addresses from, through unscaled 64-bit
/// arithmetic. Memory that a launch only reads cannot race within it.
class PointerOrigins {
 public:
  /// Nothing stands for any allocation.
  using Allocations = std::optional<std::vector<const emulator::Allocation*>>;

  explicit PointerOrigins(const emulator::Kernel& kernel);

  /// Whether a site is a load whose address has no origin in common with that of a store.
  bool readsInput(uint32_t site) const { return readsInput_[site]; }
  Allocations writableBy(const emulator::Launch& launch) const { return resolve(written_, launch); }
  Allocations readableBy(const emulator::Launch& launch) const { return resolve(read_, launch); }
  /// Those that such loads read, unless the launch may write one through another parameter.
  Allocations inputsOf(const emulator::Launch& launch) const { return resolveApart(inputs_, written_, launch); }
  Allocations reachableBy(const emulator::Launch& launch) const { return resolve(touched_, launch); }

  /// Those that strong accesses reach, if no weak access reaches any of them.
  Allocations onlyStrongIn(const emulator::Launch& launch) const { return resolveApart(strong_, weak_, launch); }

 private:
  struct Origin {
    bool isParameter;
    uint64_t value;  ///< An offset, or else an address.

    bool operator==(const Origin&) const = default;
  };
  /// Bit n stands for `origins_[n]`, and the last for what cannot be followed.
  using Origins = std::bitset<256>;
  static constexpr size_t kUnknown = Origins().size() - 1;

  Origins setOf(Origin origin);
  Origins ofLoad(const emulator::Routine& routine, const ptx::Instruction& load);
  void trace(const emulator::Kernel& kernel, const emulator::Routine& routine, std::vector<Origins>& loads);
  Allocations resolve(const Origins& chosen, const emulator::Launch& launch) const;
  Allocations resolveApart(const Origins& chosen, const Origins& others, const emulator::Launch& launch) const;

  std::vector<Origin> origins_;
  Origins touched_;
  Origins written_;
  Origins read_;
  Origins weak_;
  Origins strong_;
  Origins inputs_;
  std::vector<bool> readsInput_;
};

}  // namespace cudaemu::analysis
