#include "analysis/checks/races/race_log.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/checks/races/advice.h"
#include "analysis/common/names.h"
#include "analysis/findings/text.h"
#include "analysis/source/memory.h"
#include "emulator/tool/launch.h"

namespace cudaemu::analysis {
namespace {

constexpr size_t kMostAccessesShown = 6;

uint64_t addressOf(const Race& race) {
  return race.line.number * kLineBytes +
         std::max(race.later.pattern.offset(race.laterLane), race.earlier.pattern.offset(race.earlierLane));
}

/// It says what would mend a race only if nothing but a barrier is missing.
Distance distanceOf(const Race& race) {
  return race.cause == Race::Cause::Unordered ? distanceBetween(race.earlier, race.later) : Distance::None;
}

/// Records the bytes of one side's lane, and of the lanes beside it.
void addTouches(Finding& finding, size_t site, const emulator::Launch& launch, const Line& line, const Record& record,
                unsigned lane) {
  for (const unsigned each : {lane, lane - 3, lane - 2, lane - 1, lane + 1, lane + 2, lane + 3}) {
    const LanePattern& pattern = record.pattern;
    if (each != lane && (each >= emulator::kWarpSize || (pattern.lanes >> each & 1) == 0 || pattern.stride == 0))
      continue;
    const uint64_t address = line.number * kLineBytes + pattern.offset(each);
    std::vector<TouchedBytes>& touched = finding.sites[site].touched;
    const size_t before = touched.size();
    if (line.allocation != nullptr) {
      addTouch(finding, site, *line.allocation, address, pattern.size);
    } else {
      addSharedTouch(finding, site, launch, static_cast<int64_t>(address % emulator::kSharedLimit), pattern.size);
    }
    if (touched.size() != before)
      touched.back().thread =
          coordinatesOf(launch.config().block.locate(record.actor.warp * emulator::kWarpSize + each));
  }
}

bool isSamePlace(const FindingSite& a, const FindingSite& b) {
  return a.thread && b.thread && a.stack == b.stack && (!a.stack[0].file.empty() || a.instruction == b.instruction);
}

bool names(const Finding& finding, const FindingSite& site) {
  return std::ranges::any_of(finding.sites, [&](const FindingSite& own) { return isSamePlace(own, site); });
}

/// Two threads write the same bytes from one line.
bool isCollision(const Finding& finding) {
  return finding.sites[0].role == finding.sites[1].role && isSamePlace(finding.sites[0], finding.sites[1]);
}

/// Adds `other` to `finding` if the same write is in both.
bool absorb(Finding& finding, const Finding& other) {
  const auto isKnownWrite = [&](const FindingSite& site) { return site.role == "write" && names(finding, site); };
  if (finding.kind != other.kind || finding.severity != other.severity ||
      std::ranges::none_of(other.sites, isKnownWrite))
    return false;
  finding.count += other.count;
  if (isCollision(other) && other.distance == finding.distance) adviseOnCollision(finding);
  for (FindingSite site : std::span(other.sites).first(2)) {
    const auto end = std::ranges::find_if(finding.sites, [](const FindingSite& own) { return !own.thread; });
    if (names(finding, site) || end - finding.sites.begin() == kMostAccessesShown) continue;
    site.touched.clear();  // They may lie in other memory.
    site.action = site.role == "write" ? "also writes" : "also reads";
    finding.sites.insert(end, std::move(site));
  }
  return true;
}

}  // namespace

uint32_t RaceLog::pointOf(const emulator::Site& site, const emulator::CallPath* path) {
  const std::scoped_lock lock(mutex_);
  points_.emplace_back(&site, path);
  return static_cast<uint32_t>(traits_.size() + points_.size() - 1);
}

bool RaceLog::reserveShadow(uint64_t bytes) {
  const uint64_t before = shadowBytes_.fetch_add(bytes, std::memory_order_relaxed);
  if (before + bytes <= kShadowLimit) return true;
  if (before <= kShadowLimit)
    addIncomplete(fmt::format("its unordered accesses outgrew {} GiB of shadow memory", kShadowLimit >> 30));
  return false;
}

StorePiles& RaceLog::pilesOf(const Cell& cell) {
  const std::scoped_lock lock(mutex_);
  return piles_[&cell];
}

void RaceLog::addIncomplete(std::string_view why) const {
  collector_.addIncomplete(
      fmt::format("some accesses of {}() were not checked for races: {}; try a smaller input, or "
                  "leave it out with --check-kernels",
                  functionName(launch_.kernel().name()), why));
}

DevicePoint RaceLog::pointAt(const Record& record, unsigned lane) const {
  const emulator::Dim3 shape = launch_.config().cluster;
  const emulator::Dim3 cluster = launch_.clusterGrid().locate(record.block / shape.volume());
  const emulator::Dim3 within = shape.locate(record.block % shape.volume());
  DevicePoint point{
      .block = {cluster.x * shape.x + within.x, cluster.y * shape.y + within.y, cluster.z * shape.z + within.z},
      .thread = record.actor.warp * emulator::kWarpSize + lane};
  if (record.point < traits_.size()) {
    point.site = &launch_.program().sites[record.point];
  } else {
    std::tie(point.site, point.path) = points_[record.point - traits_.size()];
  }
  return point;
}

Finding RaceLog::describe(const Race& race) const {
  const auto site = [&](const Record& record, unsigned lane, const char* writes, const char* reads) {
    const bool isWrite = record.traits.writes || record.traits.repeats;
    return deviceSite(isWrite ? "write" : "read", isWrite ? writes : reads, launch_, pointAt(record, lane));
  };
  std::vector sites{site(race.later, race.laterLane, "writes", "reads"),
                    site(race.earlier, race.earlierLane, "had written", "had read")};
  const Advice advice =
      adviceOn(race, {launch_, traits_, pointAt(race.earlier, race.earlierLane), pointAt(race.later, race.laterLane)});
  const uint64_t address = addressOf(race);
  Finding finding;
  if (const emulator::Allocation* allocation = race.line.allocation) {
    addHistory(sites, *allocation);
    finding = launchFinding("global-race", "global-memory race", launch_, std::move(sites));
    finding.notes.push_back(
        fmt::format("They meet at byte {} of {}.", address - allocation->base, analysis::describe(*allocation)));
  } else {
    const unsigned size = std::min(race.later.pattern.size, race.earlier.pattern.size);
    finding = launchFinding("shared-race", "shared-memory race on " + describeShared(launch_, address, size), launch_,
                            std::move(sites));
  }
  addTouches(finding, 0, launch_, race.line, race.later, race.laterLane);
  addTouches(finding, 1, launch_, race.line, race.earlier, race.earlierLane);
  if (race.cause == Race::Cause::Lockstep || race.cause == Race::Cause::ProxyAfterRead)
    finding.severity = Severity::Warning;
  if (race.known != nullptr) {
    finding.knownReason = reasonOf(*race.known);
  } else {
    finding.notes.push_back(advice.note);
    finding.hint = advice.hint;
    finding.distance = distanceOf(race);
  }
  return finding;
}

const KnownFinding* RaceLog::candidateFor(const Race& race) {
  const std::scoped_lock lock(mutex_);
  const auto [entry, isNew] = candidates_.try_emplace(placesOf(race));
  if (isNew)
    entry->second = knownRaceAt(race, {launch_, pointAt(race.earlier, 0), pointAt(race.later, 0), addressOf(race)});
  return entry->second;
}

bool RaceLog::explains(const KnownFinding& candidate, const Race& race) const {
  return analysis::explains(candidate, race, launch_);
}

RaceLog::Key RaceLog::placesOf(const Race& race) {
  return {race.earlier.point, race.later.point,
          static_cast<uint32_t>(race.cause) * 2 + (race.line.allocation == nullptr ? 0 : 1)};
}

RaceLog::Key RaceLog::keyOf(const Race& race) {
  const auto [earlier, later, sort] = placesOf(race);
  if (race.known != nullptr) return {ptx::kNone, numberOf(*race.known), sort};
  return {std::min(earlier, later), std::max(earlier, later), sort * 4 + static_cast<uint32_t>(distanceOf(race))};
}

void RaceLog::add(const Race& race) {
  const std::scoped_lock lock(mutex_);
  const auto [entry, isNew] = findings_.try_emplace(keyOf(race));
  if (!isNew) return;
  entry->second = describe(race);
  if (race.known == nullptr) {
    collector_.sight(entry->second);
    if (immediate_) collector_.add(entry->second);
  }
  entry->second.count = 0;
}

void RaceLog::count(const Key& key, uint64_t sightings) {
  const std::scoped_lock lock(mutex_);
  findings_[key].count += sightings;
}

void RaceLog::flush() {
  // The known ones stay apart, so that none absorbs a bug.
  for (auto known = findings_.lower_bound({ptx::kNone, 0, 0}); known != findings_.end();)
    collector_.add(std::move(findings_.extract(known++).mapped()));
  if (immediate_) return;
  // The farthest threads lead. Among equals, a race between two lines says more than one of a line with itself.
  std::vector<const Finding*> sorted;
  for (const auto& [key, finding] : findings_) sorted.push_back(&finding);
  std::ranges::stable_sort(sorted, std::greater(), [](const Finding* finding) {
    return std::tuple(finding->distance == Distance::None ? Distance::Blocks : finding->distance,
                      !isSamePlace(finding->sites[0], finding->sites[1]), !isCollision(*finding));
  });
  std::vector<Finding> merged;
  for (const Finding* finding : sorted) {
    if (std::ranges::none_of(merged, [&](Finding& known) { return absorb(known, *finding); }))
      merged.push_back(*finding);
  }
  for (Finding& finding : merged) collector_.add(std::move(finding));
}

}  // namespace cudaemu::analysis
