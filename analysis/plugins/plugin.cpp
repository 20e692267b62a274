// Each structure that a plugin is given is the base of one of ours, so its calls lead back here by a cast.

#include "analysis/plugins/plugin.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>

#include "analysis/common/names.h"
#include "analysis/common/per_program.h"
#include "analysis/plugins/library.h"
#include "analysis/source/registers.h"
#include "analysis/source/sites.h"
#include "emulator/tool/code.h"
#include "emulator/tool/launch.h"
#include "emulator/tool/views.h"
#include "ptx/ir/printer.h"

namespace cudaemu::analysis {
namespace {

using emulator::kWarpSize;
using emulator::Launch;
using emulator::Site;
using emulator::WarpView;

static_assert(CUDAEMU_READS_MEMORY == ptx::kReads && CUDAEMU_WRITES_MEMORY == ptx::kWrites &&
              CUDAEMU_JUMPS == ptx::kJumps);
static_assert(CUDAEMU_PARAM == static_cast<int>(emulator::Place::Param));
static_assert(CUDAEMU_REDUCTION == static_cast<int>(emulator::AccessKind::Reduction));

class Instruction : public cudaemu_instruction {
 public:
  Instruction(const emulator::Kernel& kernel, const Site& site)
      : cudaemu_instruction{},
        text_(ptx::print(kernel.image().module(), site.routine->code, *site.instruction)),
        frame_(ownFrame(kernel, site)) {
    index = site.id;
    effects = ptx::factsOf(site.instruction->opcode()).effects & (ptx::kReads | ptx::kWrites | ptx::kJumps);
    opcode = site.mnemonic().spelling.c_str();
    text = text_.c_str();
    function = frame_.function.c_str();
    file = frame_.file.c_str();
    line = frame_.line;
    std::vector<ptx::RegisterId> registers;
    site.instruction->collectUses(registers);
    const auto uses = static_cast<ptrdiff_t>(registers.size());
    site.instruction->collectDefinitions(registers);
    for (const ptx::RegisterId id : registers) names_.push_back(site.routine->code.registerName(id));
    for (const std::string& name : names_) lists_.push_back(name.c_str());
    lists_.insert(lists_.begin() + uses, nullptr);
    lists_.push_back(nullptr);
    sources = lists_.data();
    destinations = sources + uses + 1;
  }
  Instruction(const Instruction&) = delete;
  Instruction& operator=(const Instruction&) = delete;

 private:
  std::string text_;
  StackFrame frame_;
  std::vector<std::string> names_;
  std::vector<const char*> lists_;
};

struct Instructions {
  explicit Instructions(const emulator::Program& program) {
    for (const Site& site : program.sites) pointers.push_back(&all.emplace_back(*program.kernel, site));
  }

  std::deque<Instruction> all;
  std::vector<const cudaemu_instruction*> pointers;
};

class Plugin final : public emulator::Tool, public cudaemu_host {
 public:
  Plugin(const std::string& path, std::string given, Collector& findings, bool tellsAtOnce);

  std::unique_ptr<emulator::LaunchObserver> observe(const Launch& launch) override;

  emulator::Subscription subscribe(const emulator::Kernel& kernel, const Site& site) override {
    uint32_t events = CUDAEMU_ON_INSTRUCTION | CUDAEMU_ON_ACCESS;
    if (callbacks.subscribe != nullptr) {
      const Instruction instruction(kernel, site);
      const std::unique_lock turn = takeTurn();
      events = callbacks.subscribe(callbacks.state, demangle(kernel.name()).c_str(), &instruction);
    }
    emulator::Subscription wanted{.execution =
                                      (events & CUDAEMU_ON_INSTRUCTION) != 0 && callbacks.on_instruction != nullptr};
    if ((events & CUDAEMU_ON_ACCESS) != 0 && callbacks.on_access != nullptr)
      wanted.accesses.fill(emulator::Subscription::Delivery::Immediate);
    return wanted;
  }

  bool inspectsRegisters(const emulator::Kernel& /*kernel*/) override { return readsRegisters(); }
  bool readsRegisters() const { return (callbacks.flags & CUDAEMU_READS_REGISTERS) != 0; }
  void onExit() override { call(callbacks.on_exit); }

