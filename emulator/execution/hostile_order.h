#pragma once

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "emulator/execution/dice.h"

// The orders that expose most. They serve for the clusters of a launch and for the warps of a block alike.

namespace cudaemu::emulator {

/// Numbers `order` from `first`, for a kernel's launch `ordinal`. Bugs assume that one end of the range comes first, or
/// last. So the first launch descends, the second ascends, and both end with the neighbour of their first.
template <class T>
void arrangeHostile(std::span<T> order, T first, uint64_t ordinal) {
  std::iota(order.begin(), order.end(), first);
  if (ordinal % 2 == 0) std::ranges::reverse(order);
  if (order.size() < 3) return;
  if (ordinal < 2) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  } else {
    std::ranges::rotate(order, order.begin() + static_cast<ptrdiff_t>(Dice(0, ordinal).below(order.size())));
  }
}

/// `work` says how much some of them did before they first synchronised. If one did more than another, the others may
/// count on that being done, so it goes after them. The highest still does not go last.
template <class T>
void delayBusiest(std::span<T> order, const std::map<T, uint64_t>& work) {
  if (work.empty()) return;
  const uint64_t least = std::ranges::min(std::views::values(work));
  if (least == std::ranges::max(std::views::values(work))) return;
  std::ranges::stable_sort(order, {}, [&](T each) { return work.contains(each) ? work.at(each) : least; });
  if (order.size() >= 3 && order.back() == std::ranges::max(order)) std::swap(order.back(), order[order.size() - 2]);
}

}  // namespace cudaemu::emulator
