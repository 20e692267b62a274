#pragma once

#include <atomic>
#include <bitset>
#include <boost/container/small_vector.hpp>
#include <cstring>

#include "analysis/findings/finding.h"
#include "analysis/shadow/record.h"

namespace cudaemu::analysis {

/// The shadow of one line: the accesses with which a later one could be the first to race.
struct Cell {
  void clear() {
    records.clear();
    writes = sequence = 0;
    hasPiles = false;
  }

  std::atomic<bool> isLocked = false;
  bool hasPiles : 1 = false;  ///< See `RaceLog::pilesOf`.
  // While reads are many, each lies within these bounds, or else is strong for the whole device and has these sizes.
  uint8_t strongReadSize : 7 = 0;
  uint8_t otherReadsBegin = 0;
  uint8_t otherReadsEnd = 0;
  uint32_t epoch = 0;  ///< For its owner, to clear it lazily.
  uint32_t sequence = 0;
  uint32_t writes = 0;  ///< These come first.
  boost::container::small_vector<Record, 2> records;
};

/// Strong stores of one kind to one element, oldest first, that later ones have overwritten without being ordered after
/// them. There can be one for each thread, so they lie aside, where accesses that are morally strong with them never
/// look.
using StorePile = std::vector<Record>;
using StorePiles = std::vector<StorePile>;

inline Distance distanceBetween(const Record& a, const Record& b) {
  return a.block != b.block ? Distance::Blocks : a.actor.warp != b.actor.warp ? Distance::Warps : Distance::Lanes;
}

class RaceLog;

/// Compares one block's accesses with cells, and adds them.
class CellChecker {
 public:
  CellChecker(const KernelFacts& facts, const Causality& causality, RaceLog& log)
      : facts_(facts), causality_(causality), log_(log) {}

  /// The record of an access, apart from its pattern.
  Record recordOf(const emulator::Access& access, const Stamp& stamp);
  void check(Cell& cell, const Line& line, const Record& record) {
    if (!cell.records.empty() || (record.traits.writes && (record.pattern.stride == 0 || record.traits.isInUpdate)))
      return checkAgainstOthers(cell, line, record);
    cell.records.emplace_back(record).bound();
    cell.writes = record.traits.writes ? 1 : 0;
  }
  /// Passes on how often each race was seen.
  void flush();

 private:
  void checkAgainstOthers(Cell& cell, const Line& line, Record record);
  Mask compare(Cell& cell, const Record& earlier, const Record& later, LineBytes laterBytes);
  void findRace(const Cell& cell, const Record& earlier, Mask suspects, const Record& later, Race::Cause cause);
  Mask bridged(const Record& earlier, const Record& later, Mask lanes) const;
  Past::Layer asyncFenceFor(const Record& earlier) const;
  std::optional<Race::Cause> rulingOnVolatile(const Record& earlier, const Record& later) const;
  bool followsOwnRead(const Cell& cell, const Record& store) const;
  Race::Shortfall shortfallOf(const Race& race) const;
  void setAside(Cell& cell, const Record& store, Mask lanes, const Record& later);
  void thinOut(StorePile& pile, const Record& later) const;
  void checkPiles(const Cell& cell, const Record& later, LineBytes laterBytes);
  void findRace(const Cell& cell, const StorePile& pile, const Record& later);
  bool isRedundantRead(Cell& cell, const Record& read, LineBytes bytes) const;
  void insert(Cell& cell, const Record& record);
  bool areMorallyStrong(const Record& a, const Record& b) const;
  Mask orderedBefore(const Record& earlier, const Record& later, unsigned lane) const;
  bool wasObserved(const Cell& cell, const Record& write, unsigned writer, const Record& later, unsigned lane,
                   bool needsPoll = false) const;
  void findRaceInWord(const Cell& cell, const Record& later);
  /// False for a known race, past which the search must go on.
  bool report(Race race);

