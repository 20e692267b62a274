#pragma once

#include "ptx/isa/types.h"

namespace cudaemu::ptx {

struct Mnemonic;

/// A method of access (PTX ISA 8.6).
enum class Proxy : uint8_t {
  Generic,
  Async,
  Alias,
  TensorMap,
  NonCoherent,  ///< Textures, surface loads and `ld.global.nc`, whose cache does not see the kernel's own writes.
};

/// The sorts of asynchronous work that are committed in groups, each apart from the others.
enum class AsyncGroup : uint8_t { None, Copies, BulkCopies, Multiplies, TensorCore };

/// What the memory model asks of an instruction, with the manual's defaults filled in. It is worked out once for each
/// spelling, so that engines and tools never search one.
struct Semantics {
  static Semantics of(const Mnemonic& mnemonic);

  Ordering ordering = Ordering::Weak;
  Scope scope = Scope::Gpu;
  Proxy proxy = Proxy::Generic;   ///< Of its accesses. For a fence, what it orders with the generic proxy.
  Space fenced = Space::Generic;  ///< A fence orders only the accesses in this space.
  /// What it starts, commits or waits for. Any other asynchronous work counts as `Copies`.
  AsyncGroup group = AsyncGroup::None;
  bool isReduction = false;       ///< It is atomic, and gives no result.
  bool isMbarrier = false;        ///< An `mbarrier` instruction.
  bool isAligned = false;         ///< All threads of the warp must execute this very instruction.
  bool isEntryParameter = false;  ///< `.param::entry`
  bool fencesOnlyMbarrierInit = false;
  bool waitsOnlyForReads = false;   ///< `cp.async.bulk.wait_group.read`
  bool launchesDependents = false;  ///< `griddepcontrol.launch_dependents`
};

}  // namespace cudaemu::ptx
