#pragma once

#include "analysis/checks/races/cell.h"
#include "analysis/findings/collector.h"
#include "analysis/known/known_findings.h"
#include "analysis/source/sites.h"
#include "emulator/tool/code.h"

namespace cudaemu::analysis {

/// The races of one launch, and the names by which its records refer to code. Thread-safe.
class RaceLog {
 public:
  using Key = std::array<uint32_t, 3>;

  /// The most that a launch's lists of unordered accesses may take, beyond a cell for each line.
  static constexpr uint64_t kShadowLimit = uint64_t{4} << 30;

  /// With `immediate`, a race is passed on at its first sighting.
  RaceLog(const emulator::Launch& launch, std::span<const Traits> traits, Collector& collector, bool immediate)
      : launch_(launch), traits_(traits), collector_(collector), immediate_(immediate) {}

  Traits traitsOf(const emulator::Site& site) const { return traits_[site.id]; }
  /// A number for a site within a call. Outside calls, the site's id serves.
  uint32_t pointOf(const emulator::Site& site, const emulator::CallPath* path);
  /// False, and the run is incomplete, past the limit.
  bool reserveShadow(uint64_t bytes);
  /// Few cells have any, so they are kept here. They are the cell's to lock, and stale unless it `hasPiles`.
  StorePiles& pilesOf(const Cell& cell);
  void addIncomplete(std::string_view why) const;

  /// The known race that these two places in the code may have. It is slow.
  const KnownFinding* candidateFor(const Race& race);
  bool explains(const KnownFinding& candidate, const Race& race) const;

  /// Equal for sightings at the same two places, in the same order.
  static Key placesOf(const Race& race);
  /// Equal for sightings of one finding.
  static Key keyOf(const Race& race);
  void add(const Race& race);
  void count(const Key& key, uint64_t sightings);
  /// Whether it has neither a race nor a gap. Not for concurrent use.
  bool isEmpty() const { return findings_.empty() && shadowBytes_ <= kShadowLimit; }
  /// Passes on one finding for each racing write, with all that it races with.
  void flush();

 private:
  DevicePoint pointAt(const Record& record, unsigned lane) const;
  Finding describe(const Race& race) const;

  const emulator::Launch& launch_;
  std::span<const Traits> traits_;
  Collector& collector_;
  bool immediate_;
  std::atomic<uint64_t> shadowBytes_ = 0;
  std::mutex mutex_;
  std::vector<std::pair<const emulator::Site*, const emulator::CallPath*>> points_;
  std::map<Key, Finding> findings_;
  std::map<Key, const KnownFinding*> candidates_;
  std::unordered_map<const Cell*, StorePiles> piles_;
};

}  // namespace cudaemu::analysis