  template <class Callback, class... Arguments>
  void call(Callback callback, Arguments... given) {
    if (callback == nullptr) return;
    const std::unique_lock turn = takeTurn();
    callback(callbacks.state, given...);
  }

  const std::string name;
  Collector& collector;
  const bool immediate;
  cudaemu_plugin callbacks{};
  PerProgram<Instructions> known;

 private:
  std::unique_lock<std::mutex> takeTurn() {
    return (callbacks.flags & CUDAEMU_THREAD_SAFE) != 0 ? std::unique_lock<std::mutex>() : std::unique_lock(mutex_);
  }

  std::string arguments_;
  std::mutex mutex_;
  std::atomic<uint64_t> launches_ = 0;
};

class PluginLaunch final : public emulator::LaunchObserver, public cudaemu_launch {
 public:
  PluginLaunch(Plugin& owner, const Launch& launch, uint64_t ordinal)
      : cudaemu_launch{},
        plugin(owner),
        launch_(launch),
        signature_(demangle(launch.kernel().name())),
        findings_(owner.collector, owner.immediate) {
    number = ordinal;
    kernel = signature_.c_str();
    symbol = launch.kernel().name().c_str();
    std::ranges::copy(coordinatesOf(launch.config().grid), grid);
    std::ranges::copy(coordinatesOf(launch.config().block), block);
    shared_bytes = launch.kernel().shared().staticBytes() + launch.config().dynamicSharedBytes;
  }

  void onStart() override {
    listed_ = plugin.known.of(launch_.program(), [&] { return std::make_shared<Instructions>(launch_.program()); });
    stream = launch_.stream;
    instruction_count = static_cast<uint32_t>(listed_->pointers.size());
    instructions = listed_->pointers.data();
    plugin.call(plugin.callbacks.on_launch_begin, this);
  }

  void onEnd() override {
    plugin.call(plugin.callbacks.on_launch_end, this);
    findings_.flush();
  }

  std::unique_ptr<emulator::BlockObserver> observeBlocks() override;

  void report(const cudaemu_instruction* instruction, const std::optional<DevicePoint>& point, int severity,
              std::string_view kind, std::string_view message) const {
    const LaunchFindings::Key key{instruction == nullptr ? UINT64_MAX : instruction->index,
                                  std::hash<std::string_view>{}(kind), static_cast<uint64_t>(severity)};
    findings_.add(key, 1, [&] {
      std::vector<FindingSite> sites;
      if (point) {
        sites.push_back(deviceSite("instruction", "executes", launch_, *point));
      } else if (instruction != nullptr) {
        const Stack stack = deviceStack(launch_.kernel(), launch_.program().sites[instruction->index], nullptr);
        sites.push_back({.role = "instruction", .action = "found", .stack = stack, .instruction = instruction->text});
      }
      Finding finding = launchFinding(std::string(kind), message, launch_, std::move(sites));
      finding.severity = severity == CUDAEMU_WARNING ? Severity::Warning : Severity::Error;
      finding.notes.push_back(fmt::format("The plugin {} reports this as {}.", plugin.name, kind));
      return finding;
    });
  }

  Plugin& plugin;

 private:
  const Launch& launch_;
  std::string signature_;
  std::shared_ptr<const Instructions> listed_;
  mutable LaunchFindings findings_;
};

struct PluginWarp : cudaemu_warp {
  PluginWarp(const PluginLaunch& owner, const WarpView& running, const Site& at, emulator::Mask chosen)
      : cudaemu_warp{&owner, owner.instructions[at.id], {}, running.index, running.active, chosen},
        warp(const_cast<WarpView&>(running)),
        site(at) {
    std::ranges::copy(coordinatesOf(running.block.index()), block);
  }

  static const PluginWarp& of(const cudaemu_warp* given) { return *static_cast<const PluginWarp*>(given); }
  const PluginLaunch& owner() const { return *static_cast<const PluginLaunch*>(launch); }

