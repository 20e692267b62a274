#pragma once

#include <cstdint>
#include <string>

#include "emulator/common/lanes.h"
#include "ptx/isa/types.h"

namespace cudaemu::emulator {

struct Allocation;
struct Site;

/// Something that device code should not have done, or that we cannot do.
enum class FaultKind : uint8_t {
  None,
  // The launch goes on. The access is not made, and a load gives zero.
  OutOfBounds,
  UseAfterFree,
  InvalidFree,
  InvalidSync,  ///< An mbarrier that is misused; `detail` says how.
  // In tensor memory. `detail` is a note, in sentences.
  TensorOutOfBounds,
  TensorOutOfQuarter,  ///< The access is made, to the warp's own lanes.
  TensorUseAfterFree,
  TensorInvalidFree,
  TensorLeak,
  TensorMisuse,
  // The launch ends, and the device keeps the error.
  InvalidAddress,
  Misaligned,
  StackOverflow,
  InvalidCall,
  IllegalInstruction,
  Assert,
  Trap,
  Deadlock,
  Timeout,
  Unsupported,
};

constexpr bool endsLaunch(FaultKind kind) { return kind >= FaultKind::InvalidAddress; }

enum class AccessKind : uint8_t { Load, Store, Atomic, Reduction };

struct Fault {
  FaultKind kind = FaultKind::None;
  const Site* site = nullptr;
  Mask lanes = 0;  ///< The other fields describe the first of these.
  std::string detail{};
  // For an access:
  AccessKind access = AccessKind::Load;
  ptx::Space space = ptx::Space::Global;
  uint64_t address = 0;  ///< Generic.
  uint64_t size = 0;
  const Allocation* allocation = nullptr;  ///< The nearest, if any is near.
};

}  // namespace cudaemu::emulator
