#include "analysis/races/shared_race_detector.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "analysis/memory/describe.h"
#include "analysis/source/sites.h"
#include "emulator/execution/block.h"
#include "emulator/execution/launch.h"

namespace cudaemu::analysis {
namespace {

using emulator::Access;
using emulator::AccessKind;
using emulator::Block;
using emulator::kWarpSize;
using emulator::LanesOf;
using emulator::Synchronisation;

/// One thread's latest access of some sort to one byte.
struct Touch {
  const emulator::Site* site;
  const emulator::CallPath* path;
  uint32_t time;  ///< The `__syncwarp`s that the thread had passed.
  uint16_t thread;
  bool changes;
};

struct Cell {
  std::vector<Touch> touches;  ///< Since the last barrier.
  uint64_t interval = 0;
  uint64_t valueBlock = 0;  ///< The block in which `value` is known.
  uint8_t value = 0;
};

class Detector : public emulator::BlockObserver {
 public:
  Detector(const emulator::Launch& launch, LaunchFindings& findings, bool ignoresIrrelevant)
      : launch_(launch),
        findings_(findings),
        ignoresIrrelevant_(ignoresIrrelevant),
        cells_(launch.kernel().shared().dynamicBegin() + launch.config().dynamicSharedBytes),
        clocks_(size_t{launch.warpsPerBlock()} * kWarpSize) {}

  void onStart(const Block& /*block*/) override { ++blocks_; }

  void onAccesses(const Block& block, std::span<const Access> log, bool closesInterval) override {
    const auto writes = [](const Access& access) {
      return access.place == emulator::Place::Shared && access.kind != AccessKind::Load;
    };
    if (!closesInterval || isIntervalStarted_ || std::ranges::any_of(log, writes)) {
      for (const Access& access : log) check(block, access);
    }
    isIntervalStarted_ = !closesInterval;
    if (closesInterval) ++interval_;
  }

  void beforeAccess(const emulator::Warp& warp, const Access& access) override {
    onAccesses(warp.block, {&access, 1}, false);
  }

  void onSynchronise(const Block& /*block*/, const Synchronisation& event) override {
    if (event.kind != Synchronisation::Kind::Warp) return;
    const auto clocks = std::span(clocks_).subspan(size_t{event.warp->index} * kWarpSize, kWarpSize);
    Clock joined{};
    for (const unsigned lane : LanesOf{event.lanes}) {
      ++clocks[lane][lane];
      std::ranges::transform(joined, clocks[lane], joined.begin(), std::ranges::max);
    }
    for (const unsigned lane : LanesOf{event.lanes}) clocks[lane] = joined;
  }

 private:
  using Clock = std::array<uint32_t, kWarpSize>;

  bool happensBefore(const Touch& earlier, unsigned thread) const {
    if (earlier.thread == thread) return true;
    return earlier.thread / kWarpSize == thread / kWarpSize &&
           earlier.time < clocks_[thread][earlier.thread % kWarpSize];
  }

  void check(const Block& block, const Access& access) {
    if (access.place != emulator::Place::Shared || access.base - emulator::kSharedWindow >= emulator::kSharedLimit)
      return;
    for (const unsigned lane : LanesOf{access.lanes}) {
      const auto thread = static_cast<uint16_t>(access.warp * kWarpSize + lane);
      bool reported = false;
      for (unsigned byte = 0; byte < access.size; ++byte) {
        Cell& cell = cells_[access.address(lane) + byte - emulator::kSharedWindow];
        if (std::exchange(cell.interval, interval_) != interval_) cell.touches.clear();
        const bool repeats = ignoresIrrelevant_ && access.values != nullptr && cell.valueBlock == blocks_ &&
                             cell.value == access.valueByte(lane, byte);
        const Touch touch{access.site, access.path, clocks_[thread][lane], thread,
                          access.kind != AccessKind::Load && !repeats};
        for (const Touch& earlier : cell.touches) {
          if (repeats || reported || !conflict(earlier, touch)) continue;
          report(block, access.address(lane), access.size, earlier, touch);
          reported = true;
        }
        remember(cell, touch);
        if (!touch.changes) continue;
        cell.valueBlock = access.values == nullptr ? 0 : blocks_;
        if (access.values != nullptr) cell.value = access.valueByte(lane, byte);
      }
    }
  }

