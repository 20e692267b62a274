#include "analysis/checks/races/lifetimes.h"

#include <fmt/core.h>

#include "analysis/source/memory.h"

namespace cudaemu::analysis {

void Lifetimes::start() {
  owners_.clear();
  initialisations_.clear();
}

void Lifetimes::reach(const Causality& causality, const Use& use) {
  const uint32_t block = causality.ownerOf(use.address);
  if (causality.lanesThatKnowOf(block, use.stamp.actor.warp, use.lanes) != use.lanes) return report(use, block, false);
  Owner& owner = owners_[block];
  if (owner.hasExited) return report(use, block, true);
  owner.uses.insert_or_assign({use.stamp.block, use.stamp.actor, use.lanes, use.isStrongWrite}, use);
}

void Lifetimes::poll(uint32_t block) { owners_[block].polls = true; }

void Lifetimes::end(const Causality& causality) {
  const uint32_t block = causality.now(0).block;
  Owner& owner = owners_[block];
  owner.hasExited = true;
  const Past known = owner.uses.empty() ? Past() : causality.knownToAny();
  for (const auto& [actor, use] : owner.uses) {
    if ((use.lanes & ~known.lanesIssued(causality.numbered(use.stamp))) != 0 && !(use.isStrongWrite && owner.polls))
      report(use, block, true);
  }
}

void Lifetimes::initialiseMbarrier(const Causality& causality, const Use& use) {
  initialisations_.insert_or_assign(causality.inCluster(use.address), use);
}

void Lifetimes::useMbarrier(const Causality& causality, const Use& use) {
  const auto found = initialisations_.find(causality.inCluster(use.address));
  if (found == initialisations_.end()) return;  // The engine has reported it.
  const Use& init = found->second;
  const bool isOwnWarp = init.stamp.block == use.stamp.block && init.stamp.actor == use.stamp.actor;
  const Mask others = isOwnWarp ? use.lanes & ~init.lanes : use.lanes;
  if (others == 0 || (causality.issuedBefore(init.stamp, use.stamp.actor.warp, others) & init.lanes) != 0) return;
  findings_.add({init.point.site->id, 0, 2}, 1, [&] {
    DevicePoint user = use.point;
    user.thread = use.stamp.actor.warp * emulator::kWarpSize + emulator::firstLane(others);
    Finding finding = launchFinding("invalid-sync", "use of an mbarrier that may not be initialised", launch_,
                                    {deviceSite("instruction", "uses it", launch_, user),
                                     deviceSite("instruction", "had initialised it", launch_, init.point)});
    finding.notes = {"No barrier lies between them, so on a GPU the use may come first."};
    finding.hint = init.stamp.block == use.stamp.block ? "put __syncthreads() after the initialisation"
                                                       : "put cluster.sync() after the initialisation";
    return finding;
  });
}

void Lifetimes::report(const Use& use, uint32_t block, bool mayHaveExited) {
  findings_.add({use.point.site->id, 0, mayHaveExited ? 1U : 0U}, 1, [&] {
    const char* state = mayHaveExited ? "may have exited" : "may not have started";
    Finding finding = launchFinding("invalid-address", fmt::format("access to a block that {}", state), launch_,
                                    {deviceSite("instruction", "accesses", launch_, use.point)});
    finding.notes = {fmt::format(
        "It reaches {} in the shared memory of the cluster's block of rank {}. {}",
        describeShared(launch_, emulator::kSharedWindow + use.address % emulator::kSharedLimit, 4),
        block % launch_.config().cluster.volume(),
        mayHaveExited ? "Nothing keeps that block alive until then." : "Nothing shows that it has started by then.")};
    finding.hint = mayHaveExited ? "put cluster.sync() before the kernel's end; for an asynchronous access, the block "
                                   "that receives it must wait on its mbarrier"
                                 : "put cluster.sync() before the first access to another block";
    return finding;
  });
}

}  // namespace cudaemu::analysis
