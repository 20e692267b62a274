#pragma once

#include "analysis/debugger/symbols/thread.h"

namespace cudaemu::analysis::debugger {

/// What a watchpoint watches: some memory, or else an expression in one call of one thread.
class Watch {
 public:
  struct Change {
    std::string before;
    std::string after;
    unsigned lane;  ///< Of the thread that made it.
  };

  /// Throws Error.
  Watch(Expression expression, Thread& thread);

  bool isGlobal() const { return warp_ == nullptr; }
  /// The warp that was in focus when it was set, unless it is global.
  emulator::WarpView& owner() const { return *warp_; }
  /// Whether it ends with this block.
  bool belongsTo(const emulator::BlockView& block) const;
  /// Whether the instruction that these lanes of `warp` last executed could have changed it.
  bool concerns(const emulator::WarpView& warp, emulator::Mask lanes, const ptx::Instruction& executed) const;
  /// `thread` is of the warp that last executed an instruction. Throws Error if what is watched no longer exists.
  std::optional<Change> check(Thread& thread, emulator::Mask lanes, const emulator::Site* executed);
  /// The thread whose own variable it is, if any.
  std::optional<unsigned> lane() const { return isPrivate_ ? std::optional(lane_) : std::nullopt; }

 private:
  std::optional<Value> read(Thread& thread) const;
  unsigned writerAmong(Thread& thread, emulator::Mask lanes, const emulator::Site& site, const Value& now) const;

  Expression expression_;
  Value value_;
  emulator::WarpView* warp_ = nullptr;  ///< Null for global memory.
  unsigned lane_;
  bool isPrivate_;
  size_t depth_;
  Level level_;  ///< Its `frame` may have been used again.
  uint32_t calls_;
};

}  // namespace cudaemu::analysis::debugger
