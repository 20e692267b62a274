#include "emulator/execution/operands.h"

#include "emulator/execution/block.h"

namespace cudaemu::emulator {

void announce(Warp& warp, const Site& site, Synchronisation::Kind kind, Mask lanes, unsigned barrier,
              uint64_t address) {
  if (site.synchronisation == 0) return;
  Synchronisation event = warp.eventAt(site, kind, lanes);
  event.barrier = barrier;
  event.address = address;
  warp.block.announce(event, site.synchronisation);
}

Combination takeCombination(Decoder& d, ptx::Type type) {
  using Operator = Combination::Operator;
  const auto how =
      static_cast<Operator>(d.requireOneOf({"add", "and", "or", "xor", "exch", "cas", "inc", "dec", "min", "max"}));
  const bool isQuad = type == ptx::Type::B128 && (how == Operator::Exch || how == Operator::Cas);
  if (!isQuad && !Combination::exists(how, type)) Decoder::unsupported("its type is not modelled");
  if (ptx::isFloat(type) && type != ptx::Type::F32) d.take("noftz");
  return {how, type};
}

void emitConvergence(Decoder& d) {
  d.take("sync");
  d.take("aligned");
  d.emit([](const Op& op, Warp& warp) {
    if (warp.active == warp.alive()) return op.next();
    PerLane<Mask> everyone;
    everyone.fill(kAllLanes);
    return warp.rendezvous(op, Warp::kConverge, everyone.data());
  });
}

}  // namespace cudaemu::emulator
