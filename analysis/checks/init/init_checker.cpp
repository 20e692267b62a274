#include "analysis/checks/init/init_checker.h"

#include <fmt/core.h>

#include <utility>

#include "analysis/findings/text.h"
#include "analysis/known/known_findings.h"
#include "analysis/source/memory.h"
#include "analysis/source/sites.h"
#include "emulator/tool/launch.h"
#include "emulator/tool/operations.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis {
namespace {

using emulator::Allocation;
using emulator::Place;
using emulator::UndefinedOrigin;
using emulator::UndefinedUse;
using emulator::WarpView;

bool isShuffle(const UndefinedOrigin& origin) { return origin.site->instruction->opcode() == ptx::Opcode::Shfl; }

Finding describeUse(const WarpView& warp, const UndefinedUse& use) {
  constexpr std::array kActions{"branches on it", "makes an address of it", "uses it in an atomic",
                                "passes it to a call", "stores a result of it"};
  const emulator::Launch& launch = warp.launch();
  const UndefinedOrigin& origin = use.origin;
  std::vector sites{deviceSite("read", isShuffle(origin) ? "shuffles" : "reads " + counted(origin.size, "byte"), launch,
                               {origin.site, origin.path, origin.block, origin.thread})};
  if (use.site != origin.site) {
    sites.push_back(
        deviceSite("use", kActions[static_cast<size_t>(use.kind)], launch, pointOf(warp, *use.site, use.lane)));
  }
  if (isShuffle(origin)) {
    Finding finding = launchFinding("invalid-sync", "use of a value shuffled from an inactive lane", launch, sites);
    finding.notes = {
        fmt::format("Lane {} has exited or is not in the mask, so its value is undefined.", origin.address)};
    finding.hint = "ignore the result when the source lane takes no part, or let all lanes take part";
    return finding;
  }
  if (origin.allocation != nullptr) addHistory(sites, *origin.allocation);
  Finding finding = launchFinding("uninitialized-read", "use of an uninitialised value", launch, std::move(sites));
  if (origin.allocation != nullptr) {
    finding.notes = {fmt::format("No value was ever written at byte {} of {}.",
                                 origin.address - origin.allocation->base, describe(*origin.allocation))};
    addTouch(finding, 0, *origin.allocation, origin.address, origin.size);
    finding.hint = "cudaMalloc() does not clear memory; use cudaMemset(), or check the size of the copy that fills it";
  } else if (origin.place == Place::Shared) {
    finding.notes = {
        fmt::format("No thread of the block had written {}.", describeShared(launch, origin.address, origin.size))};
    addSharedTouch(finding, 0, launch, static_cast<int64_t>(origin.address % emulator::kSharedLimit), origin.size);
    finding.hint =
        "shared memory starts with garbage in each block; write every element that is read, then __syncthreads()";
  } else {
    finding.notes = {"The thread had not written that part of its local variables."};
    finding.hint = "initialise the whole array where it is declared";
  }
  if (const KnownFinding* known = knownUseIn(launch.kernel(), use)) {
    finding.knownReason = reasonOf(*known);
    finding.hint.clear();
  }
  return finding;
}

class InitObserver : public emulator::LaunchObserver {
 public:
  InitObserver(Collector& collector, InitChecker::Options options, std::atomic<bool>& wasCutShort)
      : options_(options), wasCutShort_(wasCutShort), findings_(collector, options.immediate) {}

  void onUndefinedUse(const WarpView& warp, const UndefinedUse& use) override {
    if (isShuffle(use.origin) ? !options_.shuffles : !options_.memory) return;
    findings_.add({use.origin.site->id, reinterpret_cast<uint64_t>(use.origin.path), 0}, 1,
                  [&] { return describeUse(warp, use); });
  }
  void onFault(const WarpView& /*warp*/, const emulator::Fault& fault) override {
    if (emulator::endsLaunch(fault.kind)) wasCutShort_ = true;
  }
  void onEnd() override { findings_.flush(); }

