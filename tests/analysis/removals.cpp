// The tools of a copy of the runtime, for tests/launcher/test_memory_model.py. Before each kernel's first launch, they
// rehearse it once for each barrier, fence, wait, acquire and release that it executes, with that one removed, and
// print what the race detector and the reference model make of the same execution.

#include <fmt/ranges.h>

#include <thread>

#include "analysis/checks/races/race_detector.h"
#include "emulator/execution/grid.h"
#include "emulator/memory/address_space.h"
#include "emulator/program/image.h"
#include "emulator/scheduling/scheduler.h"
#include "ocelot_like/process/tools.h"
#include "ptx/parser/parser.h"
#include "tests/analysis/reference_model.h"

namespace cudaemu::tests {
namespace {

using emulator::Access;
using emulator::Launch;
using ptx::Opcode;

/// What a launch does with nothing removed.
struct Script {
  bool isComplete = false;
  std::set<uint32_t> lines;  ///< Of the PTX that synchronises or accesses memory.
  uint64_t steps = 0;
};

/// Puts memory back after a rehearsal, and ends one that spins because of what was removed.
class Stagehand : public emulator::Tool {
 public:
  explicit Stagehand(Script& script) : script_(script) {}

  void restore() const {
    for (const auto& [allocation, bytes] : saved_) std::ranges::copy(bytes, allocation->bytes);
  }

  std::unique_ptr<emulator::LaunchObserver> observe(const Launch& /*launch*/) override {
    return std::make_unique<Launches>(*this);
  }

  emulator::Subscription subscribe(const emulator::Kernel& /*kernel*/, const emulator::Site& site) override {
    emulator::Subscription wanted{.synchronisation =
                                      !script_.isComplete || site.instruction->opcode() != Opcode::BarSync};
    wanted[emulator::Place::Global] = wanted[emulator::Place::Shared] = emulator::Subscription::Delivery::Immediate;
    return wanted;
  }

 private:
  struct Blocks : emulator::BlockObserver {
    explicit Blocks(Stagehand& owner) : hand(owner) {}

    void beforeAccess(const emulator::WarpView& warp, const Access& access) override {
      if (const emulator::Allocation* memory = access.allocation; memory && access.kind != emulator::AccessKind::Load)
        hand.saved_.try_emplace(memory, memory->bytes, memory->bytes + memory->size);
      note(warp.block, access.site);
    }
    void onSynchronise(const emulator::BlockView& block, const emulator::Synchronisation& event) override {
      note(block, event.site);
    }
    void note(const emulator::BlockView& block, const emulator::Site* site) {
      Script& script = hand.script_;
      if (!script.isComplete) {
        ++script.steps;
        if (site != nullptr) script.lines.insert(site->instruction->line);
      } else if (++hand.steps_ > 2 * script.steps + 10'000) {
        block.launch.device().setFault(emulator::FaultKind::Timeout);
      }
    }

    Stagehand& hand;
  };

  struct Launches : emulator::LaunchObserver {
    explicit Launches(Stagehand& owner) : hand(owner) {}
    std::unique_ptr<emulator::BlockObserver> observeBlocks() override { return std::make_unique<Blocks>(hand); }
    Stagehand& hand;
  };

