#include "analysis/checks/host/small_copies.h"

#include <cstring>

namespace cudaemu::analysis {

void SmallCopies::add(const OrderedOperationPtr& step, const Reach& reach) {
  constexpr size_t kMostTargets = 4096;
  if (!reach.writes || reach.isBorrowed || reach.range.size() > sizeof(uint64_t)) return;
  if (targets_.size() == kMostTargets) targets_.clear();
  Target& target = targets_[reach.range.begin];
  if (target.range != reach.range || !history_.isInFlight(*target.step))
    std::memcpy(&target.before, emulator::mirrorOf(reach.range.begin), reach.range.size());
  target = {reach.range, step, target.before, 0, target.isFlag};
}

void SmallCopies::forget(HostRange range) {
  settle();
  targets_.erase(targets_.lower_bound(range.begin), targets_.lower_bound(range.end));
}

SmallCopies::Target* SmallCopies::targetOf(HostRange range) {
  auto entry = targets_.upper_bound(range.begin);
  return entry != targets_.begin() && (--entry)->second.range.meets(range) ? &entry->second : nullptr;
}

bool SmallCopies::isInDoubt(const emulator::HostAccess& access) {
  const Target* target = targetOf(access.range);
  return target != nullptr && !target->isFlag && access.kind == emulator::HostAccess::Kind::Instruction &&
         !access.writes && history_.isInFlight(*target->step);
}

bool SmallCopies::holdBack(emulator::HostAccess& access, bool isAlone) {
  constexpr unsigned kMostLooks = 8;
  Target* target = targetOf(access.range);
  if (target == nullptr) return false;
  if (!isInDoubt(access)) return access.isInTightLoop |= target->isFlag, false;
  target->isFlag = std::ranges::any_of(held_, [&](const emulator::HostAccess& earlier) {
    return earlier.range == access.range && earlier.stack.returnAddresses == access.stack.returnAddresses;
  });
  // Where the old value cannot be shown, the look of the code must do.
  if (target->isFlag || (!isAlone && access.isInTightLoop)) {
    std::erase_if(held_, [&](const emulator::HostAccess& earlier) { return earlier.range.meets(target->range); });
    access.isInTightLoop = true;
    return false;
  }
  access.isInTightLoop = false;
  if (++target->looks > kMostLooks) return false;
  held_.push_back(access);
  if (isAlone) emulator::showToFaultingInstruction(target->range, target->before);
  return true;
}

void SmallCopies::settle() {
  for (const emulator::HostAccess& access : std::exchange(held_, {})) history_.add({access});
}

}  // namespace cudaemu::analysis
