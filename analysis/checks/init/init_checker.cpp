#include "analysis/checks/init/init_checker.h"

#include <fmt/core.h>

#include <utility>

#include "analysis/checks/init/fresh_pieces.h"
#include "analysis/checks/init/padding.h"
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

ptx::Family familyOf(const emulator::Site& site) { return ptx::factsOf(site.instruction->opcode()).family; }

std::string actionOf(const UndefinedOrigin& origin) {
  switch (familyOf(*origin.site)) {
    case ptx::Family::Collective: return "shuffles";
    case ptx::Family::Matrix: return "loads it in a matrix";
    case ptx::Family::Async: return origin.site->semantics().isReduction ? "reads it" : "copies it";
    default: return "reads " + counted(origin.size, "byte");
  }
}

/// A load may take written bytes too. Some may have been written since.
uint64_t firstUnwrittenOf(const UndefinedOrigin& origin) {
  const uint64_t begin = origin.address - origin.allocation->base;
  const uint64_t end = std::min(begin + origin.size, origin.allocation->accessible.load());
  const uint64_t found = origin.allocation->written ? origin.allocation->written->find(begin, end, false) : end;
  return found == end ? begin : found;
}

/// To clear memory that is partly filled would only hide the bug.
std::string hintOnUnwritten(const Allocation& allocation, uint64_t unwritten, uint64_t elementSize) {
  const uint64_t size = allocation.accessible;
  // The launch may have written that byte, and those after it, since the read.
  const uint64_t filled = allocation.written ? allocation.written->find(0, unwritten, false) : 0;
  if (filled != 0 && filled * elementSize == size && suggestsElements(filled, size))
    return fmt::format(
        "only the first {} of its {} bytes were written; give the size of the copy that fills it in bytes, not in "
        "elements",
        filled, size);
  if (filled != 0)
    return "other parts of it were written; check the size of the copy, or the grid of the kernel, that should fill "
           "this part";
  const char* maker = allocation.kind == emulator::MemoryKind::Variable ? "cuMemCreate" : allocation.made.host.call;
  if (maker != nullptr && (maker == std::string_view("PyTorch") || maker == std::string_view("CuPy")))
    return "empty() does not clear memory; use zeros(), or write every element first";
  return fmt::format("{}() does not clear memory; fill it first, with a copy or cudaMemset()",
                     maker == nullptr ? "malloc" : maker);
}

Finding describeUse(const WarpView& warp, const UndefinedUse& use, FreshPieces* pieces) {
  constexpr std::array kActions{"branches on it", "makes an address of it", "uses it in an atomic",
                                "passes it to a call", "stores a result of it"};
  const emulator::Launch& launch = warp.launch();
  const UndefinedOrigin& origin = use.origin;
  std::vector sites{
      deviceSite("read", actionOf(origin), launch, {origin.site, origin.path, origin.block, origin.thread})};
  if (origin.load != nullptr) {
    sites.push_back(deviceSite("read", "loads the copy", launch,
                               {origin.load, origin.loadPath, warp.block.index(), origin.loadThread}));
  }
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
    finding.notes = {fmt::format("No value was ever written at byte {} of {}.", firstUnwrittenOf(origin),
                                 describe(*origin.allocation))};
    addTouch(finding, 0, *origin.allocation, origin.address, origin.size);
    finding.hint = hintOnUnwritten(*origin.allocation, firstUnwrittenOf(origin), origin.size);
    if (pieces != nullptr && pieces->isPool(*origin.allocation)) {
      finding.notes.emplace_back("That is a pool. What was written before a piece was handed out does not count.");
      finding.hint = "fill the piece after taking it, or declare its contents with nvtxMemCudaMarkInitialized()";
    }
  } else if (origin.isOfTensorMemory) {
    finding.notes = {fmt::format("Nothing had written lane {}, column {} of tensor memory since it was allocated.",
                                 origin.address >> 16, origin.address & 0xffff)};
    finding.hint = origin.site->instruction->opcode() == ptx::Opcode::Tcgen05Mma
                       ? "give the first tcgen05.mma of each tile a false enable-input-d, and write its other operands "
                         "in full"
                       : "load only the columns and lanes that a product or a store has written";
  } else if (origin.place == Place::Shared) {
    finding.notes = {
        fmt::format("No thread of the block had written {}.", describeShared(launch, origin.address, origin.size))};
    if (familyOf(*origin.site) == ptx::Family::Async) finding.notes.emplace_back("That index counts bytes.");
    addSharedTouch(finding, 0, launch, static_cast<int64_t>(origin.address % emulator::kSharedLimit), origin.size);
    finding.hint =
        "shared memory starts with garbage in each block; write every element that is read, and put __syncthreads() "
        "between that and the read if there is none";
  } else {
    finding.notes = {"The thread had not written that part of its local variables."};
    finding.hint = "initialise the whole array where it is declared";
  }
  if (origin.isMultiplied) {
    finding.notes.emplace_back(
        "A tensor core took it in. Even a factor of zero does not cancel a float, since it may be a NaN.");
  }
  if (const KnownFinding* known = knownUseIn(launch.kernel(), use)) {
    finding.knownReason = reasonOf(*known);
    finding.hint.clear();
  }
  return finding;
}

