// The instructions of `tcgen05` that only order the others.

#include "emulator/instructions/tcgen05/tcgen05.h"

#include "emulator/execution/cluster.h"
#include "emulator/execution/operands.h"
#include "emulator/instructions/async/async.h"

namespace cudaemu::emulator {
namespace {

struct TensorCommit {
  AddressOperand mbarrier;
  std::optional<Slot> multicast;

  bool run(const Op& op, Warp& warp) const {
    for (const unsigned lane : LanesOf{warp.active}) {
      const uint64_t address = addressIn(warp, mbarrier, lane);
      const Mask ranks = multicast ? wordIn(warp, *multicast, lane) & 0xffff : 0;
      if (ranks >> warp.block.cluster.blocks().size() != 0) {
        return warp.report(
            {FaultKind::IllegalInstruction, op.site, laneBit(lane), "its mask names a block that the cluster lacks"});
      }
      if (!multicast && !arriveAsynchronously(warp, *op.site, lane, address)) return false;
      for (const unsigned rank : LanesOf{ranks}) {
        const uint64_t own = kSharedWindow + sharedAddressIn(rank, static_cast<uint32_t>(address));
        if (!arriveAsynchronously(warp, *op.site, lane, own)) return false;
      }
    }
    return true;
  }
};

void decodeTensorCommit(Decoder& d) {
  takesPair(d);
  d.take("mbarrier::arrive::one");
  d.type();
  TensorCommit commit{d.address(d.operand(0), d.takeSpace()), std::nullopt};
  if (d.take("multicast::cluster")) commit.multicast = d.source(d.operand(1), ptx::Type::U16);
  emitDetailed(d, commit);
}

const Op* tellTools(const Op& op, Warp& warp) {
  announce(warp, *op.site, Synchronisation::Kind::TensorMemory, warp.active);
  return op.next();
}

}  // namespace

void decodeTcgen05(Decoder& d, AddDots addDots) {
  using enum ptx::Opcode;
  if (d.site().semantics().isAligned) emitConvergence(d);
  switch (d.opcode()) {
    case Tcgen05Alloc:
    case Tcgen05Dealloc:
    case Tcgen05Relinquish: return decodeTensorAllocation(d);
    case Tcgen05Ld:
    case Tcgen05St: return decodeTensorMove(d);
    case Tcgen05Cp: return decodeTensorFill(d);
    case Tcgen05Mma: return decodeTensorProduct(d, addDots);
    case Tcgen05Commit: return decodeTensorCommit(d);
    case Tcgen05Shift: Decoder::unsupported("nothing but the manual's figures says what it does");
    default: d.emit(tellTools);
  }
}

}  // namespace cudaemu::emulator
