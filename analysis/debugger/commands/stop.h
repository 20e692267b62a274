#pragma once

#include <functional>

#include "analysis/debugger/symbols/thread.h"

namespace cudaemu::analysis::debugger {

/// A launch that stands still, and the user's focus within it.
struct Stop {
  const emulator::Launch& launch;
  KernelMap& map;
  Types& types;
  std::vector<emulator::BlockView*> blocks{};  ///< Those that have started and not finished, in the grid's order.
  std::function<bool(emulator::Dim3)> hasStarted{};
  uint64_t blocksStarted = 0;
  const emulator::WarpView* running = nullptr;  ///< The warp whose turn it is, and its instruction.
  const emulator::Site* site = nullptr;
  bool isFatal = false;  ///< A fault has ended the launch.

  emulator::WarpView* warp = nullptr;  ///< Null if no thread is left.
  unsigned lane = 0;
  size_t hidden = 0;  ///< The innermost calls, which the thread is shown as being about to enter.
  size_t frame = 0;   ///< The selected one, counted outwards from the first that is not hidden.

  Thread thread(emulator::WarpView& owner, unsigned number) const {
    return {map, types, owner, number, &owner == running ? site : nullptr};
  }
  /// With its frame selected. Throws Error if there is none.
  Thread focus() const;
  /// Selects the innermost frame in the user's own code.
  void focusOn(emulator::WarpView& owner, unsigned number);
  /// Null unless the block is among `blocks` and the thread is alive.
  emulator::WarpView* warpOf(emulator::Dim3 block, uint64_t thread) const;
};

/// How a stopped launch goes on.
struct Resume {
  enum class Kind : uint8_t {
    Continue,
    Step,
    Next,
    StepInstruction,
    NextInstruction,
    Finish,
    Fetch,  ///< Runs a thread that has not begun to where the focus stands.
  };

  Kind kind = Kind::Continue;
  uint64_t count = 1;
  emulator::Dim3 block{};  ///< For `Fetch`.
  unsigned thread = 0;
};

/// "(1,0,0)"
std::string toText(emulator::Dim3 index);
/// "block (1,0,0), thread (5,0,0)"
std::string nameOf(const emulator::WarpView& warp, unsigned lane);
/// "reduce.cu:12"
std::string toText(const Place& place);

}  // namespace cudaemu::analysis::debugger
