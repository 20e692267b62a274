#include "analysis/checks/streams/meeting.h"

#include <algorithm>

#include "analysis/checks/streams/journal.h"

namespace cudaemu::analysis {
namespace {

using Entry = Journal::Entry;

LineBytes bytesOfLine(const Patch& patch, uint64_t line) {
  const auto word = static_cast<uint32_t>(2 * line % Patch::kWords);
  return LineBytes{patch.bitsAt(word + 1)} << 64 | patch.bitsAt(word);
}

unsigned firstByteOf(LineBytes bytes) {
  const auto low = static_cast<uint64_t>(bytes);
  return static_cast<unsigned>(low != 0 ? std::countr_zero(low) : 64 + std::countr_zero(uint64_t(bytes >> 64)));
}

/// One of two uses, as the accesses that could race with the other. With no journal, each line is one access.
class Side {
 public:
  Side(const Use& own, const Use& other)
      : use(own), hasLate_(own.journal && !other.step->isIn(own.journal->predecessors)) {}

  bool isWhole() const {
    return !use.journal || (use.journal->isWhole(true) && (!hasLate_ || use.journal->isWhole(false)));
  }

  /// Whether a dependent launch touched these lines only after it had waited for the other.
  bool hasWaited(uint64_t begin, uint64_t end) const {
    return use.journal && !hasLate_ && isWhole() && use.journal->entries(true, use.patch.touch, begin, end).empty();
  }

  void collect(uint64_t line, std::vector<std::pair<Entry, const Side*>>& accesses) const {
    const size_t before = accesses.size();
    for (const bool areEarly : {true, false}) {
      if (!use.journal || (!areEarly && !hasLate_)) break;
      for (const Entry& entry : use.journal->entries(areEarly, use.patch.touch, line, line + 1))
        accesses.emplace_back(entry, this);
    }
    if (accesses.size() == before && (!use.journal || (hasLate_ && isWhole())))
      accesses.emplace_back(Entry{line, {1, 0, 0, kLineBytes}, nullptr, {}, 0, 0, use.patch.touch}, this);
  }

  /// The bytes of one of its accesses that do not precede an access of the other side.
  LineBytes unordered(const Entry& own, const Side& other, const Entry& later) const {
    const auto lanesIn = [&](const Past& past) -> Mask {
      if (use.step->isIn(past.all())) return emulator::kAllLanes;
      if (own.outside == nullptr) return 0;
      const Stamp& stamp = own.stamp;
      const bool isSignal = isStrong(own.touch) && isWrite(own.touch) && stamp.actor.queue == kThreads;
      return past.lanesOf(stamp) |
             (isSignal ? past.all().lanesAt(stamp.block, {stamp.actor.warp, kSignals}, stamp.time) : 0);
    };
    LanePattern rest = own.pattern;
    rest.lanes &= ~(other.use.journal ? lanesIn(other.use.journal->start) : lanesIn(Past(other.use.step->clock)));
    if (rest.lanes != 0 && later.outside != nullptr) rest.lanes &= ~lanesIn(Past(*later.outside));
    return rest.lanes == 0 ? 0 : rest.bytes();
  }

  uint32_t siteOf(const Entry& own, uint64_t address) const {
    return own.outside != nullptr ? own.site : use.patch.siteAt(Patch::wordOf(address));
  }

  const Use& use;

 private:
  const bool hasLate_;
};

/// Goes through a line's accesses in an order that agrees with causality. A weak write stands for the accesses before
/// it whose bytes it covers, since each of them precedes it or has raced with it. So a lock's holders cost one step
/// each.
std::optional<Meeting> meetInLine(const std::array<Side, 2>& sides, uint64_t line, LineBytes common) {
  std::vector<std::pair<Entry, const Side*>> accesses;
  for (const Side& side : sides) side.collect(line, accesses);
  std::ranges::stable_sort(accesses, {}, [](const auto& access) { return access.first.epoch; });
  std::array<std::vector<const Entry*>, 2> open;
  for (const auto& [later, side] : accesses) {
    const size_t own = side == sides.data() ? 0 : 1;
    const Side& other = sides[1 - own];
    const LineBytes bytes = later.pattern.bytes() & common;
    if (bytes == 0) continue;
    for (const Entry* earlier : open[1 - own]) {
      LineBytes both = bytes & earlier->pattern.bytes();
      if (both != 0) both &= other.unordered(*earlier, *side, later);
      if (both != 0) both &= side->unordered(later, other, *earlier);
      if (both == 0) continue;
      const unsigned first = firstByteOf(both);
      Meeting meeting{line * kLineBytes + first};
      for (const auto& [index, entry] : {std::pair(own, &later), std::pair(1 - own, earlier)}) {
        const LineBytes beyond = ~((entry->pattern.bytes() & bytesOfLine(sides[index].use.patch, line)) >> first);
        meeting.sizes[index] = std::min(firstByteOf(beyond), 64 - first % 64);
        meeting.sites[index] = sides[index].siteOf(*entry, meeting.address);
      }
      return meeting;
    }
    for (size_t n = 0; n < 2 && later.touch == Touch::Write && later.outside != nullptr; ++n) {
      std::erase_if(open[n], [&](const Entry* earlier) {
        return earlier->outside != nullptr && earlier->epoch < later.epoch &&
               (earlier->pattern.bytes() & common & ~bytes) == 0;
      });
    }
    open[own].push_back(&later);
  }
  return std::nullopt;
}

}  // namespace

bool precedes(const Use& earlier, const Use& later) {
  if (!later.journal) return earlier.step->isIn(later.step->clock);
  // The clock of an open launch also has what only some of its threads followed.
  const Past& start = later.journal->start;
  return earlier.step->isIn(start.all()) ||
         (!isWrite(earlier.patch.touch) && earlier.step->isIn(start[Past::kExceptStores]));
}

std::optional<Meeting> findMeeting(const Use& first, const Use& second) {
  const uint64_t begin = std::max(first.patch.beginWord(), second.patch.beginWord()) / 2;
  const uint64_t end = (std::min(first.patch.endWord(), second.patch.endWord()) + 1) / 2;
  const std::array sides{Side(first, second), Side(second, first)};
  if (sides[0].hasWaited(begin, end) || sides[1].hasWaited(begin, end)) return std::nullopt;
  std::optional<Meeting> doubt;
  for (uint64_t line = begin; line < end; ++line) {
    const LineBytes common = bytesOfLine(first.patch, line) & bytesOfLine(second.patch, line);
    if (common == 0 || sides[0].hasWaited(line, line + 1) || sides[1].hasWaited(line, line + 1)) continue;
    if (const std::optional<Meeting> meeting = meetInLine(sides, line, common)) return meeting;
    if (!sides[0].isWhole() || !sides[1].isWhole()) doubt = {.address = line * kLineBytes, .isDoubtful = true};
  }
  return doubt;
}

}  // namespace cudaemu::analysis
