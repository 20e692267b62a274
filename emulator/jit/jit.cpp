// Decides what is compiled, and when.

#include "emulator/jit/jit.h"

#include <fmt/core.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <thread>

#include "emulator/execution/grid.h"
#include "emulator/host/clock.h"
#include "emulator/host/shared_object.h"
#include "emulator/host/threads.h"
#include "emulator/jit/driver.h"
#include "emulator/program/image.h"
#include "emulator/scheduling/scheduler.h"

namespace cudaemu::emulator::jit {
namespace {

/// About how long a compilation takes.
constexpr int64_t kCompileNanoseconds = 40'000'000;
constexpr int64_t kCompileNanosecondsPerInstruction = 160'000;
/// A launch's first moments say little about its pace.
constexpr int64_t kShortestSample = 2'000'000;
/// A shorter launch is mostly setting up, which compiled code does not make quicker.
constexpr int64_t kShortestGain = 5'000;
constexpr int64_t kLongestGap = 10'000'000;
/// A called function, a section or a loop's own entry is compiled once warps have come to it this often. They come to a
/// loop's head after each 64 iterations.
constexpr uint32_t kHotMisses = 256;
/// The form that follows taint is compiled once so many blocks have loaded unwritten bytes.
constexpr uint32_t kHotSteppedBlocks = 8;

class Jit final : public Engine {
 public:
  explicit Jit(Options options) : options_(std::move(options)) {}
  Jit(const Jit&) = delete;
  Jit& operator=(const Jit&) = delete;
  ~Jit() override {
    if (!thread_.joinable()) return;
    enqueue({});
    thread_.join();
  }

  std::unique_ptr<LaunchEngine> prepare(Launch& launch) override;
  bool needsCore() const override { return options_.sharesCores && unfinished_.load(std::memory_order_relaxed) != 0; }

  /// Compiles one unit of a routine. With `ptx::kNone`, plans the routine and compiles the units that it is sure to
  /// need.
  void request(const Launch& launch, std::shared_ptr<CompiledKernel> kernel, uint32_t routine, uint32_t unit) {
    Job job{launch.kernel().image().shared_from_this(), std::move(kernel), routine, unit};
    attempt([&] { options_.isEager ? compile(job) : enqueue(std::move(job)); });
  }
  bool isEager() const { return options_.isEager; }
  /// `reason` says why none of the launch ran compiled, if that is so.
  void report(const Launch& launch, Coverage coverage, const char* reason) const {
    if (!options_.onCoverage) return;
    coverage.kernel = launch.kernel().name();
    if (coverage.regionsRun == 0) coverage.fallbacks[reason] = 1;
    options_.onCoverage(coverage);
  }

 private:
  struct Job {
    std::shared_ptr<Image> image;  ///< Keeps the kernel alive.
    std::shared_ptr<CompiledKernel> kernel;
    uint32_t routine = 0;
    uint32_t unit = ptx::kNone;
  };

  /// The host may refuse a thread or memory. The interpreter needs neither.
  template <class Step>
  void attempt(Step step) const {
    try {
      step();
    } catch (const std::exception& error) {
      fail(error.what());
    }
  }

  void enqueue(Job job) {
    const std::scoped_lock lock(mutex_);
    jobs_.push_back(std::move(job));
    wake_.notify_one();
    if (!thread_.joinable()) thread_ = std::thread([this] { serve(); });
    ++unfinished_;
  }

  void serve() {
    beginOwnThread(kCompilerThread);
    for (;;) {
      std::unique_lock lock(mutex_);
      wake_.wait(lock, [&] { return !jobs_.empty(); });
      const Job job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      if (!job.kernel) return;
      attempt([&] { compile(job); });
      --unfinished_;
    }
  }

  void compile(const Job& job) {
    const std::scoped_lock lock(compiling_);
    if (compile_ == nullptr)
      compile_ = loadFunction<CompileFunction>(options_.modulePath.c_str(), kCompileFunctionName);
    const Program& program = *job.kernel->program;
    CompiledRoutine& routine = job.kernel->routines[job.routine];
    std::vector<uint32_t> units{job.unit};
    if (job.unit == ptx::kNone) {
      const bool followsTaint = job.routine == job.kernel->tainting();
      std::unique_ptr<Plan> plan =
          Plan::choose(program, program.routines[followsTaint ? 0 : job.routine], job.kernel->block);
      plan->followsTaint = followsTaint;
      routine.plan = std::move(plan);
      routine.units = std::vector<CompiledRoutine::Unit>(routine.plan->unitCount());
      units = {0};
      for (uint32_t entry = 1; !routine.plan->isCut() && !routine.plan->isLoopEntry(entry); ++entry)
        units.push_back(entry);
    }
    Compiled compiled;
    compile_(*routine.plan, units, {options_.mayUseAvx512, options_.onIr != nullptr}, compiled);
    if (options_.onIr) options_.onIr(compiled.ir);
    if (!compiled.error.empty()) return fail(program.kernel->name() + ": " + compiled.error);
    for (size_t n = 0; n < units.size(); ++n)
      routine.units[units[n]].region.store(compiled.regions[n], std::memory_order_release);
    routine.isPlanned.store(true, std::memory_order_release);
  }

  void fail(const std::string& why) const {
    if (options_.onFailure) options_.onFailure(why);
  }