class InitObserver : public emulator::LaunchObserver {
 public:
  InitObserver(Collector& collector, InitChecker::Options options, std::atomic<bool>& wasCutShort,
               HostTouches& hostTouches, const emulator::Launch& launch)
      : options_(options),
        wasCutShort_(wasCutShort),
        hostTouches_(hostTouches),
        launch_(launch),
        findings_(collector, options.immediate) {}

  void onStart() override { hostTouches_.catchUpFor(launch_); }

  void onUndefinedUse(const WarpView& warp, const UndefinedUse& use) override {
    if (isShuffle(use.origin) ? !options_.shuffles : !options_.memory) return;
    findings_.add({use.origin.site->id, reinterpret_cast<uint64_t>(use.origin.path), 0}, 1,
                  [&] { return describeUse(warp, use, options_.pieces); });
  }
  void onFault(const WarpView& /*warp*/, const emulator::Fault& fault) override {
    if (emulator::endsLaunch(fault.kind)) wasCutShort_ = true;
  }
  Role roleIn(emulator::Trial& /*trial*/) override { return Role::Joins; }
  void onEnd() override { findings_.flush(); }

 private:
  InitChecker::Options options_;
  std::atomic<bool>& wasCutShort_;
  HostTouches& hostTouches_;
  const emulator::Launch& launch_;
  LaunchFindings findings_;
};

bool hasHoles(const Allocation* allocation) { return allocation != nullptr && allocation->unwritten != 0; }

uint64_t offsetOf(const emulator::Strided& side, const emulator::Box& box, uint64_t row) {
  return static_cast<uint64_t>(side.row(box, row) - side.allocation->bytes);
}

std::optional<Finding> checkDownload(const emulator::Copy& copy) {
  const Allocation& allocation = *copy.from.allocation;
  const std::optional<Hole> hole = firstMissingIn(copy.from, copy.box);
  if (!hole) return std::nullopt;
  Finding finding{.kind = "uninitialized-read",
                  .severity = Severity::Warning,
                  .message = "copy of uninitialised memory to the host",
                  .sites = {hostSite("copy", "copied", copy.caller)},
                  .notes = {fmt::format("No value was ever written to {} from byte {} of {}.",
                                        counted(hole->size, "byte"), hole->offset, describe(allocation))},
                  .hint = "check that the grid covers all elements, or copy only the part that was filled"};
  addTouch(finding, 0, allocation, allocation.base + hole->offset, hole->size);
  addGraphLaunch(finding.sites, copy.caller);
  addHistory(finding.sites, allocation);
  return finding;
}

std::string hintOnArgument(const emulator::Computation& computation, const Allocation& allocation, bool isResult) {
  if (std::string_view(computation.caller.call).find("scal") != std::string_view::npos)
    return "a factor of zero does not clear memory, since it may hold a NaN; use cudaMemset()";
  if (allocation.written->find(0, allocation.size, true) != allocation.size)
    return "other parts of it were written; check the sizes and the leading dimension against what filled it";
  return isResult ? "the call adds to this argument; fill it first, or let beta be 0 if the call has one"
                  : hintOnUnwritten(allocation, 0, 1);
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
          .hint = hintOnArgument(computation, *side.allocation, isWritten)};
      if (computation.advice != nullptr) finding.hint = computation.advice;
      addGraphLaunch(finding.sites, computation.caller);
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

