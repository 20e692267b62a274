#pragma once

#include "emulator/program/program.h"

namespace cudaemu::emulator::jit {

/// Chooses the calls that FlatCode inlines. A routine is inlined with all that it calls, or not at all. So only a root
/// makes calls that need frames, and nothing that recurses is inlined.
class Inlining {
 public:
  explicit Inlining(const Program& program);

  /// The routine to put in the place of `call`, or null.
  const DecodedRoutine* calleeFor(const Site& call) { return calleeFor(call, 0); }

 private:
  const DecodedRoutine* calleeFor(const Site& call, unsigned depth);
  /// With its own callees. Nothing if it is not inlined.
  std::optional<size_t> lengthOf(const DecodedRoutine& routine, unsigned depth);
  std::optional<size_t> measure(const DecodedRoutine& routine, unsigned depth);

  const Program& program_;
  std::map<const DecodedRoutine*, size_t> callers_;
  std::map<const DecodedRoutine*, std::optional<size_t>> lengths_;
};

/// Whether its frame has a size that is known, and that a thread may have.
bool hasFixedFrame(const Routine& routine);

}  // namespace cudaemu::emulator::jit