 private:
  InitChecker::Options options_;
  std::atomic<bool>& wasCutShort_;
  LaunchFindings findings_;
};

/// Tells the unwritten stretches of a copy that are only padding from those that are missing data.
class Holes {
 public:
  struct Hole {
    uint64_t offset;
    uint64_t size;
  };

  void add(Hole hole) {
    if (hole.size < kLeastSize) return;
    Series& series = bySize_.try_emplace(hole.size, Series{hole.offset, hole.offset}).first->second;
    const uint64_t stride = hole.offset - std::exchange(series.last, hole.offset);
    // A struct may hold two holes of one size, and then the strides alternate.
    series.isRegular &= series.count < 3 || stride == series.strides[series.count % 2];
    series.strides[series.count++ % 2] = stride;
  }

  std::optional<Hole> firstMissing() const {
    std::optional<Hole> first;
    for (const auto& [size, series] : bySize_) {
      if ((series.count == 1 || !series.isRegular) && (!first || series.first < first->offset))
        first = {series.first, size};
    }
    return first;
  }

 private:
  static constexpr uint64_t kLeastSize = 16;
  struct Series {
    uint64_t first;
    uint64_t last;
    uint64_t count = 0;
    std::array<uint64_t, 2> strides{};
    bool isRegular = true;
  };

  std::map<uint64_t, Series> bySize_;
};

bool hasHoles(const Allocation* allocation) { return allocation != nullptr && allocation->unwritten != 0; }

uint64_t offsetOf(const emulator::Strided& side, const emulator::Box& box, uint64_t row) {
  return static_cast<uint64_t>(side.row(box, row) - side.allocation->bytes);
}

std::optional<Finding> checkDownload(const emulator::Copy& copy) {
  const Allocation& allocation = *copy.from.allocation;
  Holes holes;
  Holes::Hole open{};
  for (uint64_t row = 0; row < copy.box.rows(); ++row) {
    const uint64_t begin = offsetOf(copy.from, copy.box, row);
    const uint64_t end = begin + copy.box.width;
    for (uint64_t at = begin; at < end;) {
      const uint64_t written = allocation.written->find(at, end, true);
      open = {open.size == 0 ? at : open.offset, open.size + written - at};
      if (written != end) holes.add(std::exchange(open, {}));
      at = allocation.written->find(written, end, false);
    }
  }
  holes.add(open);
  const std::optional<Holes::Hole> hole = holes.firstMissing();
  if (!hole) return std::nullopt;
  Finding finding{.kind = "uninitialized-read",
                  .severity = Severity::Warning,
                  .message = "copy of uninitialised memory to the host",
                  .sites = {hostSite("copy", "copied", copy.caller)},
                  .notes = {fmt::format("No value was ever written to {} from byte {} of {}.",
                                        counted(hole->size, "byte"), hole->offset, describe(allocation))},
                  .hint = "check that the grid covers all elements, or copy only the part that was filled"};
  addTouch(finding, 0, allocation, allocation.base + hole->offset, hole->size);
  addHistory(finding.sites, allocation);
  return finding;
}

std::optional<Finding> checkInputs(const emulator::Computation& computation) {
  for (const auto& [side, box, isWritten, input] : computation.operands) {
    for (uint64_t row = 0; !input.empty() && hasHoles(side.allocation) && row < box.rows(); ++row) {
      const uint64_t begin = offsetOf(side, box, row);
      const uint64_t hole = side.allocation->written->find(begin, begin + box.width, false);
      if (hole == begin + box.width) continue;
      Finding finding{
          .kind = "uninitialized-read",
          .message = fmt::format("{} uses an uninitialised value of its argument {}", computation.caller.call, input),
          .sites = {hostSite("read", "called", computation.caller)},
          .notes = {fmt::format("No value was ever written at byte {} of {}.", hole, describe(*side.allocation))},
          .hint =
              "cudaMalloc() does not clear memory; check the sizes and the leading dimension, and that beta is 0 "
              "for a fresh result"};
      addHistory(finding.sites, *side.allocation);
      return finding;
    }
  }
  return std::nullopt;
}

void markDestination(const emulator::Transfer& transfer, const emulator::Strided* source) {
  emulator::WrittenBytes& written = *transfer.to.allocation->written;
  const emulator::Box& box = transfer.box;
  if (const Allocation& whole = *transfer.to.allocation;
      source == nullptr && whole.isSparse && box.width == whole.size) {
    written.complete();
    whole.unwritten = 0;
    return;
  }
  int64_t gained = 0;
  for (uint64_t row = 0; row < box.rows(); ++row) {
    const uint64_t to = offsetOf(transfer.to, box, row);
    if (source == nullptr) gained += written.fill(to, box.width, true);
    for (uint64_t at = 0; source != nullptr && at < box.width; at += 64) {
      const auto count = static_cast<unsigned>(std::min<uint64_t>(64, box.width - at));
      gained +=
          written.write(to + at, count, source->allocation->written->read(offsetOf(*source, box, row) + at, count));
    }
  }
  transfer.to.allocation->unwritten -= gained;
}

}  // namespace

