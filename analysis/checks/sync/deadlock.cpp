#include "analysis/checks/sync/deadlock.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/text.h"
#include "analysis/source/sites.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis {
namespace {

using emulator::Split;
using emulator::WarpView;

constexpr size_t kMostPlaces = 8;

struct Wait {
  DevicePoint point;
  std::string what;
  uint64_t threads = 0;
};

Wait waitOf(const WarpView& warp, const Split& split) {
  Wait wait{pointOf(warp, split), "runs"};
  if (split.state == Split::State::Collective) {
    const emulator::Mask missing = warp.membersOf(emulator::firstLane(split.lanes)) & warp.alive() & ~split.lanes;
    wait.what = fmt::format("waits for lanes {:#010x}", missing);
  } else if (split.state == Split::State::Arriving) {
    wait.what = fmt::format("waits for its warp at barrier {}", split.key);
  } else if (split.state == Split::State::Barrier && split.key == emulator::BlockView::kClusterBarrier) {
    wait.what = "waits for its cluster";
  } else if (split.state == Split::State::Barrier && split.key == emulator::BlockView::kWarpgroupBarrier) {
    wait.what = "waits for the other warps of its warpgroup to commit";
  } else if (split.state == Split::State::Barrier) {
    const emulator::BlockView::Barrier& barrier = warp.block.barrier(split.key);
    const unsigned needed =
        barrier.threads != 0 ? barrier.threads / emulator::kWarpSize : emulator::countLanes(warp.block.liveWarps());
    wait.what = fmt::format("waits at barrier {} ({} of {} warps)", split.key, barrier.arrivals, needed);
  } else if (const std::optional<emulator::Poll> poll = warp.latestPoll()) {
    wait.what = "spins";
    if (poll->site != nullptr) {
      wait.point.site = poll->site;
      wait.point.path = poll->path;
      wait.what = poll->site->semantics().isMbarrier ? "waits for an mbarrier" : "polls";
    }
  }
  return wait;
}

std::string actionOf(const emulator::HostActivity& thread) {
  switch (thread.kind) {
    case emulator::HostActivity::Kind::Waits: return "waits";
    case emulator::HostActivity::Kind::Queries: return fmt::format("polls with {}", thread.stack.call);
    case emulator::HostActivity::Kind::Repeats: return "polls";
    case emulator::HostActivity::Kind::Sleeps: return "sleeps or waits for input";
    default: return "runs";
  }
}

}  // namespace

std::vector<FindingSite> whereThreadsWait(const WarpView& warp) {
  std::vector<Wait> waits;
  for (const emulator::BlockView& block : warp.block.cluster.blocks()) {
    for (const WarpView& each : block.warps()) {
      for (const Split& split : each.splits()) {
        const Wait wait = waitOf(each, split);
        const auto same = std::ranges::find(waits, wait.point.site, [](const Wait& other) { return other.point.site; });
        (same == waits.end() ? waits.emplace_back(wait) : *same).threads += emulator::countLanes(split.lanes);
      }
    }
  }
  std::vector<FindingSite> sites;
  for (const Wait& wait : std::span(waits).first(std::min(waits.size(), kMostPlaces))) {
    const std::string others = wait.threads == 1 ? "" : fmt::format("(and {} more) ", wait.threads - 1);
    sites.push_back(deviceSite("wait", others + wait.what, warp.launch(), wait.point));
  }
  return sites;
}

std::vector<FindingSite> whereHostIs(std::span<const emulator::HostActivity> threads) {
  std::vector<FindingSite> sites;
  for (const emulator::HostActivity& thread : threads) {
    FindingSite site = hostSite("wait", "a host thread " + actionOf(thread), thread.stack);
    if (sites.size() < kMostPlaces && std::ranges::count(sites, site) == 0) sites.push_back(std::move(site));
  }
  return sites;
}

Finding describeDeadlock(const WarpView& warp) {
  const std::vector<FindingSite> host = whereHostIs(warp.launch().device().machine.scheduler.idleHost());
  Finding finding = launchFinding("deadlock", "deadlock", warp.launch(), whereThreadsWait(warp));
  finding.sites.insert(finding.sites.end() - 1, host.begin(), host.end());
  if (!host.empty()) {
    finding.notes = {
        "Every live thread waits or repeats the same steps, and the host has long done nothing but wait or poll."};
    finding.hint =
        "set what the kernel polls before the host waits for the kernel; if the host would have done so later, raise "
        "executive.hostPatience";
  } else if (!warp.latestPoll()) {
    finding.notes = {"Every live thread of the block waits for another."};
    finding.hint = "check each barrier's thread count and each warp mask, and that all threads meet them in one order";
  } else {
    finding.notes = {"Every live thread waits or repeats the same steps, and nothing else can change what they read."};
    finding.hint =
        "check that the thread which would end the wait can get there, and an mbarrier's arrival count; "
        "take locks in one order; blocks can wait for each other only if all fit on the device at once";
  }
  return finding;
}

}  // namespace cudaemu::analysis
