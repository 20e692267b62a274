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
  const OpcodeFacts& facts = factsOf(mnemonic.opcode);
  if (mnemonic.has("tensormap::generic")) return Proxy::TensorMap;
  if (mnemonic.has("proxy")) return mnemonic.has("alias") ? Proxy::Alias : Proxy::Async;
  if (mnemonic.has("nc") || mnemonic.opcode == Opcode::Ldu ||
      (facts.family == Family::Texture && facts.effects == kReads))
    return Proxy::NonCoherent;
  if (mnemonic.opcode == Opcode::Tcgen05Mma || mnemonic.opcode == Opcode::Tcgen05Cp) return Proxy::Async;
  return (facts.effects & (kBulk | kWarpgroup)) != 0 ? Proxy::Async : Proxy::Generic;
}

Space fencedBy(const Mnemonic& mnemonic) {
  if (mnemonic.has("sync_restrict::shared::cta")) return Space::Shared;
  if (mnemonic.has("sync_restrict::shared::cluster")) return Space::SharedCluster;
  return mnemonic.has("proxy") ? mnemonic.space() : Space::Generic;
}

AsyncGroup groupOf(const OpcodeFacts& facts) {
  if ((facts.effects & kTensorMemory) != 0) return AsyncGroup::TensorCore;
  if ((facts.effects & kWarpgroup) != 0) return AsyncGroup::Multiplies;
  if ((facts.effects & kBulk) != 0) return AsyncGroup::BulkCopies;
  return facts.family == Family::Async ? AsyncGroup::Copies : AsyncGroup::None;
}

}  // namespace

Semantics Semantics::of(const Mnemonic& mnemonic) {
  const OpcodeFacts& facts = factsOf(mnemonic.opcode);
  // The `.release` of `tensormap.cp_fenceproxy` belongs to its proxy fence, and its copy is weak.
  const bool hasOrdering = mnemonic.ordering && mnemonic.opcode != Opcode::TensormapCpFenceproxy;
  return {.ordering = hasOrdering ? *mnemonic.ordering : defaultOrdering(mnemonic.opcode),
          .scope = mnemonic.scope.value_or(defaultScope(mnemonic)),
          .proxy = proxyOf(mnemonic),
          .fenced = fencedBy(mnemonic),
          .group = groupOf(facts),
          .isReduction = (facts.effects & kReduces) != 0,
          .isMbarrier = (facts.effects & kMbarrier) != 0,
          .isAligned = mnemonic.has("aligned") ||
                       (mnemonic.spelling.starts_with("bar.") && mnemonic.opcode != Opcode::BarWarpSync),
          .isEntryParameter = mnemonic.spelling.find(".param::entry") != std::string::npos,
          .fencesOnlyMbarrierInit = mnemonic.has("mbarrier_init"),
          .waitsOnlyForReads = mnemonic.has("read"),
          .launchesDependents = mnemonic.has("launch_dependents")};
}

}  // namespace cudaemu::ptx
