#include "analysis/ordering/release_chains.h"

#include <algorithm>
#include <utility>

namespace cudaemu::analysis {

uint32_t Signals::numberBlocks(uint64_t count) {
  const std::scoped_lock lock(chains.mutex);
  if (count > UINT32_MAX - nextBlock_) nextBlock_ = kFirstBlock;
  return std::exchange(nextBlock_, nextBlock_ + static_cast<uint32_t>(count));
}

Signals::Offer Signals::offerAt(uint64_t address, ScopeLevel scope, int device) {
  const std::scoped_lock lock(chains.mutex);
  const auto chain = chains.byAddress.find(address);
  if (chain == chains.byAddress.end()) return {};
  const auto past = chain->second.offers.find({scope, scope == kDeviceScope ? static_cast<uint32_t>(device) : 0});
  if (past == chain->second.offers.end()) return {};
  Offer offer{past->second.all(), {}};
  offer.released.join(past->second[Past::kOutside]);
  for (const auto& [link, start] : chain->second.releasers) {
    offer.released.join(start);
    offer.releasers.push_back(link);
  }
  return offer;
}

void Signals::releaseFromStream(uint64_t address, int device, const OrderedOperation& write) {
  Clock before;
  write.addTo(before);
  const Past past(before);
  const std::scoped_lock lock(chains.mutex);
  chains.byAddress[address] = {
      .offers = {{{kDeviceScope, static_cast<uint32_t>(device)}, past}, {{kSystemScope, 0}, past}},
      .lastScope = kSystemScope,
      .lastDevice = device,
      .releasers = {{write.link, {}}}};
}

void Signals::setHostPast(const Clock& past) {
  const std::scoped_lock lock(chains.mutex);
  fromHost = past;
}

Clock Signals::offeredToHost() {
  const std::scoped_lock lock(chains.mutex);
  return toHost;
}

void Signals::forget(const Clock& past) {
  const std::scoped_lock lock(chains.mutex);
  std::erase_if(chains.byAddress, [&](const auto& entry) {
    return std::ranges::all_of(entry.second.releasers,
                               [&](const ReleaseChain::Releaser& releaser) { return releaser.link.isIn(past); });
  });
  if (chains.byAddress.empty()) toHost = {};
}

}  // namespace cudaemu::analysis
