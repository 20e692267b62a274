#pragma once

#include "analysis/ordering/causality.h"
#include "analysis/shadow/lines.h"

namespace cudaemu::analysis {

/// What a strong read is for, by the kernel's text.
enum class Purpose : uint8_t {
  Other,
  Poll,  ///< It decides whether a loop that holds it goes on.
  Data,  ///< It does not, and its value is stored or forms an address.
};

/// What the memory model asks about an access.
struct Traits {
  bool writes : 1 = false;
  /// A store that changes nothing. It races with no earlier store, and unless it `writes`, it counts as a read.
  bool repeats : 1 = false;
  bool isStrong : 1 = false;
  bool observes : 1 = false;  ///< A strong load or an `atom`, but not a `red` (PTX ISA 8.11.1).
  bool isVolatile : 1 = false;
  bool isWidened : 1 = false;  ///< See `ptx::NarrowAtomic`. The pattern has only the object's bytes.
  uint8_t scope : 2 = 0;       ///< Within a launch, none is wider than `kDeviceScope`.
  ptx::Proxy proxy : 3 = ptx::Proxy::Generic;
  Purpose purpose : 2 = Purpose::Other;
  /// A volatile store of a value that is computed from the location's own, or the load that gave that.
  bool isInUpdate : 1 = false;
  bool isShared : 1 = false;
  bool isAlias : 1 = false;  ///< It went through a second mapping of the memory.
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
  Stamp stamp() const {
    return {
        block, time, actor, !traits.writes && !traits.repeats, traits.isShared, traits.proxy == ptx::Proxy::TensorMap};
  }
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
    Widened,  ///< One is a narrow atomic, and the other touches only the rest of its word.
    // Volatile accesses, which the model allows to meet:
    Lockstep,    ///< By lanes of one warp.
    LostUpdate,  ///< Each overwrites the location with a value computed from it.
    PassesData,  ///< From warp to warp, in shared memory.
    // They are ordered, but go through different proxies:
    Proxy,           ///< A write, and then an access by the async proxy.
    ProxyAfterRead,  ///< A read of shared memory, and then a write by the async proxy.
    TensorMap,
    Alias,
    NonCoherent,
  };
  /// A synchronisation that is there, but does too little.
  enum class Shortfall : uint8_t { None, WaitsOnlyForReads, TooWeak, ProxyFenceSpace };

  Cause cause;
  Line line;
  Record earlier;
  Record later;
  unsigned earlierLane;
  unsigned laterLane;
  bool isKnownInWarp = false;  ///< The earlier access precedes some other lane of the later one's warp.
  Shortfall shortfall = Shortfall::None;
  const KnownFinding* known = nullptr;
  std::optional<GroupWait> wait{};  ///< For the earlier access, if that is asynchronous.
};

}  // namespace cudaemu::analysis