  Options options_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Job> jobs_;
  std::atomic<size_t> unfinished_ = 0;
  std::thread thread_;
  std::map<std::tuple<const Program*, uint32_t, uint32_t, uint32_t>, std::shared_ptr<CompiledKernel>> kernels_;
  size_t sweepAt_ = 64;
  std::mutex compiling_;
  CompileFunction compile_ = nullptr;
};

class JitLaunch final : public LaunchEngine, Tiering {
 public:
  JitLaunch(Jit& jit, const Launch& launch, std::shared_ptr<CompiledKernel> kernel)
      : jit_(jit), launch_(launch), kernel_(std::move(kernel)) {
    poll(0);
  }
  JitLaunch(const JitLaunch&) = delete;
  JitLaunch& operator=(const JitLaunch&) = delete;
  ~JitLaunch() override {
    if (countTime() < kShortestGain) kernel_->nanosecondsRun -= elapsed_ * weight_;
    coverage_.isByThread = coverage_.regionsRun != 0 && kernel_->routines[0].plan->isByThread;
    jit_.report(launch_, std::move(coverage_), whyInterpreted());
  }

  std::unique_ptr<BlockEngine> attach(Block& block) override { return makeDriver(block, *kernel_, *this); }

 private:
  const char* whyInterpreted() const {
    if (!kernel_->isRequested) return "the kernel has not run for long enough to repay compiling";
    if (!kernel_->routines[0].isPlanned) return "the compilation failed, or has not ended";
    return kernel_->routines[0].regionOf(0) == nullptr ? kNotCompiled
                                                       : "its blocks had started before the code was ready";
  }

  void count(const Coverage& part) override {
    coverage_.regionsRun += part.regionsRun;
    coverage_.warpsFinished += part.warpsFinished;
    for (const auto& [reason, times] : part.fallbacks) coverage_.fallbacks[reason] += times;
  }

  /// Polls come often, so a long gap is time in which the machine ran something else.
  int64_t countTime() {
    const int64_t time = steadyNanoseconds();
    const int64_t step = std::clamp<int64_t>(time - counted_.exchange(time), 0, kLongestGap);
    kernel_->nanosecondsRun += step * weight_;
    return elapsed_ += step;
  }

  /// A kernel is compiled if the rest of this launch would take longer than that. Where the future is unknown, as with
  /// further launches or blocks that have yet to end, the past stands in for it.
  void poll(unsigned blocksStarted) override {
    if (kernel_->isRequested.load(std::memory_order_relaxed)) return;
    const auto cost = kCompileNanoseconds + kCompileNanosecondsPerInstruction *
                                                static_cast<int64_t>(launch_.kernel().entry().code.instructions.size());
    const int64_t elapsed = countTime();
    const auto started = static_cast<double>(started_ += blocksStarted);
    const double left = static_cast<double>(launch_.config().grid.volume()) - started;
    const std::chrono::duration<double, std::nano> rest(
        elapsed < kShortestSample ? 0 : static_cast<double>(elapsed) * left / std::max(started, 1.0));
    const bool isLong = rest > std::chrono::nanoseconds(cost);
    const bool isHot = kernel_->nanosecondsRun - elapsed * weight_ > cost / 4 || elapsed > cost;
    if ((jit_.isEager() || isLong || isHot) && !kernel_->isRequested.exchange(true))
      jit_.request(launch_, kernel_, 0, ptx::kNone);
  }

  void miss(uint32_t routine, uint32_t unit) override {
    CompiledRoutine& compiled = kernel_->routines[routine];
    const bool isLoop = unit != ptx::kNone && !compiled.plan->isCut();
    const uint32_t misses = ++(unit == ptx::kNone ? compiled.misses : compiled.units[unit].misses);
    const uint32_t hot = routine == kernel_->tainting() && unit == ptx::kNone ? kHotSteppedBlocks : kHotMisses;
    if (misses == (jit_.isEager() && !isLoop ? 1 : hot)) jit_.request(launch_, kernel_, routine, unit);
  }

  Jit& jit_;
  const Launch& launch_;
  std::shared_ptr<CompiledKernel> kernel_;
  /// The more workers there are, the less they miss the core that compiles.
  const int64_t weight_ = std::max(launch_.device().machine.scheduler.workerCount() / 2, 1U);
  std::atomic<int64_t> counted_ = steadyNanoseconds();
  std::atomic<int64_t> elapsed_ = 0;
  std::atomic<uint64_t> started_ = 0;
  Coverage coverage_;  ///< The drivers end one by one, on the worker that ends the launch.
};

std::unique_ptr<LaunchEngine> Jit::prepare(Launch& launch) {
  const Program& program = launch.program();
  if (!program.isCompilable) {
    report(launch, {}, "a tool needs every register or every branch");
    return nullptr;
  }
  const Dim3 block = launch.config().block;
  std::unique_lock lock(mutex_);
  if (kernels_.size() >= sweepAt_) {  // Forget those whose module is gone.
    std::erase_if(kernels_, [](const auto& entry) { return entry.second->program.use_count() == 1; });
    sweepAt_ = 2 * kernels_.size() + 64;
  }
  auto& known = kernels_[{&program, block.x, block.y, block.z}];
  if (!known) known = std::make_shared<CompiledKernel>(program.shared_from_this(), block);
  const std::shared_ptr<CompiledKernel> kernel = known;
  lock.unlock();
  return std::make_unique<JitLaunch>(*this, launch, kernel);
}

}  // namespace

std::string toText(const Coverage& coverage) {
  std::string text = fmt::format("{}: {} regions ran compiled{}, and {} warps ended there\n", coverage.kernel,
                                 coverage.regionsRun, coverage.isByThread ? " by thread" : "", coverage.warpsFinished);
  for (const auto& [reason, times] : coverage.fallbacks) text += fmt::format("  {} x {}\n", times, reason);
  return text;
}

std::unique_ptr<Engine> makeEngine(Options options) { return std::make_unique<Jit>(std::move(options)); }

}  // namespace cudaemu::emulator::jit