  const KernelFacts& facts_;
  const Causality& causality_;
  RaceLog& log_;
  Line line_{};
  uint32_t racesWith_ = ptx::kNone;    ///< The last point with which the access in hand was found to race.
  Distance racesAt_ = Distance::None;  ///< A race with a farther thread at that point is still news.
  std::map<std::pair<const emulator::Site*, const emulator::CallPath*>, uint32_t> points_;
  std::vector<std::pair<std::array<uint32_t, 3>, uint64_t>> sightings_;
  std::map<std::array<uint32_t, 3>, const KnownFinding*> candidates_;
  bool hasRaceInWord_ = false;
};

/// The lanes of a store that change memory, each taken after the lanes before it. `before(lane)` points to the bytes
/// that the lane finds, or is null if they were never written.
template <class Before>
Mask changingLanes(const emulator::Access& store, Before before) {
  std::bitset<1024> hashes;  // Of the offsets so far. Few lanes need look for twins.
  Mask changing = 0;
  Mask rest = store.lanes;
  if (store.size == 4 && store.offsets[0] == store.offsets[1] &&
      (rest & lanesAt(store.offsets, store.offsets[0], 0)) == emulator::kAllLanes) {
    emulator::PerLane<uint32_t> steps{};
    for (unsigned lane = 1; lane < emulator::kWarpSize; ++lane)
      steps[lane] = store.values[0][lane] ^ store.values[0][lane - 1];
    changing = ~lanesAt(steps.data(), 0, 0);
    rest = 1;
  }
  for (const unsigned lane : emulator::LanesOf{rest}) {
    auto isSeen = hashes[store.offsets[lane] * 0x9e3779b1 >> 22];
    const Mask twins =
        isSeen ? lanesAt(store.offsets, store.offsets[lane], 0) & store.lanes & (emulator::laneBit(lane) - 1) : 0;
    isSeen = true;
    const std::byte* bytes = twins == 0 ? before(lane) : nullptr;
    uint32_t difference = twins == 0 && bytes == nullptr ? 1 : 0;
    for (unsigned at = 0; difference == 0 && at < store.size; at += 4) {
      uint32_t found = twins == 0 ? 0 : store.values[at / 4][lastLane(twins)];
      if (twins == 0 && store.size >= 4) std::memcpy(&found, bytes + at, 4);
      if (twins == 0 && store.size < 4) found = uint32_t(bytes[0]) | uint32_t(bytes[store.size - 1]) << 8;
      difference = (found ^ store.values[at / 4][lane]) << (store.size >= 4 ? 0 : 32 - 8 * store.size);
    }
    changing |= Mask{difference != 0} << lane;
  }
  return changing;
}

/// The record of a store that changes nothing. An asynchronous one still races with reads: a pipeline that refills a
/// stage too early must not pass because its test data is all ones.
inline Record asRepeat(Record store) {
  store.traits.repeats = true;
  store.traits.writes = store.actor.queue != 0;
  return store;
}

/// Calls `visit(line, record)` for each part of an access. The lanes that are not `changing` only repeat a value.
template <class Visit>
void forEachRecord(const emulator::Access& access, Record record, Mask changing, Visit visit) {
  for (const Mask lanes : {changing, access.lanes & ~changing}) {
    if (lanes != 0) {
      forEachPattern(access, lanes, [&](uint64_t line, const LanePattern& pattern) {
        record.pattern = pattern;
        visit(line, record);
      });
    }
    record = asRepeat(record);
  }
}

inline constexpr unsigned kBulkUnit = 16;

/// Likewise for a bulk store. `before(offset)` points to the unit that it finds there, or is null if that is unwritten.
template <class Before, class Visit>
void forEachBulkRecord(const emulator::Access& store, const Record& record, Before before, Visit visit) {
  const uint64_t first = store.address(emulator::firstLane(store.lanes));
  const auto repeatsAt = [&](uint32_t offset) {
    const std::byte* bytes = before(offset);
    return bytes != nullptr && std::memcmp(bytes, store.bulkValues + offset, kBulkUnit) == 0;
  };
  for (uint32_t begin = 0, end = 0; begin < store.size; begin = end) {
    const bool repeats = repeatsAt(begin);
    for (end += kBulkUnit; end < store.size && (first + end) % kLineBytes != 0 && repeatsAt(end) == repeats;)
      end += kBulkUnit;
    Record part = repeats ? asRepeat(record) : record;
    part.pattern = {store.lanes, static_cast<int16_t>((first + begin) % kLineBytes), 0,
                    static_cast<uint8_t>(end - begin)};
    visit((first + begin) / kLineBytes, part);
  }
}

}  // namespace cudaemu::analysis