  bool conflict(const Touch& earlier, const Touch& later) const {
    const bool bothStrong = earlier.site->isStrong() && later.site->isStrong();
    return (earlier.changes || later.changes) && !bothStrong && !happensBefore(earlier, later.thread);
  }

  static void remember(Cell& cell, const Touch& touch) {
    std::erase_if(cell.touches, [&](const Touch& old) {
      return old.thread == touch.thread && old.changes == touch.changes &&
             old.site->isStrong() == touch.site->isStrong();
    });
    cell.touches.push_back(touch);
  }

  void report(const Block& block, uint64_t address, uint32_t size, const Touch& earlier, const Touch& later) {
    findings_.add({earlier.site->id, later.site->id, 0}, 1, [&] {
      const auto site = [&](const Touch& touch, const char* writes, const char* reads) {
        return deviceSite(touch.changes ? "write" : "read", touch.changes ? writes : reads, launch_,
                          {touch.site, touch.path, block.index(), touch.thread});
      };
      Finding finding =
          launchFinding("shared-race", "shared-memory race on " + describeShared(launch_, address, size), launch_,
                        {site(later, "writes", "reads"), site(earlier, "had written", "had read")});
      const bool sameWarp = earlier.thread / kWarpSize == later.thread / kWarpSize;
      finding.notes = {"No barrier lies between them."};
      if (sameWarp)
        finding.notes[0] +=
            fmt::format(" Both are in warp {}, whose lanes need not run in step.", later.thread / kWarpSize);
      finding.hint = fmt::format("put __syncthreads(){} between the {} and the {}", sameWarp ? " or __syncwarp()" : "",
                                 finding.sites[1].role, finding.sites[0].role);
      return finding;
    });
  }

  const emulator::Launch& launch_;
  LaunchFindings& findings_;
  bool ignoresIrrelevant_;
  std::vector<Cell> cells_;
  std::vector<Clock> clocks_;  ///< By thread: how many of each lane's `__syncwarp`s it knows of.
  uint64_t blocks_ = 0;
  uint64_t interval_ = 1;
  bool isIntervalStarted_ = false;
};

class Observer : public emulator::LaunchObserver {
 public:
  Observer(const emulator::Launch& launch, Collector& collector, SharedRaceDetector::Options options)
      : launch_(launch), ignoresIrrelevant_(options.ignoreIrrelevantWrites), findings_(collector, options.immediate) {}

  std::unique_ptr<emulator::BlockObserver> observeBlocks() override {
    return std::make_unique<Detector>(launch_, findings_, ignoresIrrelevant_);
  }
  void onEnd() override { findings_.flush(); }

 private:
  const emulator::Launch& launch_;
  bool ignoresIrrelevant_;
  LaunchFindings findings_;
};

}  // namespace

std::unique_ptr<emulator::LaunchObserver> SharedRaceDetector::observe(const emulator::Launch& launch) {
  if (launch.kernel().shared().staticBytes() + launch.config().dynamicSharedBytes == 0) return nullptr;
  return std::make_unique<Observer>(launch, collector_, options_);
}

emulator::Subscription SharedRaceDetector::subscribe(const emulator::Kernel& /*kernel*/, const emulator::Site& site) {
  using Delivery = emulator::Subscription::Delivery;
  emulator::Subscription wanted{.synchronisation = site.instruction->opcode() == ptx::Opcode::BarWarpSync};
  const ptx::Space space = site.mnemonic().space();
  if (site.instruction->hasEffect(ptx::kReads | ptx::kWrites) &&
      (space == ptx::Space::Shared || space == ptx::Space::Generic)) {
    wanted[emulator::Place::Shared] = options_.immediate ? Delivery::Immediate : Delivery::Logged;
    wanted.values = options_.ignoreIrrelevantWrites;
  }
  return wanted;
}

}  // namespace cudaemu::analysis
