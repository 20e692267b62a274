// `alloca`, `stacksave` and `stackrestore` (PTX ISA 9.7.17). The lanes of a frame share its end, so each allocation
// takes the room that the largest of them asks for.

#include "emulator/instructions/families.h"
#include "emulator/instructions/lanewise.h"

namespace cudaemu::emulator {
namespace {

template <class T>
uint64_t largest(const Warp& warp, Slot slot) {
  T most = 0;
  for (const unsigned lane : LanesOf{warp.active}) most = std::max(most, warp.lanes<T>(slot)[lane]);
  return std::min<uint64_t>(most, UINT32_MAX);
}

/// `flags` is the alignment.
template <class T>
const Op* allocate(const Op& op, Warp& warp) {
  const uint64_t begin = roundUp(warp.frame().end, op.flags);
  if (!warp.growFrame(op, begin + largest<T>(warp, op.slots[1]))) return suspended();
  writeToAll(warp, op.slots[0], static_cast<T>(begin));
  return op.next();
}

template <class T>
const Op* save(const Op& op, Warp& warp) {
  writeToAll<T>(warp, op.slots[0], warp.frame().end);
  return op.next();
}

template <class T>
const Op* restore(const Op& op, Warp& warp) {
  Frame& frame = warp.frame();
  const uint64_t end = largest<T>(warp, op.slots[0]);
  if (end < frame.base + frame.routine->routine->frameBytes)
    return warp.fail(op, FaultKind::IllegalInstruction, "its operand comes from no stacksave of this function");
  if (warp.active == frame.lanes && end < frame.end) {
    frame.stackBytes -= frame.end - static_cast<uint32_t>(end);
    frame.end = static_cast<uint32_t>(end);
  }
  return op.next();
}

}  // namespace

void decodeStack(Decoder& d) {
  withLane(d.type(), [&]<class T>() {
    if (d.opcode() == ptx::Opcode::Stacksave) {
      d.emit(save<T>, {destinationAs<T>(d)});
    } else if (d.opcode() == ptx::Opcode::Stackrestore) {
      d.emit(restore<T>, {sourceAs<T>(d, 0)});
    } else {
      const uint64_t alignment = std::clamp<uint64_t>(d.operandCount() > 2 ? d.integer(2) : 0, 8, 1 << 23);
      d.emit(allocate<T>, {destinationAs<T>(d), sourceAs<T>(d, 1)}).flags = alignment;
    }
  });
}

}  // namespace cudaemu::emulator
