#pragma once

#include <utility>

#include "analysis/debugger/commands/stop.h"

namespace cudaemu::analysis::debugger {

/// Follows one thread, and says where a stepping command ends.
class Step {
 public:
  Step(const Resume& resume, const Stop& from);

  /// Whether the instruction that the thread is about to execute is the one at which it was shown.
  bool isStillAtStart() { return !std::exchange(hasLeft_, true); }
  /// A quick test, which spares most instructions of a call that is stepped over.
  bool mayEndIn(const emulator::Frame& frame) const;
  /// If it ends before the thread's next instruction: how many of the innermost calls to hide.
  std::optional<size_t> endsAt(Thread& thread);
  bool isByInstruction() const {
    return kind == Resume::Kind::StepInstruction || kind == Resume::Kind::NextInstruction;
  }

  const Resume::Kind kind;
  const uint64_t count;
  emulator::Dim3 block;
  unsigned thread;
  std::optional<Value> result;  ///< After `finish`, what the function returned.

 private:
  std::optional<size_t> endsFetch(const std::vector<Level>& now) const;

  std::vector<Level> start_;
  uint32_t startDepth_ = 0;
  bool hasLeft_ = true;
  bool isInSameBlock_ = true;
};

}  // namespace cudaemu::analysis::debugger
