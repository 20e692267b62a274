#include "emulator/host/page_guard.h"

#include <pthread.h>
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <map>
#include <mutex>

#include "emulator/host/linux_numbers.h"

namespace cudaemu::emulator {
namespace {

/// Linux allows a process 65,530 mappings, and each run is one.
constexpr size_t kMostRuns = 20'000;
constexpr auto kExempt = static_cast<Guard>(3);

struct RangeSlot {
  HostRange load() const {
    const uint64_t first = begin;
    return first == 0 ? HostRange{} : HostRange{first, end};
  }
  bool take(HostRange range) {
    if (uint64_t none = 0; !begin.compare_exchange_strong(none, range.begin)) return false;
    end = range.end;
    return true;
  }
  void clear() {
    end = 0;
    begin = 0;
  }

  std::atomic<uint64_t> begin = 0;
  std::atomic<uint64_t> end = 0;
};

constinit HostRange guardedWindow;
constinit std::array<RangeSlot, kMostBorrowed> borrowedRanges{};
constinit std::array<std::atomic<Guard>, kMostBorrowed> borrowedGuards{};
constinit std::atomic<unsigned> borrowedEnd = 0;
constinit std::array<RangeSlot, 128> keptOpen{};
constinit std::atomic<unsigned> keptOpenWithoutSlot = 0;
constinit std::atomic<uint64_t> openings = 0;

/// A signal handler may make a system call while its thread holds it.
constinit std::recursive_mutex* guardMutex = nullptr;
/// Each key starts a run of pages, which the next ends.
constinit std::map<uint64_t, Guard>* guardRuns = nullptr;

bool setRights(HostRange pages, Guard guard) {
  const int rights = guard == Guard::Everything ? PROT_NONE
                     : guard == Guard::Writes   ? PROT_READ
                                                : PROT_READ | PROT_WRITE;
  if (guard != Guard::Everything) ++openings;
  const bool isDone = pages.isEmpty() || mprotect(pages.start(), pages.size(), rights) == 0;
  if (guard != Guard::Everything) ++openings;
  return isDone;
}

/// False if some of the pages are kept open.
bool enforce(HostRange pages, Guard guard) {
  if (guard == Guard::Nothing || guard == kExempt) return setRights(pages, Guard::Nothing);
  bool isWhole = true;
  while (!pages.isEmpty()) {
    HostRange open = keptOpenWithoutSlot != 0 ? pages : HostRange{pages.end, pages.end};
    for (const RangeSlot& slot : keptOpen) {
      const HostRange part = slot.load().pagesAround().within(pages);
      if (!part.isEmpty() && part.begin < open.begin) open = part;
    }
    isWhole &= setRights({pages.begin, open.begin}, guard) && open.isEmpty();
    setRights(open, Guard::Nothing);
    pages.begin = open.end;
  }
  return isWhole;
}

template <class Visit>
void forEachRun(HostRange range, Visit visit) {
  for (auto run = std::prev(guardRuns->upper_bound(range.begin)); run->first < range.end; ++run)
    visit(HostRange{run->first, std::next(run)->first}.within(range), run->second);
}

template <class Change>
bool changeGuard(HostRange pages, Change change) {
  if (pages.isEmpty() || guardRuns == nullptr) return true;
  const std::scoped_lock lock(*guardMutex);
  bool differs = false;
  forEachRun(pages, [&](HostRange /*run*/, Guard guard) { differs |= change(guard) != guard; });
  if (!differs) return true;
  for (const uint64_t edge : {pages.begin, pages.end})
    guardRuns->emplace(edge, std::prev(guardRuns->upper_bound(edge))->second);
  bool isWhole = true;
  forEachRun(pages, [&](HostRange run, Guard& guard) {
    if (change(guard) != guard) isWhole &= enforce(run, guard = change(guard));
  });
  for (auto run = guardRuns->lower_bound(std::max<uint64_t>(pages.begin, 1));
       run->first <= pages.end && run->first != HostRange::kAll;)
    run = std::prev(run)->second == run->second ? guardRuns->erase(run) : std::next(run);
  return isWhole;
}

void enforceAgain(HostRange range) {
  if (!mayBeGuarded(range)) return;
  const int error = errno;
  const std::scoped_lock lock(*guardMutex);
  forEachRun(range.pagesAround(), [](HostRange run, Guard guard) {
    if (guard != Guard::Nothing) enforce(run, guard);
  });
  errno = error;
}

void dropGuardsInChild() {
  guardMutex = new std::recursive_mutex;
  forgetGuard(HostRange::everything());
  guardedWindow = {};
  borrowedEnd = 0;
}

}  // namespace

bool tightenGuard(HostRange pages, Guard guard) {
  const std::scoped_lock lock(*guardMutex);
  bool hasExempt = false;
  const auto tighten = [&](Guard old) {
    hasExempt |= old == kExempt;
    return std::max(old, guard);
  };
  return guardRuns->size() < kMostRuns && changeGuard(pages, tighten) && !hasExempt;
}

void loosenGuard(HostRange pages, Guard guard) {
  changeGuard(pages, [&](Guard old) { return old == kExempt ? old : std::min(old, guard); });
}

void exemptFromGuard(HostRange page) {
  changeGuard(page, [](Guard /*old*/) { return kExempt; });
}

void forgetGuard(HostRange pages) {
  changeGuard(pages, [](Guard /*old*/) { return Guard::Nothing; });
}

Guard guardOn(HostRange range) {
  Guard strictest = Guard::Nothing;
  if (!mayBeGuarded(range)) return strictest;
  const std::scoped_lock lock(*guardMutex);
  forEachRun(range, [&](HostRange /*run*/, Guard guard) {
    if (guard != kExempt) strictest = std::max(strictest, guard);
  });
  return strictest;
}

uint64_t guardOpenings() { return openings; }

void noteGuardOpening() { ++openings; }

void setGuardedWindow(HostRange window) {
  guardMutex = new std::recursive_mutex;
  guardRuns = new std::map<uint64_t, Guard>{{0, Guard::Nothing}, {HostRange::kAll, Guard::Nothing}};
  pthread_atfork([] { guardMutex->lock(); }, [] { guardMutex->unlock(); }, dropGuardsInChild);
  guardedWindow = window;
}

bool borrow(HostRange range, Guard guard) {
  const std::scoped_lock lock(*guardMutex);
  for (unsigned slot = 0; slot < borrowedEnd; ++slot) {
    if (borrowedRanges[slot].load() != range) continue;
    borrowedGuards[slot] = std::max(borrowedGuards[slot].load(), guard);
    return true;
  }
  // Opening a page makes it writable, so it must have been.
  for (const uint64_t address : {range.begin, range.end - 1}) {
    const OpenPages open({address, address + 1});
    if (madvise(HostRange::pageAt(address).start(), kPageSize, MADV_POPULATE_WRITE) != 0) return false;
  }
  for (unsigned slot = 0; slot < kMostBorrowed; ++slot) {
    if (!borrowedRanges[slot].take(range)) continue;
    borrowedGuards[slot] = guard;
    borrowedEnd = std::max(borrowedEnd.load(), slot + 1);
    return true;
  }
  return false;
}

void giveBack(HostRange range) {
  const std::scoped_lock lock(*guardMutex);
  for (unsigned slot = borrowedEnd; slot-- != 0;) {
    if (borrowedRanges[slot].load() == range) {
      forgetGuard(range.pagesWithin());
      borrowedRanges[slot].clear();
    }
    if (slot + 1 == borrowedEnd && borrowedRanges[slot].begin == 0) borrowedEnd = slot;
  }
}

bool isBorrowed(HostRange range) {
  return std::any_of(borrowedRanges.begin(), borrowedRanges.begin() + borrowedEnd,
                     [&](const RangeSlot& slot) { return slot.load().meets(range); });
}

bool mayBeGuarded(HostRange range) { return guardedWindow.meets(range) || isBorrowed(range); }

unsigned borrowedSlots() { return borrowedEnd; }

Borrowed borrowedAt(unsigned slot) { return {borrowedRanges[slot].load(), borrowedGuards[slot]}; }

// It takes its slot before it looks for a guard, and `enforce` looks at the slots last. So one sees the other.
OpenPages::OpenPages(HostRange range) : range_(range.begin == 0 ? HostRange{} : range) {
  if (range_.isEmpty()) return;
  for (unsigned slot = 0; !slot_ && slot < keptOpen.size(); ++slot) {
    if (keptOpen[slot].take(range_)) slot_ = slot;
  }
  if (!slot_) ++keptOpenWithoutSlot;
  enforceAgain(range_);
}

OpenPages::~OpenPages() {
  if (range_.isEmpty()) return;
  slot_ ? keptOpen[*slot_].clear() : void(--keptOpenWithoutSlot);
  enforceAgain(range_);
}

}  // namespace cudaemu::emulator
