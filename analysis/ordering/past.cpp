#include "analysis/ordering/past.h"

#include <algorithm>
#include <utility>

namespace cudaemu::analysis {

constinit const Clock Past::kNothing;

void Past::join(Layer layer, const Clock& clock) {
  Clock joined = (*this)[layer];
  joined.join(clock);
  if (joined == (*this)[layer]) return;
  auto layers = layers_ ? std::make_shared<Layers>(*layers_) : std::make_shared<Layers>();
  (*layers)[layer] = std::move(joined);
  layers_ = std::move(layers);
}

void Past::joinLayers(const std::shared_ptr<const Layers>& others) {
  if (!layers_) return void(layers_ = others);
  Layers joined = *layers_;
  for (unsigned layer = 0; layer < kLayers; ++layer) joined[layer].join((*others)[layer]);
  if (joined == *others) {
    layers_ = others;
  } else if (joined != *layers_) {
    layers_ = std::make_shared<const Layers>(std::move(joined));
  }
}

Past Past::weakenedTo(Layer layer) const {
  if (isEmpty()) return {};
  Layers layers = layers_ ? *layers_ : Layers{};
  layers[layer].join(all_);
  if (layer != kSharedOnly) layers[kIssued].join(std::exchange(layers[kSharedOnly], {}));
  if (layer != kExceptStores) layers[kIssued].join(std::exchange(layers[kExceptStores], {}));
  if (layer == kIssued) std::fill(&layers[kAsyncGlobal], &layers[kOutside], Clock());
  Past weaker;
  weaker.layers_ = std::make_shared<const Layers>(std::move(layers));
  return weaker;
}

Mask Past::partlyOrdered(const Stamp& access) const {
  const bool isBulkRead = access.isBulkRead();
  const auto in = [&](const Clock& clock) {
    return clock.lanesAt(access.block, access.actor, access.time) |
           (isBulkRead ? clock.lanesAt(access.block, {access.actor.warp, kBulkReads}, access.time) : 0);
  };
  Mask lanes = isBulkRead ? in(all_) : 0;
  if (access.isLoad || access.actor.queue != kThreads) lanes |= in((*this)[kExceptStores]);
  return access.isShared ? lanes | in((*this)[kSharedOnly]) : lanes;
}

Mask Past::lanesIssued(const Stamp& access) const {
  Mask lanes = all_.lanesAt(access.block, access.actor, access.time);
  for (const Layer layer : {kExceptStores, kSharedOnly, kIssued})
    lanes |= (*this)[layer].lanesAt(access.block, access.actor, access.time);
  return lanes;
}

bool Past::knowsOf(uint32_t block) const {
  return all_.has(block) || std::ranges::any_of(std::array{kExceptStores, kSharedOnly, kIssued},
                                                [&](Layer layer) { return (*this)[layer].has(block); });
}

}  // namespace cudaemu::analysis
