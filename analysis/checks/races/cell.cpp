// A cell does not keep every access. Its invariant: if a future access would race with one that has been dropped, it
// also races with one that is kept, or the dropped one's instruction already has a finding. So each racy line of
// memory gets a finding, though not each racing pair. Every drop below says which kept record stands for the dropped.

#include "analysis/checks/races/cell.h"

#include <algorithm>
#include <ranges>
#include <tuple>
#include <utility>

#include "analysis/checks/races/race_log.h"
#include "emulator/tool/code.h"

namespace cudaemu::analysis {
namespace {

using emulator::firstLane;
using emulator::laneBit;
using emulator::LanesOf;

/// A read is compared with up to this many others. Longer lists are only freed of duplicates, each time they double.
constexpr size_t kShortList = 64;
constexpr size_t kFewWrites = 4;

/// Whether a byte that both touch is touched by one and the same thread.
bool areOfSameThreads(const Record& earlier, const Record& later) {
  return earlier.block == later.block && earlier.actor == Actor{later.actor.warp, 0} &&
         earlier.pattern.isLike(later.pattern) &&
         (later.pattern.stride != 0 ||
          (earlier.pattern.lanes == later.pattern.lanes && std::has_single_bit(later.pattern.lanes)));
}

/// Why two accesses, one of them a write, could race though they are ordered. `Unordered` if they could not.
///
/// The end of a bulk copy or a multiplication includes a proxy fence, so only the way into that proxy needs one. A load
/// of global memory has given its value before a bulk store can follow.
Race::Cause crossingOf(const Record& earlier, const Record& later) {
  using enum Race::Cause;
  if (later.traits.proxy == ptx::Proxy::NonCoherent) return NonCoherent;
  if (later.traits.proxy == ptx::Proxy::TensorMap) return TensorMap;
  if (later.traits.proxy == ptx::Proxy::Async && earlier.traits.proxy != ptx::Proxy::Async) {
    if (earlier.traits.writes) return Proxy;
    if (earlier.traits.isShared && !earlier.traits.repeats) return ProxyAfterRead;
  }
  return earlier.traits.writes && earlier.traits.isAlias != later.traits.isAlias ? Alias : Unordered;
}

/// The lanes all of whose bytes are among `bytes`.
Mask lanesWithin(const LanePattern& pattern, LineBytes own, LineBytes bytes) {
  if ((own & ~bytes) == 0) return pattern.lanes;
  Mask within = 0;
  for (const unsigned lane : LanesOf{pattern.lanes}) within |= (pattern.bytes(lane) & ~bytes) == 0 ? laneBit(lane) : 0;
  return within;
}

/// Whether all that is morally strong with `later` is so with `earlier` too.
bool isAsStrong(const Record& earlier, const Record& later) {
  if (!later.traits.isStrong) return true;
  // A volatile update races with other updates, and in shared memory with the stores of other warps.
  if (earlier.traits.writes && earlier.traits.isInUpdate &&
      (!later.traits.isInUpdate || (later.traits.isShared && later.actor != earlier.actor)))
    return false;
  return earlier.traits.isStrong && (later.traits.elementSizes & ~earlier.traits.elementSizes) == 0 &&
         (earlier.traits.scope == kDeviceScope ||
          (earlier.block == later.block && earlier.traits.scope >= later.traits.scope));
}

bool isStrongEverywhere(const Record& record) { return record.traits.isStrong && record.traits.scope == kDeviceScope; }

/// Takes in the last read of a long list, or all if the list has just become long.
void summariseReads(Cell& cell) {
  const bool isNew = cell.records.size() - cell.writes == kShortList + 1;
  if (isNew) {
    cell.strongReadSize = cell.otherReadsEnd = 0;
    cell.otherReadsBegin = kLineBytes;
  }
  for (const Record& read : std::span(cell.records.data(), cell.records.size()).last(isNew ? kShortList + 1 : 1)) {
    if (isStrongEverywhere(read) && cell.strongReadSize == 0) cell.strongReadSize = read.traits.elementSizes & 0x7f;
    if (isStrongEverywhere(read) && read.traits.elementSizes == cell.strongReadSize && cell.strongReadSize != 0)
      continue;
    cell.otherReadsBegin = std::min(cell.otherReadsBegin, read.begin);
    cell.otherReadsEnd = std::max(cell.otherReadsEnd, read.end);
  }
}

/// Spares each write to a busy flag or counter a look at all its readers.
bool mayRaceWithReads(const Cell& cell, const Record& write) {
  return cell.records.size() - cell.writes <= kShortList ||
         (write.begin < cell.otherReadsEnd && cell.otherReadsBegin < write.end) ||
         (cell.strongReadSize != 0 && !(isStrongEverywhere(write) && write.traits.elementSizes == cell.strongReadSize));
}

/// The last record of its kind takes its place, as the order within each kind means nothing.
void drop(Cell& cell, size_t index) {
  if (index < cell.writes) {
    cell.records[index] = cell.records[--cell.writes];
    index = cell.writes;
  }
  cell.records[index] = cell.records.back();
  cell.records.pop_back();
}

/// Looks only at `[first, last)`.
void dropEmpty(Cell& cell, size_t first, size_t last) {
  while (last-- > first) {
    if (cell.records[last].pattern.lanes == 0) drop(cell, last);
  }
}

/// Keeps only the latest of the reads that the same threads made in the same way. Whatever follows that one follows the
/// earlier ones too.
void dropRepeatedReads(Cell& cell) {
  const auto key = [](const Record& read) {
    return std::tuple(read.block, read.actor, read.point, std::bit_cast<uint64_t>(read.pattern));
  };
  Record* const first = cell.records.data() + cell.writes;
  Record* const last = cell.records.data() + cell.records.size();
  std::sort(first, last, [&](const Record& a, const Record& b) {
    return key(a) != key(b) ? key(a) < key(b) : a.sequence > b.sequence;
  });
  const Record* end = std::unique(first, last, [&](const Record& a, const Record& b) { return key(a) == key(b); });
  cell.records.resize(static_cast<size_t>(end - cell.records.data()));
}

/// Equal asynchronous stores do not replace each other, so they must be kept from piling up. Those of one instruction
/// share a record. Past that, a store counts as a read: the writes that are there stand for it against other reads.
bool joinsTwin(Cell& cell, Record& store) {
  for (Record& twin : std::span(cell.records.data(), cell.writes)) {
    if (twin.block != store.block || twin.actor != store.actor || twin.time != store.time ||
        twin.point != store.point || !twin.pattern.isLike(store.pattern) || twin.pattern.stride != 0)
      continue;
    twin.pattern.lanes |= store.pattern.lanes;
    return true;
  }
  store.traits.writes = cell.writes < kShortList;
  return false;
}

}  // namespace

Record CellChecker::recordOf(const emulator::Access& access, const Stamp& stamp) {
  Record record{{}, stamp.block, stamp.time, stamp.actor, log_.traitsOf(*access.site), access.site->id};
  record.traits.writes = access.kind != emulator::AccessKind::Load;
  record.traits.isShared = access.place == emulator::Place::Shared;
  if (facts_.hasNarrowAtomics && record.traits.observes &&
      access.size < ptx::bytesOf(access.site->mnemonic().types[0])) {
    record.traits.isWidened = true;
    record.traits.elementSizes |= static_cast<uint8_t>(access.size);  // It is atomic on the word too.
  }
  if (access.path != nullptr) {
    const auto [entry, isNew] = points_.try_emplace({access.site, access.path});
    if (isNew) entry->second = log_.pointOf(*access.site, access.path);
    record.point = entry->second;
  }
  return record;
}

/// PTX ISA 8.7, for accesses that overlap. Aligned elements of one size then overlap completely.
bool CellChecker::areMorallyStrong(const Record& a, const Record& b) const {
  return a.traits.isStrong && b.traits.isStrong && (a.traits.elementSizes & b.traits.elementSizes) != 0 &&
         std::min(a.traits.scope, b.traits.scope) >= causality_.scopeBetween(a.block, b.block);
}

Mask CellChecker::orderedBefore(const Record& earlier, const Record& later, unsigned lane) const {
  const bool isOwnWarp = earlier.block == later.block && earlier.actor == Actor{later.actor.warp, 0};
  return (isOwnWarp ? laneBit(lane) : 0) | causality_.orderedBefore(earlier.stamp(), later.actor.warp, laneBit(lane));
}

/// PTX ISA 8.9.5: a write that a read observed precedes whatever follows that read.
bool CellChecker::wasObserved(const Cell& cell, const Record& write, unsigned writer, const Record& later,
                              unsigned lane, bool needsPoll) const {
  if (!write.traits.isStrong) return false;
  const LineBytes written = write.pattern.bytes(writer);
  return std::any_of(cell.records.rbegin(), cell.records.rend(), [&](const Record& read) {
    if (!read.traits.observes || read.sequence <= write.sequence || !areMorallyStrong(write, read)) return false;
    if (needsPoll && read.traits.purpose != Purpose::Poll) return false;
    LanePattern ordered = read.pattern;
    ordered.lanes &= orderedBefore(read, later, lane);
    return ordered.lanes != 0 && (ordered.bytes() & written) != 0;
  });
}

/// Of the earlier access's lanes, those that the proxies let `lanes` of the later one follow (PTX ISA 8.6).
Mask CellChecker::bridged(const Record& earlier, const Record& later, Mask lanes) const {
  const auto fencedBy = [&](Past::Layer sort) {
    return causality_.fencedBefore(sort, earlier.stamp(), later.actor.warp, lanes);
  };
  switch (crossingOf(earlier, later)) {
    case Race::Cause::NonCoherent: return 0;
    case Race::Cause::TensorMap:
      return causality_.acquiredForTensorMap(earlier.stamp(), line_.number * kLineBytes + later.begin);
    case Race::Cause::Proxy:
    case Race::Cause::ProxyAfterRead: return fencedBy(asyncFenceFor(earlier));
    case Race::Cause::Alias: return fencedBy(Past::kAliases);
    default: return emulator::kAllLanes;
  }
}

Past::Layer CellChecker::asyncFenceFor(const Record& earlier) const {
  if (!earlier.traits.isShared) return Past::kAsyncGlobal;
  const bool isOwn =
      causality_.scopeBetween(earlier.block, causality_.ownerOf(line_.number * kLineBytes)) == kBlockScope;
  return isOwn ? Past::kAsyncOwnShared : Past::kAsyncOtherShared;
}

/// The rulings by which volatile accesses race though they are morally strong. One of the two is a write.
std::optional<Race::Cause> CellChecker::rulingOnVolatile(const Record& earlier, const Record& later) const {
  if (!earlier.traits.isVolatile || !later.traits.isVolatile) return std::nullopt;
  const bool areWrites = earlier.traits.writes && later.traits.writes;
  if (areWrites && earlier.traits.isInUpdate && later.traits.isInUpdate) return Race::Cause::LostUpdate;
  if (!later.traits.isShared) return std::nullopt;
  if (earlier.block == later.block && earlier.actor == later.actor) {
    return areWrites || causality_.hasFencedSinceBarrier(later.actor.warp) ? std::nullopt
                                                                           : std::optional(Race::Cause::Lockstep);
  }
  // An update's store has taken the place of its load.
  const bool readsData =
      areWrites ? earlier.traits.isInUpdate : (later.traits.writes ? earlier : later).traits.purpose == Purpose::Data;
  return readsData ? std::optional(Race::Cause::PassesData) : std::nullopt;
}

/// The text shows only that a store's value is computed from some volatile load. This asks whether that read here.
bool CellChecker::followsOwnRead(const Cell& cell, const Record& store) const {
  return std::any_of(cell.records.rbegin(), cell.records.rend() - cell.writes, [&](const Record& read) {
    return read.traits.isInUpdate && read.block == store.block && read.actor == store.actor &&
           read.time >= causality_.floor() &&
           std::ranges::any_of(std::views::iota(0U, emulator::kWarpSize), [&](unsigned lane) {
             return emulator::hasLane(read.pattern.lanes & store.pattern.lanes, lane) &&
                    read.pattern.offset(lane) == store.pattern.offset(lane);
           });
  });
}

/// `cause` is for lanes that are not ordered.
void CellChecker::findRace(const Cell& cell, const Record& earlier, Mask suspects, const Record& later,
                           Race::Cause cause) {
  LanePattern suspect = earlier.pattern;
  suspect.lanes = suspects;
  const LineBytes suspectBytes = suspect.bytes();
  // A ticket lock passes on by a volatile update, which the next holder has polled for.
  const bool mayBeObserved = earlier.traits.writes && cause != Race::Cause::Lockstep;
  for (const unsigned lane : LanesOf{later.pattern.lanes}) {
    const LineBytes bytes = later.pattern.bytes(lane);
    if ((bytes & suspectBytes) == 0) continue;
    const Mask ordered = orderedBefore(earlier, later, lane);
    for (const unsigned other : LanesOf{suspects & ~(ordered & bridged(earlier, later, laneBit(lane)))}) {
      if ((earlier.pattern.bytes(other) & bytes) == 0) continue;
      const bool isOrdered = emulator::hasLane(ordered, other);
      if (!isOrdered && mayBeObserved &&
          wasObserved(cell, earlier, other, later, lane, cause != Race::Cause::Unordered))
        continue;
      if (report({isOrdered ? crossingOf(earlier, later) : cause, line_, earlier, later, other, lane})) return;
    }
  }
}

/// Looks for a race between two accesses, one of them a write. Returns the earlier one's lanes that can be forgotten,
/// because whatever would race with them races with the later one too.
Mask CellChecker::compare(Cell& cell, const Record& earlier, const Record& later, LineBytes laterBytes) {
  const bool replaces = later.traits.writes && isAsStrong(earlier, later);
  const bool mayCross = later.traits.proxy != ptx::Proxy::Generic || earlier.traits.isAlias != later.traits.isAlias;
  // Program order needs no clock, but another proxy lies outside it.
  if (!mayCross && areOfSameThreads(earlier, later)) return replaces ? later.pattern.lanes : 0;
  // Equal stores do not race, so an unordered one stays: it has no finding, and this one does not stand for it.
  if (later.traits.repeats && (earlier.traits.writes || earlier.traits.repeats)) {
    return lanesWithin(earlier.pattern, earlier.pattern.bytes(), laterBytes) &
           causality_.orderedBefore(earlier.stamp(), later.actor.warp, later.pattern.lanes);
  }
  const bool isStrongPair = areMorallyStrong(earlier, later);
  const std::optional<Race::Cause> cause = isStrongPair ? rulingOnVolatile(earlier, later) : Race::Cause::Unordered;
  if (!cause && !(earlier.traits.writes && replaces)) return 0;
  const LineBytes earlierBytes = earlier.pattern.bytes();
  if ((earlierBytes & laterBytes) == 0) return 0;

  const Mask ordered = causality_.orderedBefore(earlier.stamp(), later.actor.warp, later.pattern.lanes);
  const Mask safe = mayCross ? ordered & bridged(earlier, later, later.pattern.lanes) : ordered;
  if ((earlier.pattern.lanes & ~safe) != 0 && cause &&
      (earlier.point != racesWith_ || distanceBetween(earlier, later) > racesAt_))
    findRace(cell, earlier, earlier.pattern.lanes & ~safe, later, *cause);
  // What races with a weak write is replaced by it. So it is by a strong one, once it piles up: it has its finding.
  if (earlier.point == racesWith_ && later.traits.writes &&
      (earlier.traits.writes ? cell.writes > kFewWrites : cell.records.size() - cell.writes > kShortList))
    return lanesWithin(earlier.pattern, earlierBytes, laterBytes);
  if (!replaces) return 0;
  const Mask covered = lanesWithin(earlier.pattern, earlierBytes, laterBytes);
  // Of a weak pair, each covered lane is ordered before `later`, which then stands for it, or has just been reported.
  // A strong pair is never reported, so only its ordered lanes may go.
  if (!isStrongPair) return covered;
  if (!earlier.traits.writes) return 0;
  if (later.traits.observes) return covered;  // An `atom` observes the write that it replaces. A store does not.
  if (cell.writes <= kShortList) return covered & ordered;
  setAside(cell, earlier, covered & ~ordered, later);
  return covered;
}

void CellChecker::setAside(Cell& cell, const Record& store, Mask lanes, const Record& later) {
  StorePiles& piles = log_.pilesOf(cell);
  if (!cell.hasPiles) piles.clear();
  cell.hasPiles = true;
  for (Record part = store; lanes != 0; lanes &= ~part.pattern.lanes) {
    part.pattern.lanes = store.pattern.stride == 0 ? lanes : laneBit(firstLane(lanes));
    part.bound();
    auto pile = std::ranges::find_if(piles, [&](const StorePile& each) {
      const Record& other = each.back();
      return other.begin == part.begin && other.end == part.end && other.traits == part.traits &&
             areMorallyStrong(other, part);
    });
    if (pile == piles.end()) pile = piles.emplace(pile);
    if (const size_t before = pile->size(); before == pile->capacity() && before != 0) {
      thinOut(*pile, later);
      if (pile->size() > before / 2) {
        if (!log_.reserveShadow(before * sizeof(Record))) return;
        pile->reserve(2 * before);
      }
    }
    pile->push_back(part);
  }
}

/// Forgets the stores that `later` stands for, or two others do.
void CellChecker::thinOut(StorePile& pile, const Record& later) const {
  if (!facts_.ordersBlocks()) {
    // Whatever comes is in another block than one of the last two, and has not observed it unless it has observed all.
    const auto witness = std::ranges::find_if(pile | std::views::reverse,
                                              [&](const Record& store) { return store.block != pile.back().block; });
    if (witness != pile.rend()) pile.erase(pile.begin(), witness.base() - 1);
  }
  std::erase_if(pile, [&](const Record& store) {
    return (store.pattern.lanes & ~causality_.orderedBefore(store.stamp(), later.actor.warp, later.pattern.lanes)) == 0;
  });
}

void CellChecker::findRace(const Cell& cell, const StorePile& pile, const Record& later) {
  Mask lanes = 0;
  for (const unsigned lane : LanesOf{later.pattern.lanes})
    lanes |= (later.pattern.bytes(lane) & pile.back().pattern.bytes()) != 0 ? laneBit(lane) : 0;
  for (auto store = pile.rbegin(); store != pile.rend() && lanes != 0; ++store) {
    if ((store->pattern.lanes & ~causality_.orderedBefore(store->stamp(), later.actor.warp, lanes)) == 0) continue;
    for (const unsigned lane : LanesOf{lanes}) {
      const Mask unordered = store->pattern.lanes & ~orderedBefore(*store, later, lane);
      if (unordered == 0) continue;
      if (wasObserved(cell, *store, firstLane(unordered), later, lane)) {
        lanes &= ~laneBit(lane);  // It has observed the older ones too.
      } else if (report({Race::Cause::Unordered, line_, *store, later, firstLane(unordered), lane})) {
        return;
      }
    }
  }
}

void CellChecker::checkPiles(const Cell& cell, const Record& later, LineBytes laterBytes) {
  std::erase_if(log_.pilesOf(cell), [&](const StorePile& pile) {
    const Record& store = pile.back();
    if (!store.mayOverlap(later) || areMorallyStrong(store, later)) return false;
    findRace(cell, pile, later);
    return later.traits.writes && (isAsStrong(store, later) || store.point == racesWith_) &&
           (store.pattern.bytes() & ~laterBytes) == 0;
  });
}

/// Forgets the reads that `read` stands for, and says whether two others stand for it. A read stands for those before
/// it. Where nothing orders blocks, any write is in another block than one of two readers in different blocks, so it
/// races with that one, and a third adds nothing. The same holds for two warps between the same barriers.
bool CellChecker::isRedundantRead(Cell& cell, const Record& read, LineBytes bytes) const {
  const Record* witness = nullptr;
  for (Record& other : std::span(cell.records.data(), cell.records.size()).subspan(cell.writes)) {
    if (!other.mayOverlap(read) || other.traits.isStrong != read.traits.isStrong || other.actor.queue != 0 ||
        read.actor.queue != 0)
      continue;
    const LineBytes otherBytes = other.pattern.bytes();
    if (!read.traits.isStrong || (other.block == read.block && other.traits == read.traits)) {
      Mask gone = 0;
      if (areOfSameThreads(other, read) ||
          (other.block == read.block && other.actor == read.actor && other.pattern.isLike(read.pattern))) {
        gone = read.pattern.lanes;
      } else if (!read.traits.isStrong) {
        gone = causality_.orderedBefore(other.stamp(), read.actor.warp, read.pattern.lanes);
        if (gone != 0) gone &= lanesWithin(other.pattern, otherBytes, bytes);
      }
      if ((other.pattern.lanes & gone) != 0) {
        other.pattern.lanes &= ~gone;
        witness = &read;  // It has taken another's place, so it must stay.
      }
    }
    if (witness == &read || read.traits.isStrong || (bytes & ~otherBytes) != 0) continue;
    const auto isRecent = [&](const Record& each) {
      return each.block == read.block && each.time >= causality_.floor();
    };
    if (witness != nullptr && !facts_.ordersBlocks() && witness->block != other.block) return true;
    if (witness != nullptr && !facts_.ordersWarps() && isRecent(*witness) && isRecent(other) &&
        witness->actor != other.actor)
      return true;
    witness = &other;
  }
  if (witness == &read) dropEmpty(cell, cell.writes, cell.records.size());
  return false;
}

void CellChecker::insert(Cell& cell, const Record& record) {
  if (cell.records.size() == cell.records.capacity()) {
    const size_t before = cell.records.size();
    if (before >= kShortList) dropRepeatedReads(cell);
    if (cell.records.size() > before / 2) {
      if (!log_.reserveShadow(before * sizeof(Record))) return;
      cell.records.reserve(2 * before);
    }
  }
  cell.records.push_back(record);
  if (record.traits.writes) {
    std::swap(cell.records[cell.writes++], cell.records.back());
  } else if (cell.records.size() - cell.writes > kShortList) {
    summariseReads(cell);
  }
}

void CellChecker::checkAgainstOthers(Cell& cell, const Line& line, Record record) {
  line_ = line;
  racesWith_ = ptx::kNone;
  record.sequence = ++cell.sequence;
  record.bound();
  if (facts_.hasNarrowAtomics && !hasRaceInWord_) findRaceInWord(cell, record);
  const LineBytes bytes = record.pattern.bytes();
  const Mask lanes = record.pattern.lanes;
  const bool collides = record.traits.writes && record.pattern.stride == 0 && !std::has_single_bit(lanes);
  if (record.traits.writes && record.traits.isInUpdate) record.traits.isInUpdate = followsOwnRead(cell, record);
  if (collides && (record.traits.isInUpdate || (!record.traits.isStrong && !record.traits.repeats))) {
    report({record.traits.isInUpdate ? Race::Cause::LostUpdate : Race::Cause::Unordered, line, record, record,
            firstLane(lanes), lastLane(lanes)});
  }

  if (record.traits.writes || !record.traits.repeats) {
    if (cell.hasPiles && !record.traits.repeats) checkPiles(cell, record, bytes);
    const bool meetsReads = record.traits.writes && (line.allocation == nullptr || mayRaceWithReads(cell, record));
    size_t firstEmpty = cell.records.size();
    size_t endOfEmpty = 0;
    for (Record& earlier : std::span(cell.records.data(), meetsReads ? cell.records.size() : cell.writes)) {
      if (!earlier.mayOverlap(record)) continue;
      earlier.pattern.lanes &= ~compare(cell, earlier, record, bytes);
      if (earlier.pattern.lanes != 0) continue;
      endOfEmpty = static_cast<size_t>(&earlier - cell.records.data()) + 1;
      firstEmpty = std::min(firstEmpty, endOfEmpty - 1);
    }
    dropEmpty(cell, firstEmpty, endOfEmpty);
  }
  if (record.traits.repeats && record.traits.writes && joinsTwin(cell, record)) return;
  if (collides && record.traits.observes) record.pattern.lanes = laneBit(lastLane(lanes));
  if (!record.traits.writes && cell.records.size() - cell.writes < kShortList && isRedundantRead(cell, record, bytes))
    return;
  insert(cell, record);
}

/// The swap of a narrow atomic races with its neighbours too. That is a known finding, so one sighting is enough.
void CellChecker::findRaceInWord(const Cell& cell, const Record& later) {
  for (const Record& earlier : cell.records | std::views::take(kShortList)) {
    if (earlier.traits.isWidened == later.traits.isWidened) continue;
    const auto [swap, other] = earlier.traits.isWidened ? std::tie(earlier, later) : std::tie(later, earlier);
    const LineBytes rest = byteRange(swap.begin & ~3U, 4) & ~swap.pattern.bytes();
    if (!swap.traits.writes || (other.pattern.bytes() & rest) == 0) continue;
    for (const unsigned lane : LanesOf{other.pattern.lanes}) {
      const auto [first, second] = earlier.traits.isWidened ? std::pair(firstLane(swap.pattern.lanes), lane)
                                                            : std::pair(lane, firstLane(swap.pattern.lanes));
      if ((other.pattern.bytes(lane) & rest) == 0 || emulator::hasLane(orderedBefore(earlier, later, second), first))
        continue;
      hasRaceInWord_ = true;
      return void(report({Race::Cause::Widened, line_, earlier, later, first, second}));
    }
  }
}

Race::Shortfall CellChecker::shortfallOf(const Race& race) const {
  using enum Race::Shortfall;
  const unsigned warp = race.later.actor.warp;
  const Mask lane = laneBit(race.laterLane);
  const auto holds = [&](Mask lanes) { return emulator::hasLane(lanes, race.earlierLane); };
  Stamp stamp = race.earlier.stamp();
  if (race.cause == Race::Cause::Proxy || race.cause == Race::Cause::ProxyAfterRead) {
    const auto isFenced = [&](Past::Layer sort) { return holds(causality_.fencedBefore(sort, stamp, warp, lane)); };
    return isFenced(Past::kAsyncGlobal) || isFenced(Past::kAsyncOwnShared) ? ProxyFenceSpace : None;
  }
  if (race.cause != Race::Cause::Unordered) return None;
  if (stamp.actor.queue == kThreads) return holds(causality_.issuedBefore(stamp, warp, lane)) ? TooWeak : None;
  stamp.isLoad = true;
  return holds(causality_.orderedBefore(stamp, warp, lane)) ? WaitsOnlyForReads : None;
}

bool CellChecker::report(Race race) {
  const auto isKnownInWarp = [&] {
    return std::ranges::any_of(std::views::iota(0U, emulator::kWarpSize), [&](unsigned lane) {
      return emulator::hasLane(causality_.orderedBefore(race.earlier.stamp(), race.later.actor.warp, laneBit(lane)),
                               race.earlierLane);
    });
  };
  const auto [candidate, isNew] = candidates_.try_emplace(RaceLog::placesOf(race));
  if (isNew) candidate->second = log_.candidateFor(race);
  if (candidate->second != nullptr) {
    race.isKnownInWarp = race.earlier.block == race.later.block && isKnownInWarp();
    race.shortfall = shortfallOf(race);
    if (log_.explains(*candidate->second, race)) race.known = candidate->second;
  }
  if (race.known == nullptr && (race.cause == Race::Cause::Unordered || race.cause == Race::Cause::LostUpdate)) {
    racesWith_ = race.earlier.point;
    racesAt_ = distanceBetween(race.earlier, race.later);
  }
  const RaceLog::Key key = RaceLog::keyOf(race);
  const auto seen = std::ranges::find(sightings_, key, &decltype(sightings_)::value_type::first);
  if (seen != sightings_.end()) {
    ++seen->second;
  } else {
    sightings_.emplace_back(key, 1);
    race.isKnownInWarp = isKnownInWarp();
    race.shortfall = shortfallOf(race);
    race.wait = causality_.waitAfter(race.earlier.stamp(), race.earlierLane);
    log_.add(race);
  }
  return race.known == nullptr;
}

void CellChecker::flush() {
  for (auto& [key, count] : sightings_) {
    if (count != 0) log_.count(key, std::exchange(count, 0));
  }
}

}  // namespace cudaemu::analysis
