#include <algorithm>
#include <cstdio>
#include <utility>

#include "analysis/common/long_symbols.h"
#include "analysis/common/names.h"
#include "analysis/common/regex.h"
#include "analysis/debugger/control/control.h"
#include "analysis/reports/text.h"
#include "emulator/tool/code.h"
#include "emulator/tool/launch.h"

namespace cudaemu::analysis::debugger {
namespace {

using emulator::Kernel;

/// At full speed, races come to light only some time after the access. Nearly all show within a kernel's first blocks,
/// so each kernel is stepped for this many instructions, which takes a few hundredths of a second.
constexpr uint64_t kFirstSteps = 500'000;
constexpr std::chrono::milliseconds kHostPatience{200};

/// Atomics whose order shows in their results, and calls of `printf`, `malloc` or the device runtime.
bool dependsOnOrder(const Kernel& kernel) {
  const auto depends = [&](const ptx::Instruction& instruction) {
    const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
    if (mnemonic.opcode == ptx::Opcode::Atom || mnemonic.opcode == ptx::Opcode::Red)
      return mnemonic.space() != ptx::Space::Shared &&
             (mnemonic.has("exch") || mnemonic.has("cas") || std::ranges::any_of(mnemonic.types, ptx::isFloat));
    const ptx::Operand* callee = mnemonic.opcode == ptx::Opcode::Call ? emulator::calleeOf(instruction) : nullptr;
    if (callee == nullptr || !callee->is(ptx::Operand::Kind::Function)) return false;
    const ptx::Function& function = kernel.image().module().functions[callee->index];
    return !function.hasBody && function.name != "__assertfail";
  };
  return std::ranges::any_of(kernel.routines(), [&](const emulator::Routine& routine) {
    return std::ranges::any_of(routine.code.instructions, depends);
  });
}

/// A finding is of most use with all the variables that `-G` was given for, and only the interpreter keeps those. It
/// gets the launches that look as if they would take it a fraction of a second.
bool isWorthInterpreting(const emulator::Launch& launch) {
  constexpr double kMostInstructions = 2e7;
  constexpr double kTurnsOfALoop = 64;
  double instructions = 0;
  for (const emulator::Routine& routine : launch.kernel().routines()) {
    const ptx::ControlFlowGraph cfg(routine.code);
    instructions += static_cast<double>(routine.code.instructions.size());
    for (const ptx::BasicBlock& block : cfg.blocks) {
      for (const ptx::BlockId next : block.successors) {
        if (cfg.blocks[next].begin < block.end) instructions += kTurnsOfALoop * (block.end - cfg.blocks[next].begin);
      }
    }
  }
  return instructions * launch.warpsPerBlock() * static_cast<double>(launch.config().grid.volume()) < kMostInstructions;
}

class KernelDebugger final : public Debugger {
 public:
  KernelDebugger(Collector& collector, Options options) : shared_(collector, std::move(options)) {
    collector.watchSightings([this](const Finding& finding) { onSighting(finding); });
  }

  std::unique_ptr<emulator::LaunchObserver> observe(const emulator::Launch& launch) override {
    const std::scoped_lock lock(shared_.mutex);
    const bool isHostStep = shared_.options.takeHostStep();
    Requests& requests = shared_.session.requests;
    if (isHostStep) std::tie(requests.stopsAtNextKernel, requests.wish) = std::pair(true, Requests::Wish::None);
    if (shared_.isDetached()) return nullptr;
    KernelNotes& notes = notesOn(launch.kernel());
    const bool mayStop =
        shared_.resolveBreakpoints(launch.kernel(), notes) || notes.isAttached || requests.stopsAtNextKernel ||
        std::ranges::any_of(requests.breakpoints, [](const auto& each) { return each.second.watch != nullptr; });
    const bool isDescribed = shared_.options.hasCheckers && launch.kernel().image().module().isDebugBuild();
    const bool keeps = mayStop || notes.isStepped || (isDescribed && isWorthInterpreting(launch));
    if (std::exchange(notes.keepsRegisters, keeps) != keeps) ++revision_;
    return Control::make(shared_, launch, notes, isHostStep);
  }

  unsigned revision() const override { return revision_; }

  bool inspectsRegisters(const Kernel& kernel) override {
    const std::scoped_lock lock(shared_.mutex);
    return notesOn(kernel).keepsRegisters;
  }

  void holdHost(const emulator::Operation& launch) override {
    std::unique_lock lock(shared_.mutex);
    if (shared_.running.contains(letGo_)) return;
    letGo_ = nullptr;
    while (!shared_.launchEnded.wait_for(lock, kHostPatience, [&] { return !shared_.running.contains(&launch); })) {
      if (shared_.hasProgressed.exchange(false)) continue;
      letGo_ = &launch;
      return;
    }
  }

