// Chooses the launches to trace, and keeps the account of them.

#include "analysis/traces/tracer.h"

#include <fmt/core.h>

#include <filesystem>
#include <set>
#include <utility>

#include "analysis/common/long_symbols.h"
#include "analysis/common/names.h"
#include "analysis/common/per_program.h"
#include "analysis/common/regex.h"
#include "analysis/traces/manifest.h"
#include "analysis/traces/recorder.h"
#include "emulator/tool/launch.h"
#include "emulator/tool/memory.h"
#include "emulator/tool/operations.h"

namespace cudaemu::analysis::traces {
namespace {

namespace fs = std::filesystem;
using emulator::Launch;

/// For a kernel that `TracerOptions::resources` lacks.
constexpr unsigned kAssumedRegisters = 32;
constexpr unsigned kMostRegisters = 255;
constexpr unsigned kRegistersPerMultiprocessor = 65536;
constexpr size_t kMostUploads = 4096;

class Tracer final : public emulator::Tool {
 public:
  Tracer(std::unique_ptr<Format> written, TracerOptions chosen, const std::atomic<bool>& isOn, Collector& collector)
      : format(std::move(written)),
        options(std::move(chosen)),
        isOn_(isOn),
        collector_(collector),
        kernels_(options.kernels) {}

  std::unique_ptr<emulator::LaunchObserver> observe(const Launch& launch) override;
  emulator::Subscription subscribe(const emulator::Kernel& /*kernel*/, const emulator::Site& site) override {
    return recorderSubscription(site);
  }

  void onSubmit(emulator::Operation& operation, std::span<const emulator::OperationPtr> /*predecessors*/) override {
    if (const auto* copy = dynamic_cast<const emulator::Copy*>(&operation)) noteCopy(*copy);
    if (isOn_ && dynamic_cast<const emulator::Computation*>(&operation) != nullptr)
      noteLibraryCall(operation.caller.call == nullptr ? "a library" : operation.caller.call);
  }

  void onExit() override {
    const std::scoped_lock lock(mutex_);
    rest_.isFinished = true;
    if (folder_) save();
  }

  bool hasFailed() {
    const std::scoped_lock lock(mutex_);
    return !rest_.failure.empty();
  }

  /// Lists a launch whose files are complete, unless there was a `failure`. Returns whether they are to stay.
  bool conclude(const TracedLaunch& launch, std::string listed, const std::string& failure) {
    const std::scoped_lock lock(mutex_);
    const std::string name = functionName(launch.shape.symbol);
    const std::string which = fmt::format("launch {}, of {}()", launch.shape.number, name);
    open_.erase(launch.shape.number);
    bool isKept = failure.empty() && launch.totals.blocks != 0;
    if (!failure.empty()) stop(which, failure);
    try {
      if (isKept) folder_->add(launch, std::move(listed));
      if (isKept) folder_->save(rest_, oldestOpen());
    } catch (const std::exception& error) {
      folder_->drop(launch.shape.number);
      stop(which, error.what());
      isKept = false;
    }
    if (!isKept) {
      ++rest_.skippedLaunches[name];
      return false;
    }
    collector_.addMeasurements(
        {.traces = {{folder_->path(), {std::string(format->name), 1, launch.totals.instructions}}}});
    if (launch.cut == "cancelled") {
      collector_.addIncomplete(
          fmt::format("the {} format cannot cancel blocks, so the trace of {}() lacks those whose "
                      "work others took with clusterlaunchcontrol",
                      format->name, name));
    }
    if (launch.cut == "formatLimit") {
      collector_.addIncomplete(fmt::format(
          "the {} trace of {}() has only the first {} of its {} blocks, which is the format's limit; set maxBlocks, or "
          "use --trace accelsim",
          format->name, name, format->mostBlocks, launch.shape.grid.volume()));
    }
    return true;
  }

  void saveNow() {
    const std::scoped_lock lock(mutex_);
    save();
  }

  const std::unique_ptr<Format> format;
  TracerOptions options;
  PerProgram<Listing> listings;
  std::atomic<uint64_t> bufferedWarps = 0;

 private:
  bool chooses(const std::string& symbol) {
    if (!isOn_ || !namesKernel(kernels_, symbol)) return false;
    ++matches_;
    if (matches_ < options.firstLaunch || (options.lastLaunch != 0 && matches_ > options.lastLaunch)) return false;
    if (!options.quotas) return true;
    uint64_t& left = (*options.quotas)[symbol];
    return left != 0 && left-- != 0;
  }

