// The order that release and acquire patterns give (PTX ISA 8.8), within a launch and between launches.

#include "analysis/ordering/causality.h"
#include "emulator/tool/host.h"

namespace cudaemu::analysis {

void Causality::open(std::vector<PatternStart>& openings, const PatternStart& opening) {
  const auto same = std::ranges::find_if(openings, [&](const PatternStart& other) {
    return other.lanes == opening.lanes && other.scope == opening.scope;
  });
  same == openings.end() ? openings.push_back(opening) : same->past.join(opening.past);
}

ReleaseChain::Audience Causality::audienceOf(unsigned scope) const {
  const uint32_t own = launch_.firstBlock + block_;
  return {scope, std::array{own, own - block_ % clusterSize_, static_cast<uint32_t>(launch_.device), 0U}[scope]};
}

/// Whether a strong read is morally strong with the chain's last write.
bool Causality::observes(const emulator::Site& site, const ReleaseChain& chain) const {
  const uint32_t writer = chain.lastBlock - launch_.firstBlock;
  const ScopeLevel ofLaunches = chain.lastDevice == launch_.device ? kDeviceScope : kSystemScope;
  return std::min(scopeOf(site), chain.lastScope) >= (writer < blocks_ ? scopeBetween(writer, block_) : ofLaunches);
}

/// Nothing unless the chain has offers of launches that this one does not follow already.
std::optional<Clock> Causality::startsOfOthers(const ReleaseChain& chain) const {
  std::optional<Clock> starts;
  for (const auto& [link, start] : chain.releasers) {
    if (link == launch_.link || link.isIn(launch_.start.all())) continue;
    (starts ? *starts : starts.emplace()).join(start);
  }
  return starts;
}

/// The read need only reach the last write. The operation that ends its acquire pattern must reach the releaser.
void Causality::readChain(const ReleaseChains& chains, uint64_t address, const emulator::Access& access, Mask lanes) {
  const emulator::Site& site = *access.site;
  if (const auto reads = relaxedReads_.find({access.warp, address}); reads != relaxedReads_.end()) {
    for (const PatternStart& read : reads->second) {
      if (acquiresIn(site, read.scope)) learn(access.warp, read.lanes & lanes, read.past);
    }
  }
  const auto chain = chains.byAddress.find(address);
  if (chain == chains.byAddress.end() || !observes(site, chain->second)) return;
  const std::optional<Clock> others = startsOfOthers(chain->second);
  hasReadOthers_ |= others.has_value();
  for (unsigned scope = narrowestScope_; scope < kScopes; ++scope) {
    const auto offer = chain->second.offers.find(audienceOf(scope));
    if (offer == chain->second.offers.end()) continue;
    Past past = offer->second;
    if (others && scope >= kDeviceScope) {
      past.join(past[Past::kOutside]);  // It may bring back this launch's own accesses.
      past.join(Past::kOutside, past.all());
      past.join(Past::kOutside, *others);
    }
    observe(site, access.warp, lanes, scope, past);
    if (facts_.hasAcquireOperations && !acquiresIn(site, scope))
      open(relaxedReads_[{access.warp, address}], {lanes, scope, past});
  }
}

/// A pattern's scope is that of its first operation, whatever the scope of its write.
void Causality::writeChain(ReleaseChains& chains, uint64_t address, const emulator::Access& access, Mask lane) {
  const emulator::Site& site = *access.site;
  const bool isSignal = launch_.isOpen() && &chains == &launch_.signals->chains;
  auto chain = chains.byAddress.find(address);
  if (chain != chains.byAddress.end()) {
    // Only an atomic that observes the last write passes on what that offered. What an earlier launch offered is part
    // of this one's start, and would pile up from launch to launch.
    std::vector<ReleaseChain::Releaser>& releasers = chain->second.releasers;
    std::erase_if(releasers, [&](const auto& other) { return other.link.isIn(launch_.start.all()); });
    if (access.kind == emulator::AccessKind::Store || !observes(site, chain->second) || (isSignal && releasers.empty()))
      chain->second = {};
  }
  bool hasOffered = false;
  for (unsigned scope = narrowestScope_; scope < (isSignal ? kScopes : kSystemScope); ++scope) {
    Past past = released(site, access.warp, lane, scope);
    if (releasesIn(site, scope)) {
      open(releases_[{access.warp, address}], {lane, scope, past});
    } else if (const auto earlier = releases_.find({access.warp, address}); earlier != releases_.end()) {
      for (const PatternStart& release : earlier->second) {
        if (release.lanes == lane && release.scope == scope) past.join(release.past);
      }
    }
    if (past.isEmpty()) continue;
    // A write that a read observed precedes what follows the read. Within a launch the cells know that.
    if (isSignal && scope >= kDeviceScope) past.join(clockOf(0, {{actorOf(access.warp, kSignals), ++now_, lane}}));
    if (chain == chains.byAddress.end()) chain = chains.byAddress.try_emplace(address).first;
    chain->second.offers[audienceOf(scope)].join(past);
    hasOffered = true;
  }
  if (chain == chains.byAddress.end()) return;
  chain->second.lastBlock = launch_.firstBlock + block_;
  chain->second.lastScope = scopeOf(site);
  chain->second.lastDevice = launch_.device;
  if (!isSignal || !hasOffered) return;
  ++launch_.signals->epoch;
  if (std::ranges::count(chain->second.releasers, launch_.link, &ReleaseChain::Releaser::link) == 0)
    chain->second.releasers.push_back({launch_.link, launch_.start.all()});
}

/// The host's side of a flag may go unseen. So it is taken to have written what a poll finds, and to read all that is
/// released to it.
void Causality::meetHost(const emulator::Access& access, uint64_t address, Mask lanes) {
  Signals& signals = *launch_.signals;
  if (access.kind == emulator::AccessKind::Load || access.kind == emulator::AccessKind::Atomic) {
    Past past;
    past.join(Past::kOutside, signals.fromHost);
    observe(*access.site, access.warp, lanes, kDeviceScope, past);
    hasReadOthers_ = true;
  }
  const auto chain = signals.chains.byAddress.find(address);
  if (access.kind == emulator::AccessKind::Load || chain == signals.chains.byAddress.end()) return;
  const auto offer = chain->second.offers.find(audienceOf(kSystemScope));
  if (offer == chain->second.offers.end()) return;
  for (const Clock& clock : {offer->second.all(), offer->second[Past::kOutside], launch_.start.all()})
    signals.toHost.join(clock);
}

Mask Causality::lanesThatMayRelease(const emulator::Access& access, uint64_t address) const {
  if (releasesIn(*access.site, kBlockScope) || releases_.contains({access.warp, address})) return emulator::kAllLanes;
  Mask lanes = 0;
  for (const Group& group : warps_[access.warp].groups) lanes |= group.fences[kBlockScope] == Fence{} ? 0 : group.lanes;
  return lanes;
}

/// Each scalar of a vector or a packed value is a location of its own (PTX ISA 8.2.4, 8.2.5).
void Causality::accessChains(const emulator::Access& access) {
  using emulator::AccessKind;
  const bool isShared = access.place == emulator::Place::Shared;
  const bool isSignal = !isShared && launch_.exposes(*access.allocation);
  if (!isSignal && !facts_.releases) return;
  const ptx::Type type = access.site->mnemonic().types[0];
  const unsigned scalarSize = ptx::bytesOf(type) / (ptx::isPacked(type) ? 2 : 1);
  ReleaseChains& global = isSignal ? launch_.signals->chains : launch_.ownChains;
  ReleaseChains& chains = isShared ? cluster_->chains : global;
  if (isSignal) heldSignals_ = std::unique_lock(launch_.signals->accessMutex);
  const std::scoped_lock lock(chains.mutex);
  // Writes take effect lane by lane. But one that releases nothing changes a chain no further than the last such did,
  // so the lanes that spin on a lock can go together, after the first.
  std::optional<uint64_t> lastQuiet;
  for (Mask rest = access.lanes; rest != 0;) {
    const unsigned lane = emulator::firstLane(rest);
    const uint64_t first = isShared ? inCluster(access.address(lane)) : access.address(lane);
    const Mask twins = rest & emulator::lanesAt(access.offsets, access.offsets[lane], 0);
    const bool areQuiet =
        access.size == scalarSize && !std::has_single_bit(twins) && (twins & lanesThatMayRelease(access, first)) == 0;
    const Mask lanes =
        access.kind == AccessKind::Load || (areQuiet && lastQuiet == first) ? twins : emulator::laneBit(lane);
    lastQuiet = areQuiet ? std::optional(first) : std::nullopt;
    for (uint64_t address = first; address < first + access.size; address += scalarSize) {
      if (access.kind == AccessKind::Load || access.kind == AccessKind::Atomic)
        readChain(chains, address, access, lanes);
      if (access.kind != AccessKind::Load) writeChain(chains, address, access, lanes);
      if (isSignal && isHostVisible(access.allocation->kind)) meetHost(access, address, lanes);
    }
    rest &= ~lanes;
  }
}

}  // namespace cudaemu::analysis
