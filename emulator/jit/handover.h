#pragma once

#include "emulator/execution/warp.h"
#include "emulator/jit/interface.h"
#include "emulator/jit/plan.h"

// Converts a warp's state between the interpreter's form and that of compiled code.

namespace cudaemu::emulator::jit {

/// A warp in the root routine of a plan. The frame has room for the registers of the plan's inlined calls, too.
struct Activation {
  const Plan& plan;
  Warp& warp;
  Frame& frame;
  WarpState& state;
};

/// The entry at which a split stands, or `ptx::kNone`.
uint32_t entryOf(const Plan& plan, const Split& split);

/// Takes a warp's only split, which stands at `entry`, and ends the frames of its inlined calls. It fails and changes
/// nothing if a value does not have its shape.
bool takeOver(const Activation& to, uint32_t entry, const Split& split);

/// Makes the frames of the inlined calls that are under way, and adds the warp's splits to `splits`. Lanes that are
/// there already are in a callee. `entry` is where a plan by thread began.
void handBack(const Activation& from, const Handover& point, uint32_t entry, std::vector<Split>& splits);

/// While it lasts, the interpreter sees the active lanes in the frame that an instruction belongs to.
class Visit {
 public:
  Visit(const Activation& at, uint32_t position, Mask alive, Mask active);
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit();

 private:
  Frame& enter(uint32_t instance, Mask alive, Mask active);

  const Activation at_;
  Frame& frame_;
};

}  // namespace cudaemu::emulator::jit