  /// A process that has nothing to tell leaves the folder to others.
  bool claimFolder() {
    if (folder_ || !rest_.failure.empty()) return rest_.failure.empty();
    try {
      folder_.emplace(options.folder, *format, options.command).save(rest_, 0);
      if (folder_->path() != options.folder)
        options.say(
            fmt::format("note: {} holds another trace, so this one goes to {}", options.folder, folder_->path()));
    } catch (const std::exception& error) {
      stop("every launch", error.what());
    }
    return rest_.failure.empty();
  }

  void stop(const std::string& lost, const std::string& why) {
    if (!rest_.failure.empty()) return;
    rest_.failure = fmt::format("it lacks {}, and all that follows: {}", lost, why);
    collector_.addIncomplete(
        fmt::format("the {} trace is cut; {}; make room, or trace less with the keys in docs/traces.md", format->name,
                    rest_.failure));
  }

  uint64_t oldestOpen() const { return open_.empty() ? UINT64_MAX : *open_.begin(); }

  void save() {
    try {
      folder_->save(rest_, oldestOpen());
    } catch (const std::exception& error) {
      stop("the end of its manifest", error.what());
    }
  }

  void noteCopy(const emulator::Copy& copy) {
    const emulator::Allocation* to = copy.to.allocation;
    const bool isFromHost = copy.from.allocation == nullptr || isHostVisible(copy.from.allocation->kind);
    if (!isFromHost || to == nullptr || isHostVisible(to->kind)) return;
    const std::scoped_lock lock(mutex_);
    if (uploads_.size() < kMostUploads)
      uploads_.emplace_back(to->base + static_cast<uint64_t>(copy.to.bytes - to->bytes), copy.to.span(copy.box));
  }

  void noteLibraryCall(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    const bool isFirst = rest_.libraryCalls[name]++ == 0;
    if (isFirst)
      options.say(fmt::format("note: {} runs as host code, and so is not in the {} trace", name, format->name));
    if (claimFolder()) save();
  }

  LaunchShape shapeOf(const Launch& launch) {
    const emulator::LaunchConfig& config = launch.config();
    const emulator::Kernel& kernel = launch.kernel();
    const auto given = options.resources.find(kernel.name());
    const Resources resources =
        given != options.resources.end() ? given->second : Resources{kAssumedRegisters, kernel.shared().staticBytes()};
    const unsigned threads = launch.warpsPerBlock() * emulator::kWarpSize;
    const unsigned registers =
        std::clamp(resources.registers, 1U, std::min(kMostRegisters, kRegistersPerMultiprocessor / threads));
    uint64_t localBytes = kernel.routines().size() == 1 ? 0 : launch.device().stackLimit.load();
    for (const emulator::Routine& routine : kernel.routines()) localBytes += routine.frameBytes;
    return {.number = launches_,
            .symbol = kernel.name(),
            .grid = config.grid,
            .block = config.block,
            .warpsPerBlock = launch.warpsPerBlock(),
            .sharedBytes = resources.sharedBytes + config.dynamicSharedBytes,
            .localBytes = emulator::roundUp(localBytes, 16),
            .registers = registers,
            .residentBlocks = std::min(config.residentBlocks, kRegistersPerMultiprocessor / (registers * threads)),
            .uploads = std::exchange(uploads_, {})};
  }

  const std::atomic<bool>& isOn_;
  Collector& collector_;
  const Regex kernels_;
  std::mutex mutex_;
  std::optional<TraceFolder> folder_;
  Manifest rest_;
  uint64_t launches_ = 0;
  uint64_t matches_ = 0;
  std::set<uint64_t> open_;  ///< The launches that are being traced.
  std::vector<std::pair<uint64_t, uint64_t>> uploads_;
};

bool hasInstruction(const emulator::Kernel& kernel, auto fits) {
  return std::ranges::any_of(kernel.routines(), [&](const emulator::Routine& routine) {
    return std::ranges::any_of(routine.code.instructions, fits);
  });
}

bool cancelsBlocks(const ptx::Instruction& instruction) { return instruction.opcode() == ptx::Opcode::ClcTryCancel; }
bool usesTensorMemory(const ptx::Instruction& instruction) { return instruction.hasEffect(ptx::kTensorMemory); }

class LaunchTracer final : public emulator::LaunchObserver {
 public:
  LaunchTracer(Tracer& tracer, const Launch& launch, LaunchShape shape, std::string folder)
      : tracer_(tracer),
        format_(*tracer.format),
        launch_(launch),
        traced_{std::move(shape), demangle(launch.kernel().name())},
        folder_(std::move(folder)),
        scratch_(fmt::format("{}/{}{}", folder_, kLaunchPrefix, traced_.shape.number)) {
    traced_.path = format_.pathOf(traced_.shape.number);
    const uint64_t wanted = tracer.options.maxBlocks == 0 ? UINT64_MAX : tracer.options.maxBlocks;
    recording_.blockLimit = std::min({launch.config().grid.volume(), wanted, format_.mostBlocks});
    recording_.instructionLimit = tracer.options.maxInstructions;
  }

