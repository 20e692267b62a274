#include "analysis/checks/sync/deadlock.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "analysis/common/names.h"
#include "analysis/findings/text.h"
#include "analysis/source/memory.h"
#include "analysis/source/sites.h"
#include "emulator/tool/mbarrier.h"
#include "emulator/tool/tensor_memory.h"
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
  const WarpView* warp = nullptr;
  uint64_t polled = 0;         ///< An address.
  const char* hint = nullptr;  ///< If the sort of wait is enough to give one.
};

Wait waitOf(const WarpView& warp, const Split& split) {
  Wait wait{pointOf(warp, split), "runs", 0, &warp};
  if (split.state == Split::State::Collective) {
    const emulator::Mask missing = warp.membersOf(emulator::firstLane(split.lanes)) & warp.alive() & ~split.lanes;
    wait.what = fmt::format("waits for lanes {:#010x}", missing);
  } else if (split.state == Split::State::Arriving) {
    wait.what = fmt::format("waits for its warp at barrier {}", split.key);
  } else if (split.state == Split::State::Barrier && split.key == emulator::BlockView::kClusterBarrier) {
    wait.what = "waits for its cluster";
  } else if (split.state == Split::State::Barrier && split.key == emulator::BlockView::kWarpgroupBarrier) {
    wait.what = "waits for the other warps of its warpgroup to commit";
  } else if (split.state == Split::State::Barrier && split.key == emulator::BlockView::kColumnsBarrier) {
    unsigned held = 0;
    for (const emulator::TensorMemory::Piece& piece : warp.block.tensorMemory->pieces) held += piece.columns;
    wait.what = fmt::format("waits for tensor memory (its block holds {} of 512 columns)", held);
    wait.hint = "free columns before allocating more; a block has 512, and takes them in powers of two";
  } else if (split.state == Split::State::Barrier && split.key == emulator::BlockView::kPeerBarrier) {
    const bool hasExited = warp.block.cluster.blocks()[warp.block.rank ^ 1].liveWarps() == 0;
    wait.what = hasExited ? "waits for the other block of its pair, which has exited"
                          : "waits for the other block of its pair to do the same";
    wait.hint = "let both blocks of the pair allocate and free, at the same place among their cluster barriers";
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
      wait.polled = poll->address;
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

std::vector<Wait> waitsAround(const WarpView& warp) {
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
  waits.resize(std::min(waits.size(), kMostPlaces));
  return waits;
}

/// What a wait's numbers show. The surest hint is the one that is given.
struct Evidence {
  enum class Certainty : uint8_t { None, Guess, Likely, Sure };

  std::string note{};
  std::string hint{};
  Certainty certainty = Certainty::None;
};

Evidence evidenceOfMbarrier(const Wait& wait, const emulator::ValidRange& range) {
  using enum Evidence::Certainty;
  const auto& barrier = *reinterpret_cast<const emulator::Mbarrier*>(range.locate(wait.polled, 0));
  const auto& expectations = wait.warp->block.cluster.expectedBytes;
  const int64_t expected = expectations.contains(&barrier) ? expectations.at(&barrier) : 0;
  const int64_t delivered = expected - barrier.transactions;
  std::string note =
      fmt::format("The mbarrier {} has had {} of its {} in this phase, whose parity is {}.",
                  describeShared(wait.warp->launch(), wait.polled, sizeof barrier), barrier.expected - barrier.pending,
                  counted(barrier.expected, "arrival"), +barrier.phase);
  if (expected != 0 || delivered != 0)
    note += fmt::format(" It expects {} bytes, and {} bytes were delivered.", expected, delivered);
  if (delivered > expected) {
    return {note,
            fmt::format("expect the {} bytes that the copies deliver; a tensor copy delivers its whole box, even the "
                        "part outside the tensor",
                        delivered),
            Sure};
  }
  if (delivered == 0 && expected != 0)
    return {note, "start the copy before the wait, and let it name this mbarrier", Sure};
  if (delivered < expected)
    return {note,
            fmt::format("expect the {} bytes that the copies deliver, or start the copy that is missing", delivered),
            Sure};
  if (barrier.pending != barrier.expected) {
    return {
        note,
        fmt::format(
            "initialise the mbarrier with the number that do arrive, which is {} here, or let the others arrive too",
            barrier.expected - barrier.pending),
        Likely};
  }
  return {note,
          "nothing has arrived in this phase; check the wait's parity, and that the threads which should arrive are "
          "not waiting too",
          Guess};
}

Evidence evidenceOf(const Wait& wait, bool othersWaitAtBarrier) {
  using enum Evidence::Certainty;
  auto& warp = const_cast<WarpView&>(*wait.warp);
  const emulator::ValidRange range = wait.polled == 0 ? emulator::ValidRange{} : warp.rangeAt(wait.polled);
  const ptx::Mnemonic& mnemonic = wait.point.site->mnemonic();
  if (wait.hint != nullptr) return {{}, wait.hint, Sure};
  const unsigned size = mnemonic.types.empty() ? 0 : ptx::bytesOf(mnemonic.types[0]);
  if (size == 0 || size > 8 || !range.contains(wait.polled, size)) return {};
  if (mnemonic.semantics.isMbarrier) return evidenceOfMbarrier(wait, range);
  uint64_t value = 0;
  warp.peek(0, wait.polled, &value, size);
  const std::string place = range.allocation == nullptr
                                ? describeShared(warp.launch(), wait.polled, size)
                                : fmt::format("byte {} of {}", wait.polled - range.base, describe(*range.allocation));
  const std::string note = fmt::format("It polls {}, which holds {}.", place, value);
  if (mnemonic.has("cas") || mnemonic.has("exch"))
    return {note, "the lock is never released; release it on every path, and take several locks in one order", Likely};
  if (othersWaitAtBarrier)
    return {note, "threads that wait at the barrier cannot set it; set it before the barrier, or poll after it",
            Likely};
  return {note, "check that some thread stores the value that the loop waits for", Guess};
}

/// A block that polls global memory may wait for one that has no room to start.
Evidence evidenceOfResidency(const emulator::Launch& launch) {
  const uint64_t launched = launch.config().grid.volume();
  const uint64_t resident = launch.residentClusters() * launch.config().cluster.volume();
  const auto ended = static_cast<uint64_t>(std::llround(launch.shareDone() * static_cast<double>(launched)));
  if (launched == 1) return {};
  const std::string note = fmt::format("Of {} launched, {} resident and {} ended.", counted(launched, "block"),
                                       resident == 1 ? "1 is" : fmt::format("{} are", resident),
                                       ended == 1 ? "1 has" : fmt::format("{} have", ended));
  if (resident + ended >= launched) return {note};
  return {fmt::format("{} The other {} cannot start until one of those ends.", note, launched - resident - ended),
          fmt::format("blocks can wait for each other only if all are resident; launch at most the {} that fit, as "
                      "cudaOccupancyMaxActiveBlocksPerMultiprocessor() tells, or split the kernel in two",
                      resident),
          Evidence::Certainty::Sure};
}

void addEvidence(Finding& finding, const WarpView& warp, bool awaitsHost) {
  const std::vector<Wait> waits = waitsAround(warp);
  const bool hasBarrier =
      std::ranges::any_of(waits, [](const Wait& wait) { return wait.what.find("at barrier") != std::string::npos; });
  std::vector<Evidence> all;
  for (const Wait& wait : waits) all.push_back(evidenceOf(wait, hasBarrier));
  const auto awaitsBlocks = [](const Wait& wait) {
    return wait.polled != 0 && !emulator::inWindow(wait.polled, emulator::kSharedWindow) &&
           !wait.point.site->mnemonic().has("cas") && !wait.point.site->mnemonic().has("exch");
  };
  if (!awaitsHost && std::ranges::any_of(waits, awaitsBlocks)) all.push_back(evidenceOfResidency(warp.launch()));
  for (const Evidence& each : all) {
    if (!each.note.empty() && std::ranges::count(finding.notes, each.note) == 0) finding.notes.push_back(each.note);
  }
  const auto surest = std::ranges::max_element(all, {}, &Evidence::certainty);
  if (!awaitsHost && surest != all.end() && !surest->hint.empty()) finding.hint = surest->hint;
}

bool readsGridWorkspace(const ptx::Instruction& instruction) {
  return std::ranges::any_of(instruction.operands, [](const ptx::Operand& operand) {
    return operand.is(ptx::Operand::Kind::Special) && operand.special().kind == ptx::SpecialKind::Envreg;
  });
}

}  // namespace

std::vector<FindingSite> whereThreadsWait(const WarpView& warp) {
  std::vector<FindingSite> sites;
  for (const Wait& wait : waitsAround(warp)) {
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
  finding.sites.insert(std::ranges::find(finding.sites, "launch", &FindingSite::role), host.begin(), host.end());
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
    finding.hint = "check that the loop's condition can change";
  }
  addEvidence(finding, warp, !host.empty());
  return finding;
}

void explainGridBarrier(Finding& trap, const emulator::Launch& launch, const emulator::Site& site) {
  const auto isOfGroups = [](const StackFrame& frame) {
    return frame.file.find("cooperative_groups") != std::string::npos;
  };
  const auto asksForWorkspace = [](const emulator::Routine& routine) {
    return std::ranges::any_of(routine.code.instructions, readsGridWorkspace);
  };
  const Stack& stack = trap.sites[0].stack;
  // Without lines, only its place tells it from a trap of the program's own.
  const bool isLibrarys =
      stack[0].file.empty() ? asksForWorkspace(*site.routine) : std::ranges::any_of(stack, isOfGroups);
  if (launch.config().gridWorkspace != 0 || !isLibrarys ||
      std::ranges::none_of(launch.kernel().routines(), asksForWorkspace))
    return;
  trap.cause =
      fmt::format("grid barrier in {}(), whose launch is not cooperative", functionName(launch.kernel().name()));
  trap.sites[0].action = "synchronises the grid";
  trap.notes = {
      "Only a cooperative launch has all its blocks resident at once. In any other, grid.sync() ends the kernel."};
  trap.hint = "launch it with cudaLaunchCooperativeKernel(), and with no more blocks than fit on the device";
}

}  // namespace cudaemu::analysis