  WarpView& warp;
  const Site& site;
};

class PluginBlock final : public emulator::BlockObserver {
 public:
  explicit PluginBlock(const PluginLaunch& launch) : launch_(launch), plugin_(launch.plugin) {}

  Verdict onInstruction(WarpView& warp, const Site& site) override {
    const PluginWarp told(launch_, warp, site, emulator::executingLanes(warp, *site.instruction));
    plugin_.call(plugin_.callbacks.on_instruction, &told);
    return Verdict::Proceed;
  }

  void beforeAccess(const WarpView& warp, const emulator::Access& access) override {
    const bool isConstant = access.allocation != nullptr && access.allocation->kind == emulator::MemoryKind::Constant;
    cudaemu_access described{isConstant ? uint32_t{CUDAEMU_CONSTANT} : static_cast<uint32_t>(access.place),
                             static_cast<uint32_t>(access.kind),
                             access.size,
                             {}};
    for (const unsigned lane : emulator::LanesOf{access.lanes}) described.addresses[lane] = access.address(lane);
    const PluginWarp told(launch_, warp, *access.site, access.lanes);
    plugin_.call(plugin_.callbacks.on_access, &told, &described);
  }

 private:
  const PluginLaunch& launch_;
  Plugin& plugin_;
};

std::unique_ptr<emulator::BlockObserver> PluginLaunch::observeBlocks() { return std::make_unique<PluginBlock>(*this); }

std::unique_ptr<emulator::LaunchObserver> Plugin::observe(const Launch& launch) {
  return std::make_unique<PluginLaunch>(*this, launch, ++launches_);
}

std::string_view textOf(const char* text) { return text == nullptr ? "" : text; }

int readRegister(const cudaemu_warp* given, const char* name, uint64_t* values) {
  const PluginWarp& told = PluginWarp::of(given);
  const auto id = registerNamed(told.site.routine->code, textOf(name));
  if (!id || !told.owner().plugin.readsRegisters()) return 0;
  const ptx::Operand operand = ptx::Operand::ofRegister(*id);
  for (unsigned lane = 0; lane < kWarpSize; ++lane) values[lane] = emulator::valueIn(told.warp, operand, lane);
  return 1;
}

int readMemory(const cudaemu_warp* given, uint32_t lane, uint64_t address, void* bytes, size_t size) {
  return lane < kWarpSize && PluginWarp::of(given).warp.peek(lane, address, bytes, size) ? 1 : 0;
}

void reportLane(const cudaemu_warp* given, uint32_t lane, int severity, const char* kind, const char* message) {
  const PluginWarp& told = PluginWarp::of(given);
  told.owner().report(told.instruction, pointOf(told.warp, told.site, lane % kWarpSize), severity, textOf(kind),
                      textOf(message));
}

void reportLaunch(const cudaemu_launch* launch, const cudaemu_instruction* instruction, int severity, const char* kind,
                  const char* message) {
  static_cast<const PluginLaunch*>(launch)->report(instruction, {}, severity, textOf(kind), textOf(message));
}

void reportIncomplete(const cudaemu_host* host, const char* reason) {
  const Plugin& plugin = *static_cast<const Plugin*>(host);
  plugin.collector.addIncomplete(fmt::format("the plugin {} says: {}", plugin.name, textOf(reason)));
}

Plugin::Plugin(const std::string& path, std::string given, Collector& findings, bool tellsAtOnce)
    : cudaemu_host{CUDAEMU_PLUGIN_VERSION, nullptr,         readRegister, readMemory, reportLane,
                   reportLaunch,           reportIncomplete},
      name(path.substr(path.rfind('/') + 1)),
      collector(findings),
      immediate(tellsAtOnce),
      arguments_(std::move(given)) {
  arguments = arguments_.c_str();
  if (const char* refusal = loadPlugin(path)(this, &callbacks))
    throw std::runtime_error(fmt::format("the plugin {} cannot start: {}", path, refusal));
}

}  // namespace

std::unique_ptr<emulator::Tool> makePlugin(const std::string& path, std::string arguments, Collector& collector,
                                           bool immediate) {
  return std::make_unique<Plugin>(path, std::move(arguments), collector, immediate);
}

}  // namespace cudaemu::analysis
