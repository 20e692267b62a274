#include "analysis/checks/host/watched_pages.h"

namespace cudaemu::analysis {
namespace {

using emulator::Guard;
using emulator::kPageSize;
using emulator::watchBudget;
using emulator::WatchBudget;

/// A program whose host never touches the memory pays only for closing and opening it, so that gets a smaller share.
constexpr int64_t kWeightOfClosing = 4;
constexpr unsigned kFreeSteps = 32;
constexpr uint64_t kWindowBytes = 4 << 20;
constexpr size_t kMostSnapshots = 4096;

Guard guardAgainst(bool deviceWrites) { return deviceWrites ? Guard::Everything : Guard::Writes; }

HostEvent unseen(HostRange range, bool writes) {
  return {{.range = range, .writes = writes}, HostEvent::Source::Unseen};
}

}  // namespace

void WatchedPages::close(const Reach& reach, bool isAffordable) {
  const Guard guard = guardAgainst(reach.writes);
  if (isAffordable) {
    const WatchBudget::Charge charge(watchBudget(), kWeightOfClosing);
    if (!reach.isBorrowed && tightenGuard(reach.range.pagesAround(), guard)) return;
    if (reach.isBorrowed && emulator::borrow(reach.whole, guard)) {
      hasLent_ |= libraryCalls_ != 0;
      if (libraryCalls_ == 0) tightenGuard(reach.range.pagesAround().within(reach.whole.pagesWithin()), guard);
    }
  }
  if (!reach.isBorrowed) history_.add(unseen(reach.range, true));
}

void WatchedPages::begin(const OrderedOperationPtr& step, std::vector<Reach> reaches, bool isNew) {
  if (reaches.empty()) return;
  const bool isAffordable = isNew || watchBudget().isAmple();
  if (isNew) freeSteps_ = kFreeSteps;
  pagesToGiveUp_ = 1;
  for (const Reach& reach : reaches) {
    Hold& hold = holds_[reach.whole];
    hold.isBorrowed = reach.isBorrowed;
    ++hold.unfinished;
    close(reach, isAffordable);
    if (reach.isBorrowed && isAffordable) emulator::noteBorrowing();
  }
  unfinished_[step] = std::move(reaches);
}

void WatchedPages::end(const OrderedOperationPtr& step, std::span<const Use> uses) {
  const auto entry = unfinished_.extract(step);
  if (!entry && uses.empty()) return;
  std::map<HostRange, std::array<HostRange, 2>> used;  // What it read, and what it wrote.
  for (const Reach& reach : entry ? std::span(entry.mapped()) : std::span<Reach>()) {
    const auto hold = holds_.find(reach.whole);
    if (hold == holds_.end()) continue;
    --hold->second.unfinished;
    if (!reach.isGuess) hold->second.users[step->link.chain] = step;
  }
  for (const Use& use : uses) {
    if (use.allocation == nullptr) continue;
    const HostRange whole = wholeOf(*use.allocation);
    HostRange& hull = used[whole][isWrite(use.patch.touch) ? 1 : 0];
    hull = hull.with(rangeOf(use.patch).within(whole));
    Hold& hold = holds_[whole];
    hold.isBorrowed = isBorrowedMemory(use.allocation);
    hold.users[step->link.chain] = step;
  }
  // What was given up for want of a kernel's bytes can now be watched exactly.
  for (const auto& [whole, hulls] : used) {
    for (const bool writes : {false, true}) {
      const HostRange hull = hulls[writes ? 1 : 0];
      if (step->kind != emulator::Operation::Kind::Copy && !hull.isEmpty())
        close({whole, hull, writes, holds_[whole].isBorrowed}, freeSteps_ != 0 || !watchBudget().isSpent());
    }
  }
  closeBorrowedAgain();
}

void WatchedPages::closeBorrowedAgain() {
  if (libraryCalls_ != 0 || !std::exchange(hasLent_, false)) return;
  for (unsigned slot = 0; slot < emulator::borrowedSlots(); ++slot) {
    const auto [range, guard] = emulator::borrowedAt(slot);
    if (freeSteps_ != 0 || watchBudget().isAmple()) tightenGuard(range.pagesWithin(), guard);
  }
}

void WatchedPages::lend(uint64_t address) {
  hasLent_ = true;
  for (const auto& [whole, hold] : holds_) {
    if (whole.holds(address)) loosenGuard(whole.pagesWithin(), Guard::Nothing);
  }
}

void WatchedPages::setLibraryCalls(int change) {
  libraryCalls_ += change;
  for (unsigned slot = 0; change > 0 && slot < emulator::borrowedSlots(); ++slot)
    lend(emulator::borrowedAt(slot).range.begin);
  closeBorrowedAgain();
}

void WatchedPages::beforeSignal(const OrderedOperationPtr& step) {
  constexpr unsigned kFewSignals = 16;
  ++signalsUnderWay_;
  unsigned& count = signalsOf_[step->kernel];
  const bool isNew = count < kFewSignals;
  if (isNew) ++count;
  const auto entry = unfinished_.find(step);
  if (entry == unfinished_.end() || !(isNew || watchBudget().isAmple())) return;
  if (isNew) freeSteps_ = kFreeSteps;
  for (const Reach& reach : entry->second) {
    if (!reach.isBorrowed) close(reach, true);
  }
}

void WatchedPages::release() {
  if (holds_.empty()) return;
  for (auto entry = holds_.begin(); entry != holds_.end();) {
    auto& [whole, hold] = *entry;
    std::erase_if(hold.users, [&](const auto& user) { return !history_.isInFlight(*user.second); });
    if (hold.unfinished != 0 || !hold.users.empty()) {
      ++entry;
      continue;
    }
    if (hold.isBorrowed || guardOn(whole) != Guard::Nothing) {
      const WatchBudget::Charge charge(watchBudget(), kWeightOfClosing);
      hold.isBorrowed ? giveBack(whole) : loosenGuard(whole.pagesAround(), Guard::Nothing);
    }
    hasLent_ |= hold.isBorrowed;  // Another range may share its pages.
    snapshots_.erase(snapshots_.lower_bound(whole.pagesAround().begin), snapshots_.lower_bound(whole.end));
    entry = holds_.erase(entry);
  }
  if (unfinished_.empty()) closeBorrowedAgain();
}

void WatchedPages::forget(HostRange range) {
  std::erase_if(holds_, [&](const auto& entry) {
    if (entry.first.meets(range) && entry.second.isBorrowed) giveBack(entry.first);
    return entry.first.meets(range);
  });
  for (auto& [step, reaches] : unfinished_)
    std::erase_if(reaches, [&](const Reach& each) { return each.whole.meets(range); });
  snapshots_.erase(snapshots_.lower_bound(range.pagesAround().begin), snapshots_.lower_bound(range.end));
}

WatchedPages::Needs WatchedPages::needsOf(HostRange pages) {
  Needs needs{std::vector(pages.size() / kPageSize, Guard::Nothing)};
  const auto raise = [&](HostRange range, bool writes, const Patch* patch) {
    range = range.pagesAround().within(pages);
    for (uint64_t page = range.begin; page < range.end; page += kPageSize) {
      Guard& need = needs.byPage[(page - pages.begin) / kPageSize];
      if (need < guardAgainst(writes) && (patch == nullptr || firstByteIn(*patch, HostRange::pageAt(page))))
        need = guardAgainst(writes);
    }
  };
  for (const auto& [step, reaches] : unfinished_) {
    for (const Reach& reach : reaches) {
      raise(reach.range, reach.writes, nullptr);
      needs.isGuess |= reach.isGuess && reach.range.meets(pages);
    }
  }
  history_.forEachUse(pages, [&](const Use& use) {
    if (history_.isInFlight(*use.step)) raise(rangeOf(use.patch), isWrite(use.patch.touch), &use.patch);
  });
  return needs;
}

HostRange WatchedPages::wholeAt(uint64_t address) const {
  for (auto hold = holds_.upper_bound({address, HostRange::kAll}); hold != holds_.begin();) {
    if ((--hold)->first.pagesAround().holds(address)) return hold->first.pagesAround();
  }
  return HostRange::pageAt(address);
}

void WatchedPages::openUnusedAround(HostRange page, Guard guard) {
  const uint64_t start = page.begin / kWindowBytes * kWindowBytes;
  const HostRange window = wholeAt(page.begin).within({start, start + kWindowBytes});
  const Needs needs = needsOf(window);
  const auto allows = [&](uint64_t address) {
    return window.holds(address) && needs.byPage[(address - window.begin) / kPageSize] <= guard;
  };
  while (allows(page.begin - kPageSize)) page.begin -= kPageSize;
  while (allows(page.end)) page.end += kPageSize;
  loosenGuard(page, guard);
}

void WatchedPages::afterFault(const emulator::HostAccess& access) {
  for (uint64_t at = access.range.pagesAround().begin; at < std::max(access.range.end, access.range.begin + 1);
       at += kPageSize) {
    const HostRange page = HostRange::pageAt(at);
    if (!stops(guardOn(page), access.writes)) continue;
    const Needs needs = needsOf(page);
    if (!stops(needs.byPage[0], access.writes)) {
      openUnusedAround(page, needs.byPage[0]);
    } else if (signalsUnderWay_ != 0) {
      continue;
    } else if (freeSteps_ != 0) {
      --freeSteps_;
    } else if (needs.isGuess ? !watchBudget().isAmple() : watchBudget().isSpent()) {
      giveUp(page, access);
    }
  }
}

void WatchedPages::giveUp(HostRange page, const emulator::HostAccess& access) {
  HostRange pages = page;
  if (watchBudget().isSpent()) {
    const uint64_t bytes = std::exchange(pagesToGiveUp_, std::min<uint64_t>(2 * pagesToGiveUp_, 1 << 14)) * kPageSize;
    pages = wholeAt(page.begin).within({page.end - bytes, page.begin + bytes});
  }
  history_.add(unseen(pages, access.writes));
  loosenGuard(pages, access.writes ? Guard::Nothing : Guard::Writes);
  if (!access.writes || snapshots_.size() == kMostSnapshots || mayDeviceWrite(page)) return;
  const auto* bytes = static_cast<const std::byte*>(page.start());
  if (!snapshots_.contains(page.begin))
    snapshots_[page.begin] = {access.stack, history_.tick(), {bytes, bytes + kPageSize}};
}

bool WatchedPages::mayDeviceWrite(HostRange range) const {
  return std::ranges::any_of(unfinished_, [&](const auto& entry) {
    return std::ranges::any_of(
        entry.second, [&](const Reach& reach) { return reach.writes && reach.isGuess && reach.range.meets(range); });
  });
}

void WatchedPages::compareSnapshots() {
  if (snapshots_.empty()) return;
  const WatchBudget::Charge charge(watchBudget(), 1);
  for (const auto& [page, snapshot] : std::exchange(snapshots_, {})) compareSnapshot(page, snapshot);
}

/// Work that is submitted ends all snapshots, so the device's writes to the page are those of what was in flight.
void WatchedPages::compareSnapshot(uint64_t page, const Snapshot& snapshot) {
  const HostRange range = HostRange::pageAt(page);
  std::array<uint64_t, kPageSize / 64> read{};
  std::array<uint64_t, kPageSize / 64> written{};
  for (const auto& [step, reaches] : unfinished_) {
    for (const Reach& reach : reaches) {
      const HostRange part = reach.range.within(range);
      for (uint64_t at = part.begin; at < part.end; at = at / 64 * 64 + 64)
        (reach.writes ? written : read)[(at - page) / 64] |=
            (part.end - at >= 64 ? ~uint64_t{0} : (uint64_t{1} << (part.end - at)) - 1) << at % 64;
    }
  }
  history_.forEachUse(range, [&](const Use& use) {
    for (size_t word = 0; word < read.size() && use.patch.page == page / Patch::kBytes; ++word)
      (isWrite(use.patch.touch) ? written : read)[word] |= use.patch.bitsAt((page / 64 + word) % Patch::kWords);
  });
  const emulator::OpenPages open(range);
  const auto* bytes = static_cast<const std::byte*>(range.start());
  const auto hasChanged = [&](uint64_t at) {
    return at < kPageSize && ((read[at / 64] & ~written[at / 64]) >> at % 64 & 1) != 0 &&
           bytes[at] != snapshot.bytes[at];
  };
  // Of an unfinished kernel, any of the bytes may turn out to be read. Those at the two ends are the likeliest.
  std::vector<uint64_t> changed;
  for (uint64_t at = 0; at < kPageSize; at += read[at / 64] == 0 ? 64 : 1) {
    if (!hasChanged(at)) continue;
    if (changed.size() == 2) changed.pop_back();
    changed.push_back(page + at);
  }
  for (const uint64_t address : changed) {
    history_.add({{.range = {address, address + 1}, .writes = true, .stack = snapshot.writer},
                  HostEvent::Source::Inferred,
                  snapshot.time});
  }
}

}  // namespace cudaemu::analysis
