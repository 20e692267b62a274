// A warp's frames: calls, returns and the stack in local memory.

#include <fmt/core.h>

#include <algorithm>

#include "emulator/execution/block.h"
#include "emulator/execution/definedness/undefined_values.h"
#include "emulator/execution/grid.h"
#include "emulator/program/call_bytes.h"
#include "emulator/program/device.h"

namespace cudaemu::emulator {

/// The driver grows the stack to fit what does not recurse.
uint64_t Warp::stackLimit() const {
  return std::min<uint64_t>(launch().device().stackLimit + launch().kernel().staticStackBytes(),
                            Kernel::kMaxFrameBytes);
}

bool Warp::reserveStack(const Op& op, const Frame& frame) {
  if (frame.stackBytes > stackLimit()) {
    fail(op, FaultKind::StackOverflow,
         fmt::format("{} calls deep, the stack needs {} bytes; the limit is {}", frame.depth, frame.stackBytes,
                     launch().device().stackLimit.load()));
    return false;
  }
  stack.makeRoomFor(frame);
  return true;
}

bool Warp::growFrame(const Op& op, uint64_t end) {
  if (end <= frame_->end) return true;
  const auto added = static_cast<uint32_t>(std::min<uint64_t>(end - frame_->end, Kernel::kMaxFrameBytes + 1));
  frame_->end += added;
  frame_->stackBytes += added;
  return reserveStack(op, *frame_);
}

void Warp::copyLocal(uint32_t to, uint32_t from, uint32_t bytes, Mask chosen) {
  if (holdsUndefined) undefined->pass(to, from, bytes, chosen);
  stack.copy(to, from, bytes, chosen == alive_ ? kAllLanes : chosen);
}

Frame& Warp::push(Frame& caller, const Op& call, const DecodedRoutine& callee, Mask chosen) {
  const Routine& routine = *callee.routine;
  Frame& frame = stack.push(callee, static_cast<uint32_t>(roundUp(caller.end, routine.frameAlignment)));
  frame.caller = &caller;
  frame.call = &call;
  frame.path = block.pathThrough(*call.site, caller.path);
  frame.lanes = chosen;
  frame.depth = caller.depth + 1;
  frame.stackBytes = caller.stackBytes + routine.addressableBytes() + kCallBytes;
  return frame;
}

bool Warp::enter(const Op& call, const DecodedRoutine& callee, Mask chosen) {
  const Routine& routine = *callee.routine;
  Frame& frame = push(*frame_, call, callee, chosen);
  if (!reserveStack(call, frame)) return false;
  if (undefined) undefined->enter(frame, chosen);
  const std::vector<Extent>& arguments = call.as<Call>().arguments;
  for (size_t n = 0; n < std::min(arguments.size(), routine.code.parameters.size()); ++n) {
    const uint32_t variable = routine.code.parameters[n].index;
    const auto bytes =
        static_cast<uint32_t>(std::min<uint64_t>(arguments[n].size, routine.code.variables[variable].size()));
    copyLocal(frame.base + static_cast<uint32_t>(routine.addresses[variable]), frame_->base + arguments[n].begin, bytes,
              chosen);
  }
  add({&frame, launch().program().start(callee), chosen, Split::State::Ready, 0});
  return true;
}

const Op* Warp::leave() {
  Frame& frame = *frame_;
  const Routine& routine = *frame.routine->routine;
  const std::vector<Extent>& results = frame.call->as<Call>().results;
  for (size_t n = 0; n < std::min(results.size(), routine.code.returns.size()); ++n) {
    const uint32_t variable = routine.code.returns[n].index;
    const auto bytes =
        static_cast<uint32_t>(std::min<uint64_t>(results[n].size, routine.code.variables[variable].size()));
    copyLocal(frame.caller->base + results[n].begin, frame.base + static_cast<uint32_t>(routine.addresses[variable]),
              bytes, active);
  }
  add({frame.caller, frame.call->next(), active, Split::State::Ready, 0});
  stack.leave(frame, active);
  return suspended();
}

}  // namespace cudaemu::emulator
