#pragma once

#include <algorithm>

#include "emulator/tool/views.h"

namespace cudaemu::emulator {

/// The frames of one warp, and the local memory that they lie in. Lanes that have parted call on their own, so the
/// frames make a tree.
class CallStack {
 public:
  explicit CallStack(const DecodedRoutine& kernel) {
    if (const Frame& first = push(kernel, 0); first.end <= Kernel::kMaxFrameBytes) makeRoomFor(first);
  }

  Frame& root() const { return *frames_.front(); }
  /// Only its routine and its place in local memory are set.
  Frame& push(const DecodedRoutine& routine, uint32_t base) {
    if (spare_.empty()) spare_.push_back(frames_.emplace_back(std::make_unique<Frame>()).get());
    Frame& frame = *spare_.back();
    spare_.pop_back();
    frame.routine = &routine;
    frame.base = base;
    frame.end = base + routine.routine->frameBytes;
    frame.registers.grow(routine.registerBytes);
    return frame;
  }
  /// A callee's frame ends when its last lane leaves.
  void leave(Frame& frame, Mask gone) {
    frame.lanes &= ~gone;
    if (frame.lanes == 0 && frame.caller != nullptr) spare_.push_back(&frame);
  }

  /// The memory may move.
  void makeRoomFor(const Frame& frame) { local_.grow(roundUp(frame.end, 4) * kWarpSize); }
  std::byte* memory() { return local_.data(); }
  /// The 32 lanes of the word at `offset`.
  uint32_t* word(uint32_t offset) {
    return reinterpret_cast<uint32_t*>(memory() + size_t{offset} / 4 * kLocalWordStride);
  }
  void copy(uint32_t to, uint32_t from, uint32_t bytes, Mask lanes) {
    for (uint32_t offset = 0; offset < bytes; offset += 4) {
      uint32_t* target = word(to + offset);
      const uint32_t* source = word(from + offset);
      if (lanes == kAllLanes) {
        std::copy_n(source, kWarpSize, target);
      } else {
        for (const unsigned lane : LanesOf{lanes}) target[lane] = source[lane];
      }
    }
  }

 private:
  Buffer local_;
  std::vector<std::unique_ptr<Frame>> frames_;
  std::vector<Frame*> spare_;
};

}  // namespace cudaemu::emulator