std::unique_ptr<emulator::LaunchObserver> InitChecker::observe(const emulator::Launch& launch) {
  if (!launch.mustStop()) wasCutShort_ = false;
  return std::make_unique<InitObserver>(collector_, options_, wasCutShort_);
}

emulator::Subscription InitChecker::subscribe(const emulator::Kernel& /*kernel*/, const emulator::Site& site) {
  const ptx::Space space = site.mnemonic().space();
  return {.definedness = space != ptx::Space::Param && space != ptx::Space::Const};
}

void InitChecker::onAllocate(Allocation& allocation) {
  // Variables start at zero, and what the host can write directly counts as written.
  if (!options_.memory ||
      (allocation.kind != emulator::MemoryKind::Device && allocation.kind != emulator::MemoryKind::Heap))
    return;
  allocation.written = std::make_unique<emulator::WrittenBytes>(true);
  allocation.written->grow(allocation.size);
  allocation.unwritten = static_cast<int64_t>(allocation.size);
}

void InitChecker::onFree(Allocation& allocation) {
  allocation.unwritten = 0;
  if (allocation.written) allocation.written->discard();
}

void InitChecker::onComplete(emulator::Operation& operation) {
  if (const auto* computation = dynamic_cast<const emulator::Computation*>(&operation)) {
    if (std::optional<Finding> finding = wasCutShort_ ? std::nullopt : checkInputs(*computation))
      collector_.add(std::move(*finding));
    for (const auto& [side, box, isWritten, input] : computation->operands) {
      if (isWritten && hasHoles(side.allocation))
        markDestination(emulator::Fill({}, computation->device, side, box, 0), nullptr);
    }
  }
  const auto* transfer = dynamic_cast<const emulator::Transfer*>(&operation);
  if (transfer == nullptr || transfer->box.volume() == 0) return;
  const auto* copy = dynamic_cast<const emulator::Copy*>(transfer);
  const bool copiesHoles = copy != nullptr && hasHoles(copy->from.allocation);
  const Allocation* to = transfer->to.allocation;
  if (to != nullptr && to->written) {
    if (copiesHoles || hasHoles(to)) markDestination(*transfer, copiesHoles ? &copy->from : nullptr);
  } else if (copiesHoles && !wasCutShort_ && (to == nullptr || emulator::isHostVisible(to->kind))) {
    if (std::optional<Finding> finding = checkDownload(*copy)) collector_.add(std::move(*finding));
  }
}

std::unique_ptr<emulator::LaunchObserver> WriteMarker::observe(const emulator::Launch& /*launch*/) {
  return std::make_unique<emulator::LaunchObserver>();
}

emulator::Subscription WriteMarker::subscribe(const emulator::Kernel& /*kernel*/, const emulator::Site& site) {
  const ptx::Space space = site.mnemonic().space();
  return {.definedness = site.instruction->hasEffect(ptx::kWrites) &&
                         (space == ptx::Space::Global || space == ptx::Space::Generic)};
}

}  // namespace cudaemu::analysis