  void onStart() override {
    traced_.shape.stream = launch_.stream;
    try {
      recording_.listing = tracer_.listings.of(launch_.program(), [&] {
        return std::make_shared<Listing>(launch_.program(), [&](Form& form) { format_.prepare(form); });
      });
      if (tracer_.hasFailed()) return recording_.fail("an earlier launch failed");
      fs::create_directory(scratch_);
      writer_ = format_.write(folder_, scratch_, traced_.shape, *recording_.listing);
    } catch (const std::exception& error) {
      recording_.fail(error.what());
    }
  }

  Interest interest() const override {
    if (recording_.isFull()) return Interest::Satisfied;
    const bool isLimited = recording_.blockLimit < traced_.shape.grid.volume() || recording_.instructionLimit != 0;
    return isLimited ? Interest::FirstBlocks : Interest::AllBlocks;
  }

  std::unique_ptr<emulator::BlockObserver> observeBlocks() override {
    if (recording_.isFull()) return nullptr;
    const std::scoped_lock lock(mutex_);
    return makeRecorder(recording_, *blockWriters_.emplace_back(writer_->writeBlocks()), launch_.warpsPerBlock(),
                        tracer_.bufferedWarps);
  }

  void onEnd() override {
    std::string listed;
    try {
      for (const auto& writer : blockWriters_) {
        if (!recording_.hasFailed) writer->flush();
        traced_.totals += writer->totals;
      }
      if (!recording_.hasFailed) listed = writer_->finish();
    } catch (const std::exception& error) {
      recording_.fail(error.what());
    }
    writer_.reset();
    traced_.cut = cut();
    std::error_code ignored;
    if (tracer_.conclude(traced_, std::move(listed), recording_.failure)) {
      fs::remove(scratch_, ignored);
    } else {
      fs::remove_all(scratch_, ignored);
      fs::remove(fs::path(folder_) / traced_.path, ignored);
      tracer_.saveNow();
    }
  }

 private:
  std::string cut() const {
    if (recording_.isCapped) return "maxInstructions";
    if (recording_.hasLiveLanes) return "fault";
    if (traced_.totals.blocks < recording_.blockLimit)
      return hasInstruction(launch_.kernel(), cancelsBlocks) ? "cancelled" : "fault";
    if (traced_.totals.blocks == traced_.shape.grid.volume()) return "";
    return traced_.totals.blocks == tracer_.options.maxBlocks ? "maxBlocks" : "formatLimit";
  }

  Tracer& tracer_;
  const Format& format_;
  const Launch& launch_;
  TracedLaunch traced_;
  std::string folder_;
  std::string scratch_;
  Recording recording_;
  std::unique_ptr<LaunchWriter> writer_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<BlockWriter>> blockWriters_;
};

std::unique_ptr<emulator::LaunchObserver> Tracer::observe(const Launch& launch) {
  const std::scoped_lock lock(mutex_);
  ++launches_;
  if (!chooses(launch.kernel().name()) || !claimFolder()) {
    ++rest_.skippedLaunches[functionName(launch.kernel().name())];
    uploads_.clear();
    return nullptr;
  }
  if (hasInstruction(launch.kernel(), usesTensorMemory)) {
    collector_.addIncomplete(
        fmt::format("the {} format has no tensor memory, so the trace of {}() has no-ops for tcgen05", format->name,
                    functionName(launch.kernel().name())));
  }
  open_.insert(launches_);
  return std::make_unique<LaunchTracer>(*this, launch, shapeOf(launch), folder_->path());
}

}  // namespace

std::unique_ptr<emulator::Tool> makeTracer(std::unique_ptr<Format> format, TracerOptions options,
                                           const std::atomic<bool>& isOn, Collector& collector) {
  return std::make_unique<Tracer>(std::move(format), std::move(options), isOn, collector);
}

}  // namespace cudaemu::analysis::traces
