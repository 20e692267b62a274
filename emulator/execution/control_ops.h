#pragma once

#include "emulator/program/op.h"

// The ops that steer a warp. They do no lane arithmetic, so all SIMD builds share them.

namespace cudaemu::emulator {

/// Jumps by `immediate`.
const Op* branch(const Op& op, Warp& warp);
/// Jumps in the lanes where the predicate in slot 0, exclusive-or `flags`, is true.
const Op* branchIf(const Op& op, Warp& warp);
// Likewise, for the back edge of a loop that only waits. `detail` is null unless it waits for a lock.
const Op* spin(const Op& op, Warp& warp);
const Op* spinIf(const Op& op, Warp& warp);
/// Runs the ops up to its target in the lanes where the predicate in slot 0, exclusive-or `flags`, is true.
const Op* runUnderGuard(const Op& op, Warp& warp);
const Op* notePolling(const Op& op, Warp& warp);
/// The slot holds the guard, and `flags` the tally's number.
const Op* tallyInstruction(const Op& op, Warp& warp);
const Op* announceInstruction(const Op& op, Warp& warp);
/// `detail` is a string that says why.
const Op* failUnsupported(const Op& op, Warp& warp);

}  // namespace cudaemu::emulator
