// The host stack of the API call in progress.

#include <unwind.h>

#include <algorithm>

#include "analysis/source/python_stack.h"
#include "ocelot_like/config/configuration.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/thread_state.h"

// The linker puts these at the two ends of this library's code.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start, __etext;

namespace cudaemu::device {
namespace {

/// The return addresses above one frame, and where each lies.
///
/// Unwinding costs as much as the rest of a launch. But a return address says how large the next frame is, so if all
/// are found in their places again, from the innermost outward, then the stack is the same.
class CachedStack {
 public:
  CachedStack() = default;
  explicit CachedStack(const void* frame) : frame_(frame) {}

  bool isAbove(const void* frame) const {
    return frame == frame_ && std::ranges::all_of(steps(), [](const Step& step) { return *step.slot == step.address; });
  }

  static _Unwind_Reason_Code extend(_Unwind_Context* context, void* self) {
    CachedStack& cached = *static_cast<CachedStack*>(self);
    const Step step{reinterpret_cast<void* const*>(_Unwind_GetCFA(context)) - 1,
                    reinterpret_cast<void*>(_Unwind_GetIP(context))};
    if (step.address == nullptr || cached.depth_ == cached.steps_.size()) return _URC_END_OF_STACK;
    if (step.slot > cached.frame_ || cached.depth_ != 0) cached.steps_[cached.depth_++] = step;
    return _URC_NO_REASON;
  }

  void addProgramsFrames(emulator::HostStack& stack) const {
    for (const Step& step : steps()) {
      const bool isOurs = step.address >= &__ehdr_start && step.address < &__etext;
      if (!isOurs && stack.depth < stack.returnAddresses.size()) stack.returnAddresses[stack.depth++] = step.address;
    }
  }

 private:
  static constexpr size_t kMostOwnFrames = 24;

  struct Step {
    void* const* slot;
    void* address;
  };

  std::span<const Step> steps() const { return {steps_.data(), depth_}; }

  const void* frame_ = nullptr;
  std::array<Step, emulator::HostStack::kMaxFrames + kMostOwnFrames> steps_{};
  size_t depth_ = 0;
};

}  // namespace

emulator::HostStack caller() {
  emulator::HostStack stack{thisThread().call.name};
  if (!configuration().checksAnything() && !configuration().debug) return stack;
  thread_local std::array<CachedStack, 8> recent;
  thread_local size_t made = 0;
  const void* const frame = __builtin_frame_address(0);
  auto cached = std::ranges::find_if(recent, [&](const CachedStack& each) { return each.isAbove(frame); });
  if (cached == recent.end()) {
    cached = recent.begin() + made++ % recent.size();
    *cached = CachedStack(frame);
    _Unwind_Backtrace(CachedStack::extend, &*cached);
  }
  cached->addProgramsFrames(stack);
  analysis::addPythonFrames(stack);
  return stack;
}

}  // namespace cudaemu::device
