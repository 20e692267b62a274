#pragma once

#include "analysis/ordering/causality.h"
#include "analysis/shadow/lines.h"

namespace cudaemu::analysis {

/// What the memory model asks about an access.
struct Traits {
  bool writes : 1 = false;
  /// A store that changes nothing. It races with no earlier store, and unless it `writes`, it counts as a read.
  bool repeats : 1 = false;
  bool isStrong : 1 = false;
  bool observes : 1 = false;  ///< A strong load or an `atom`, but not a `red` (PTX ISA 8.11.1).
  bool isVolatile : 1 = false;
  bool isAsyncProxy : 1 = false;
  uint8_t scope : 2 = 0;
  bool isWidened = false;  ///< See `ptx::NarrowAtomic`. The pattern has only the object's bytes.
  /// The sizes of the scalars with which it overlaps completely, as a set of powers of two. A packed pair has two.
  uint8_t elementSizes = 0;

  static Traits of(const emulator::Site& site);
  bool operator==(const Traits&) const = default;
};

/// The part of a warp's access that falls in one line.
struct Record {
  LanePattern pattern;
  uint32_t block = 0;
  Time time = 0;
  Actor actor;
  Traits traits;
  uint32_t point = 0;     ///< See `RaceLog::pointOf`.
  uint32_t sequence = 0;  ///< Its place among the line's accesses.
  uint8_t begin = 0;      ///< The pattern's bounds, for a quick scan.
  uint8_t end = 0;

  void bound() {
    begin = static_cast<uint8_t>(pattern.begin());
    end = static_cast<uint8_t>(pattern.end());
  }
  /// One comparison, since each of the usual two would be a coin toss for the CPU.
  bool mayOverlap(const Record& other) const { return ((begin - other.end) & (other.begin - end)) < 0; }
  Stamp stamp() const { return {block, time, actor, !traits.writes && !traits.repeats}; }
};

/// One line of one place in memory.
struct Line {
  uint64_t number;
  const emulator::Allocation* allocation;  ///< Null in shared memory.
};

struct KnownFinding;

/// Two records that race, and a lane of each that does.
struct Race {
  enum class Cause : uint8_t {
    Unordered,
    Lockstep,  ///< Volatile accesses by lanes of one warp. The model allows it.
    Proxy,     ///< They are ordered, but no proxy fence lies between them.
    Widened,   ///< One is a narrow atomic, and the other touches only the rest of its word.
  };

  Cause cause;
  Line line;
  Record earlier;
  Record later;
  unsigned earlierLane;
  unsigned laterLane;
  bool isKnownInWarp = false;  ///< The earlier access precedes some other lane of the later one's warp.
  const KnownFinding* known = nullptr;
};

}  // namespace cudaemu::analysis
