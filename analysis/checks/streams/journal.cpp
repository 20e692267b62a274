#include "analysis/checks/streams/journal.h"

#include <algorithm>
#include <tuple>

namespace cudaemu::analysis {

void Journal::Page::add(const emulator::Access& access, Stamp stamp, Touch touch, const Causality& causality) {
  stamp.isLoad = !isWrite(touch);
  Entry entry{0,
              {},
              nullptr,
              causality.numbered(stamp),
              access.site->id,
              launch_.signals->epoch.load(std::memory_order_relaxed),
              touch};
  const auto addLanes = [&](Mask lanes, const Clock& outside) {
    if (!outside.isEmpty() && outside != outsides_.back()) {
      outsides_.push_back(outside);
      latestHasWaited_ = launch_.hasWaited(outside);
    }
    entry.outside = outside.isEmpty() ? &outsides_.front() : &outsides_.back();
    const bool hasWaited = outside.isEmpty() ? launch_.hasWaited(outside) : latestHasWaited_;
    forEachPattern(access, lanes, [&](uint64_t line, const LanePattern& pattern) {
      entry.line = line;
      entry.pattern = pattern;
      append(entry, hasWaited);
    });
  };
  // Nothing that happens in a kernel's life orders a load through the read-only cache.
  if (access.site->semantics().proxy == ptx::Proxy::NonCoherent) return addLanes(access.lanes, {});
  causality.forEachOutside(access.warp, access.lanes, addLanes);
}

/// Of two accesses that differ only in time, the later follows no more than the earlier and precedes no more. So it
/// stands for both, and a poll does not fill the journal.
void Journal::Page::append(const Entry& entry, bool hasWaited) {
  constexpr size_t kRecent = 4;
  const size_t part = hasWaited ? 1 : 0;
  std::vector<Entry>& entries = entries_[part];
  for (Entry& other : std::span(entries).last(std::min(entries.size(), kRecent))) {
    if (other.line == entry.line && other.site == entry.site && other.touch == entry.touch &&
        other.outside == entry.outside && other.stamp.block == entry.stamp.block &&
        other.stamp.actor == entry.stamp.actor && other.pattern.lanes == entry.pattern.lanes &&
        other.pattern.isLike(entry.pattern))
      return void(other = entry);
  }
  if (entries.size() == entries.capacity()) {
    const size_t more = std::max<size_t>(entries.size(), 16);
    if (journal_.hasLost_[part].load(std::memory_order_relaxed)) return;
    if (journal_.reserved_[part].fetch_add(more) + more > kMostEntries) return void(journal_.hasLost_[part] = true);
    entries.reserve(entries.size() + more);
  }
  entries.push_back(entry);
}

Journal::Page& Journal::addPage(const LaunchCausality& launch) {
  const std::scoped_lock lock(mutex_);
  return pages_.emplace_back(*this, launch);
}

std::span<const Journal::Entry> Journal::entries(bool areEarly, Touch touch, uint64_t begin, uint64_t end) {
  const size_t part = areEarly ? 0 : 1;
  const auto keyOf = [](const Entry& entry) { return std::tuple(entry.touch, entry.line, entry.epoch); };
  if (!sorted_[part]) {
    std::vector<Entry>& all = sorted_[part].emplace();
    for (Page& page : pages_) {
      const std::vector<Entry> own = std::move(page.entries_[part]);
      all.insert(all.end(), own.begin(), own.end());
    }
    std::ranges::stable_sort(all, {}, keyOf);
  }
  return {std::ranges::lower_bound(*sorted_[part], std::tuple(touch, begin, 0U), {}, keyOf),
          std::ranges::lower_bound(*sorted_[part], std::tuple(touch, end, 0U), {}, keyOf)};
}

void Journal::discard() {
  for (size_t part = 0; part < 2; ++part) {
    hasLost_[part] = hasLost_[part] || reserved_[part] != 0;
    sorted_[part].emplace();
  }
  pages_.clear();
}

}  // namespace cudaemu::analysis