  Script& script_;
  uint64_t steps_ = 0;
  std::map<const emulator::Allocation*, std::vector<std::byte>> saved_;
};

/// What takes an instruction's place, if it is one to remove.
std::optional<ptx::Instruction> without(ptx::Instruction instruction) {
  static const ptx::Module kStandIns =
      ptx::parse(".version 9.0 .target sm_90 .entry k() { .reg .pred p; pmevent 0; setp.eq.u32 p, 0, 0; }");
  const std::vector<ptx::Instruction>& standIns = kStandIns.functions[0].instructions;
  switch (instruction.opcode()) {
    case Opcode::BarSync:
    case Opcode::BarArrive:
    case Opcode::BarWarpSync:
    case Opcode::BarrierClusterWait:
    case Opcode::CpAsyncMbarrierArrive:
    case Opcode::CpAsyncWaitAll:
    case Opcode::CpAsyncWaitGroup:
    case Opcode::CpAsyncBulkWaitGroup:
    case Opcode::Fence:
    case Opcode::Membar: return standIns[0];
    case Opcode::MbarrierTestWait:
    case Opcode::MbarrierTryWait:
      instruction.mnemonic = standIns[1].mnemonic;
      instruction.operands = {instruction.operands[0], ptx::Operand::ofInteger(0), ptx::Operand::ofInteger(0)};
      return instruction;
    default: break;
  }
  const ptx::Ordering ordering = emulator::Site{nullptr, &instruction}.ordering();
  if (ordering != ptx::Ordering::Acquire && ordering < ptx::Ordering::Release) return std::nullopt;
  auto relaxed = std::make_shared<ptx::Mnemonic>(*instruction.mnemonic);
  relaxed->ordering = relaxed->semantics.ordering = ptx::Ordering::Relaxed;
  instruction.mnemonic = relaxed;
  return instruction;
}

/// Runs `module`'s version of a launch on the program's memory. Prints what was removed, how it ended, and both
/// verdicts.
void rehearse(const Launch& original, const std::shared_ptr<const ptx::Module>& module, std::string_view removed,
              Script& script) {
  analysis::Collector collector;
  analysis::RaceDetector detector(collector, {.ignoreIrrelevantWrites = false});
  ReferenceModel reference;
  Stagehand stagehand(script);
  const std::vector<emulator::Tool*> tools{&detector, &reference, &stagehand};
  const emulator::Machine& real = original.device().machine;
  emulator::Scheduler scheduler(1, tools);
  emulator::Machine machine{real.memory, scheduler, tools, real.instructions};
  machine.timeoutSeconds = 10;
  emulator::Device device(machine, 0, {});
  device.stackLimit = original.device().stackLimit.load();
  const auto image = std::make_shared<emulator::Image>(device, module);
  const auto launch = std::make_shared<emulator::Grid>(*image->kernel(original.kernel().name()), original.config(),
                                                       emulator::HostStack{});
  scheduler.submit(launch, {});
  scheduler.wait(*launch);
  while (launch.use_count() > 1) std::this_thread::yield();  // The worker lets go last.
  stagehand.restore();

  std::set<std::string> found;
  for (const analysis::Finding& finding : collector.report().findings) {
    if (finding.isRace() && finding.severity == analysis::Severity::Error) found.insert(finding.kind);
  }
  fmt::print(stderr, "rehearsal\t{}\t{}\t{}\t{}\n", removed,
             device.fault() == emulator::FaultKind::None ? "ran" : "failed", fmt::join(found, " "),
             fmt::join(reference.races(), " "));
}

struct Rehearsals : emulator::LaunchObserver {
  explicit Rehearsals(const Launch& watched) : launch(watched) {}

  void onStart() override {
    const auto module = std::make_shared<ptx::Module>(launch.kernel().image().module());
    Script script;
    rehearse(launch, module, "nothing", script);
    script.isComplete = true;
    for (ptx::Function& function : module->functions) {
      for (ptx::Instruction& instruction : function.instructions) {
        const auto standIn = script.lines.contains(instruction.line) ? without(instruction) : std::nullopt;
        if (!standIn) continue;
        const ptx::Instruction removed = std::exchange(instruction, *standIn);
        rehearse(launch, module, fmt::format("{} on line {}", removed.mnemonic->spelling, removed.line), script);
        instruction = removed;
      }
    }
  }

  const Launch& launch;
};

struct Director : emulator::Tool {
  /// More take the reference model seconds for each rehearsal. Only the histogram in Thrust's sort has more.
  static constexpr uint64_t kMostBlocks = 100;

  std::unique_ptr<emulator::LaunchObserver> observe(const Launch& launch) override {
    if (launch.config().grid.volume() > kMostBlocks) return nullptr;
    return seen.insert(&launch.kernel()).second ? std::make_unique<Rehearsals>(launch) : nullptr;
  }

  std::set<const emulator::Kernel*> seen;
};

}  // namespace
}  // namespace cudaemu::tests

namespace cudaemu::process {

std::vector<std::unique_ptr<emulator::Tool>> makeTools(const config::Configuration& /*configuration*/,
                                                       const std::atomic<bool>& /*isMeasuring*/,
                                                       const std::atomic<bool>& /*hasConcurrency*/,
                                                       analysis::Collector& /*collector*/) {
  std::vector<std::unique_ptr<emulator::Tool>> tools;
  tools.push_back(std::make_unique<tests::Director>());
  return tools;
}

}  // namespace cudaemu::process