void markResults(const emulator::Computation& computation) {
  struct Element {
    const Allocation* allocation;
    uint64_t offset;
    unsigned size;
    uint64_t bits;
  };
  std::vector<Element> unwritten;
  for (const auto& [to, from, box] : computation.moves) {
    const auto size = static_cast<unsigned>(box.width);
    for (uint64_t n = 0; hasHoles(from.allocation) && to.allocation->written && n < box.height; ++n) {
      const uint64_t bits = from.allocation->written->read(offsetOf(from, box, 0) + n * from.rowPitch, size);
      if (bits != (uint64_t{1} << size) - 1)
        unwritten.push_back({to.allocation, offsetOf(to, box, 0) + n * to.rowPitch, size, bits});
    }
  }
  for (const auto& [side, box, isWritten, input] : computation.operands) {
    if (isWritten && hasHoles(side.allocation))
      markDestination(emulator::Fill({}, computation.device, side, box, 0), nullptr);
  }
  for (const auto& [allocation, offset, size, bits] : unwritten)
    allocation->unwritten -= allocation->written->write(offset, size, bits);
  for (const auto& [side, box, isWritten, input] : computation.holes) {
    for (uint64_t row = 0; side.allocation->written && row < box.rows(); ++row)
      side.allocation->unwritten -= side.allocation->written->fill(offsetOf(side, box, row), box.width, false);
  }
}

}  // namespace

std::unique_ptr<emulator::LaunchObserver> InitChecker::observe(const emulator::Launch& launch) {
  if (!launch.mustStop()) wasCutShort_ = false;
  return std::make_unique<InitObserver>(collector_, options_, wasCutShort_, hostTouches_, launch);
}

emulator::Subscription InitChecker::subscribe(const emulator::Kernel& /*kernel*/, const emulator::Site& site) {
  const ptx::Space space = site.mnemonic().space();
  return {.definedness = space != ptx::Space::Param && space != ptx::Space::Const};
}

void InitChecker::onAllocate(Allocation& allocation) {
  // Variables start at zero, and the program's own pages count as written.
  const bool isHosts = HostTouches::appliesTo(allocation);
  if (!options_.memory ||
      (!isHosts && allocation.kind != emulator::MemoryKind::Device && allocation.kind != emulator::MemoryKind::Heap))
    return;
  allocation.written = std::make_unique<emulator::WrittenBytes>(true);
  allocation.written->grow(allocation.size);
  allocation.unwritten = static_cast<int64_t>(allocation.size);
  if (isHosts) hostTouches_.add(allocation);
}

void InitChecker::onFree(Allocation& allocation) {
  if (HostTouches::appliesTo(allocation)) hostTouches_.remove(allocation);
  allocation.unwritten = 0;
  if (allocation.written) allocation.written->discard();
}

void InitChecker::onComplete(emulator::Operation& operation) {
  if (const auto* computation = dynamic_cast<const emulator::Computation*>(&operation)) {
    for (const auto& operand : computation->operands) hostTouches_.catchUp(operand.side, operand.box);
    if (std::optional<Finding> finding = wasCutShort_ ? std::nullopt : checkInputs(*computation))
      collector_.add(std::move(*finding));
    markResults(*computation);
  }
  const auto* transfer = dynamic_cast<const emulator::Transfer*>(&operation);
  if (transfer == nullptr || transfer->box.volume() == 0) return;
  const auto* copy = dynamic_cast<const emulator::Copy*>(transfer);
  if (copy != nullptr) hostTouches_.catchUp(copy->from, copy->box);
  const Allocation* to = transfer->to.allocation;
  const bool isDownload = to == nullptr || emulator::isHostVisible(to->kind);
  const bool copiesHoles = copy != nullptr && hasHoles(copy->from.allocation);
  if (to != nullptr && to->written && (hasHoles(to) || (copiesHoles && !isDownload)))
    markDestination(*transfer, copiesHoles && !isDownload ? &copy->from : nullptr);
  if (isDownload && copiesHoles && !wasCutShort_ && copy->from.allocation->kind != emulator::MemoryKind::Pinned) {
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
