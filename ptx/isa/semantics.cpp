#include "ptx/isa/semantics.h"

#include "ptx/isa/mnemonic.h"

namespace cudaemu::ptx {
namespace {

Ordering defaultOrdering(Opcode opcode) {
  switch (opcode) {
    case Opcode::Atom:
    case Opcode::Red:
    case Opcode::MbarrierExpectTx:
    case Opcode::MbarrierCompleteTx: return Ordering::Relaxed;
    case Opcode::Fence: return Ordering::AcqRel;
    case Opcode::Membar: return Ordering::Sc;
    case Opcode::BarrierClusterArrive:
    case Opcode::MbarrierArrive:
    case Opcode::MbarrierArriveDrop: return Ordering::Release;
    case Opcode::BarrierClusterWait:
    case Opcode::MbarrierTestWait:
    case Opcode::MbarrierTryWait: return Ordering::Acquire;
    default: return Ordering::Weak;
  }
}

Scope defaultScope(const Mnemonic& mnemonic) {
  if ((factsOf(mnemonic.opcode).effects & kMbarrier) != 0) return Scope::Cta;
  if (mnemonic.opcode == Opcode::BarrierClusterArrive || mnemonic.opcode == Opcode::BarrierClusterWait)
    return Scope::Cluster;
  return mnemonic.ordering == Ordering::Volatile ? Scope::Sys : Scope::Gpu;
}

Proxy proxyOf(const Mnemonic& mnemonic) {
  if (mnemonic.has("proxy"))
    return mnemonic.has("async") || mnemonic.has("async::generic") ? Proxy::Async : Proxy::Other;
  if (mnemonic.has("mbarrier_init")) return Proxy::Other;  // It orders only those, and no ordinary access.
  return (factsOf(mnemonic.opcode).effects & (kBulk | kWarpgroup)) != 0 ? Proxy::Async : Proxy::Generic;
}

AsyncGroup groupOf(const OpcodeFacts& facts) {
  if ((facts.effects & kWarpgroup) != 0) return AsyncGroup::Multiplies;
  if ((facts.effects & kBulk) != 0) return AsyncGroup::BulkCopies;
  return facts.family == Family::Async ? AsyncGroup::Copies : AsyncGroup::None;
}

}  // namespace

Semantics Semantics::of(const Mnemonic& mnemonic) {
  const OpcodeFacts& facts = factsOf(mnemonic.opcode);
  return {.ordering = mnemonic.ordering.value_or(defaultOrdering(mnemonic.opcode)),
          .scope = mnemonic.scope.value_or(defaultScope(mnemonic)),
          .proxy = proxyOf(mnemonic),
          .group = groupOf(facts),
          .isReduction = (facts.effects & kReduces) != 0,
          .isMbarrier = (facts.effects & kMbarrier) != 0,
          .isAligned = mnemonic.has("aligned") ||
                       (mnemonic.spelling.starts_with("bar.") && mnemonic.opcode != Opcode::BarWarpSync),
          .isEntryParameter = mnemonic.spelling.find(".param::entry") != std::string::npos};
}

}  // namespace cudaemu::ptx
