#include "analysis/ordering/launch_causality.h"

#include <algorithm>

#include "emulator/tool/launch.h"

namespace cudaemu::analysis {
namespace {

/// A clock that has an operation has all the earlier ones of its chain.
Clock predecessorsOf(const OrderedOperation& step) {
  Clock clock;
  step.addTo(clock);
  clock = clock.without(step.link.chain);
  if (step.link.index != 0) clock.join(Clock(step.link.chain, step.link.index, {}));
  return clock;
}

/// Blocks that exit have triggered. Their loads are over then, but their stores may not show yet.
Past atImplicitTrigger(Past start, Link link) {
  start.join(Past::kExceptStores, Clock(link.chain, link.index + 1, {}));
  return start;
}

Past grantedBy(const OrderedOperation& prerequisite, bool needsTrigger) {
  if (const auto& known = needsTrigger ? prerequisite.atTrigger : prerequisite.atStart) return *known;
  const Past start(predecessorsOf(prerequisite));
  return needsTrigger ? atImplicitTrigger(start, prerequisite.link) : start;
}

}  // namespace

void LaunchCausality::open(const emulator::Launch& launch, Signals& common) {
  const OrderedOperation& step = *stepOf(launch);
  signals = &common;
  firstBlock = common.numberBlocks(launch.config().grid.volume());
  device = launch.device().ordinal;
  link = step.link;
  predecessors = predecessorsOf(step);
  const std::optional<emulator::EarlyStart>& early = launch.config().earlyStart;
  const Clock& certain = early ? std::static_pointer_cast<OrderedOperation>(early->follows)->clock : predecessors;
  start = Past(certain);
  if (!early) return;
  for (const auto& [note, needsTrigger] : early->prerequisites) {
    const OrderedOperation& prerequisite = *std::static_pointer_cast<OrderedOperation>(note);
    if (prerequisite.isIn(certain)) continue;
    start.join(grantedBy(prerequisite, needsTrigger));
    prerequisites.push_back(prerequisite.link);
  }
}

bool LaunchCausality::hasWaited(const Clock& outside) const {
  return std::ranges::all_of(prerequisites, [&](Link other) { return other.isIn(outside) || other.isIn(start.all()); });
}

void LaunchCausality::close(OrderedOperation& step) const {
  step.clock.join(acquired);
  step.atStart = std::make_shared<const Past>(start);
  // Every block must trigger, so what any of them knew of other launches holds when the dependents start.
  const Clock& outside = beforeTriggers[Past::kOutside];
  Past granted = hasWaited(outside) ? Past(predecessors) : start;
  granted.join(outside);
  granted.join(beforeTriggers.all());
  granted.join(Past::kExceptStores, beforeTriggers[Past::kExceptStores]);
  step.atTrigger =
      std::make_shared<const Past>(hasTriggered ? std::move(granted) : atImplicitTrigger(std::move(granted), link));
}

}  // namespace cudaemu::analysis