  bool interrupt() override { return shared_.isAtPrompt || !shared_.isInterrupted.exchange(true); }

 private:
  KernelNotes& notesOn(const Kernel& kernel) {
    std::unique_ptr<KernelNotes>& notes = notes_[&kernel];
    if (notes && !notes->image.expired()) return *notes;
    const Options& options = shared_.options;
    const Regex filter(options.kernelFilter);
    const bool isAttached =
        options.alwaysAttaches && (namesKernel(filter, kernel.name()) || filter.isIn(kernel.name()));
    const bool isStepped =
        isAttached || std::ranges::count(shared_.session.requests.steppedKernels, kernel.name()) != 0;
    notes = std::make_unique<KernelNotes>();
    notes->image = kernel.image().weak_from_this();
    notes->isAttached = isAttached;
    notes->isStepped = isStepped;
    notes->dependsOnOrder = dependsOnOrder(kernel);
    notes->stepsLeft = !options.hasCheckers ? 0 : isStepped ? UINT64_MAX : kFirstSteps;
    return *notes;
  }

  void onSighting(const Finding& finding) {
    const std::scoped_lock lock(shared_.mutex);
    if (shared_.isDetached() || !seen_.insert(finding.identity()).second) return;
    if (std::ranges::none_of(finding.sites, [](const FindingSite& site) { return site.thread.has_value(); }))
      return stopOnHost(finding);
    shared_.unseen.push_back(finding);
    shared_.hasUnseen = true;
    // A deadlock is found between turns, so it waits for `onFault`.
    if (Control* control = shared_.stepping; control != nullptr && finding.kind != "deadlock") control->stopAtFinding();
  }

  /// For a finding that has no guilty thread. A leak shows only when there is nothing left to stop.
  void stopOnHost(const Finding& finding) {
    if (finding.kind == "leak") return;
    std::fflush(stdout);
    shared_.show(finding);
    if (shared_.options.stopInHostDebugger()) return;
    Session& session = shared_.session;
    session.say(finding.isRace() ? "[Stopped after both sides of the race. To stop at an access, break at its line]"
                                 : "[Stopped with no thread in focus]");
    session.isOnHost = true;
    session.requests.stopsAtNextKernel |= shared_.converse(nullptr).kind != Resume::Kind::Continue;
    session.isOnHost = false;
  }

  Shared shared_;
  std::map<const Kernel*, std::unique_ptr<KernelNotes>> notes_;
  std::set<std::string> seen_;
  const emulator::Operation* letGo_ = nullptr;
  std::atomic<unsigned> revision_ = 0;
};

}  // namespace

KernelMap& Shared::mapOf(const Kernel& kernel, KernelNotes& notes) {
  if (!notes.map) notes.map.emplace(kernel, session.symbolsOf(kernel.image().sharedModule()));
  return *notes.map;
}

bool Shared::resolveBreakpoints(const Kernel& kernel, KernelNotes& notes) {
  const auto& all = session.requests.breakpoints;
  std::erase_if(notes.targets, [&](const auto& target) { return !all.contains(target.second.first); });
  for (auto each = all.upper_bound(notes.lastResolved); each != all.end(); ++each) {
    if (each->second.watch) continue;
    KernelMap& map = mapOf(kernel, notes);
    const Spec& asked = each->second.spec;
    const Spec spec = each->second.isPending ? map.symbols.resolve(asked).value_or(asked) : asked;
    uint32_t firstSite = 0;
    for (const emulator::Routine& routine : kernel.routines()) {
      for (const auto [position, level] : map.of(routine).find(spec))
        notes.targets.insert({firstSite + position, {each->first, level}});
      firstSite += static_cast<uint32_t>(routine.code.instructions.size());
    }
  }
  notes.lastResolved = session.requests.lastNumber;
  return std::ranges::any_of(notes.targets, [&](const auto& target) { return all.at(target.second.first).isEnabled; });
}

void Shared::show(const Finding& finding) const {
  if (options.isNews(finding)) session.say(analysis::toText(finding));
}

Resume Shared::converse(Stop* stop) {
  isAtPrompt = true;
  const Resume resume = session.converse(stop);
  isAtPrompt = isInterrupted = false;
  hasProgressed = true;
  if (session.requests.wish > Requests::Wish::Finish) {
    collector.settle();
    options.endProgram();
  }
  return resume;
}

std::unique_ptr<Debugger> Debugger::make(Collector& collector, Options options) {
  return std::make_unique<KernelDebugger>(collector, std::move(options));
}

}  // namespace cudaemu::analysis::debugger
