#include "analysis/checks/floats/float_checker.h"

#include "analysis/checks/floats/follower.h"
#include "emulator/tool/screen.h"

namespace cudaemu::analysis {

class FloatChecker::LaunchFloats : public emulator::LaunchObserver {
 public:
  LaunchFloats(FloatChecker& checker, const emulator::Launch& launch, std::shared_ptr<FloatKernel> kernel)
      : checker_(checker),
        launch_(launch),
        kernel_(std::move(kernel)),
        findings_(checker.collector_, checker.immediate_) {}

  Role roleIn(emulator::Trial& trial) override {
    const Scrutiny scrutiny = kernel_->scrutiny;
    trial.standIns.push_back({&checker_.subscribers_[static_cast<size_t>(scrutiny)],
                              std::make_unique<FloatTrial>(launch_, kernel_, scrutiny)});
    return Role::SitsOut;
  }
  std::unique_ptr<emulator::BlockObserver> observeBlocks() override {
    return std::make_unique<FloatFollower>(kernel_->code, std::bind_front(&LaunchFloats::report, this));
  }
  void onEnd() override { findings_.flush(); }

 private:
  void report(const FloatOrigin& origin, const emulator::WarpView& warp, const emulator::Access& store, unsigned lane) {
    if (origin.isFromInfinities && checker_.hasFound_) return;
    if (!origin.isFromInfinities) checker_.hasFound_ = true;
    findings_.add(
        {origin.point.site->id, reinterpret_cast<uint64_t>(origin.point.path), origin.isFromInfinities ? 1U : 0U}, 1,
        [&] { return describeFloatException(kernel_->code, origin, warp, store, lane); });
  }

  FloatChecker& checker_;
  const emulator::Launch& launch_;
  std::shared_ptr<FloatKernel> kernel_;
  LaunchFindings findings_;
};

std::shared_ptr<FloatKernel> FloatChecker::find(const emulator::Kernel& kernel) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<FloatKernel>& known = kernels_[&kernel];
  if (!known || known->code.image.expired()) known = std::make_shared<FloatKernel>(kernel);
  return known;
}

std::unique_ptr<emulator::LaunchObserver> FloatChecker::observe(const emulator::Launch& launch) {
  std::shared_ptr<FloatKernel> kernel = find(launch.kernel());
  return kernel->code.storesFloats() ? std::make_unique<LaunchFloats>(*this, launch, std::move(kernel)) : nullptr;
}

bool FloatChecker::concludeTrial(const emulator::Launch& launch, std::span<const Touched> footprints) {
  FloatTrial* trial = FloatTrial::of(launch);
  return trial != nullptr && trial->conclude(footprints);
}

/// To see the branches too keeps the launch in the interpreter, where a result is there to read at the next
/// instruction.
emulator::Subscription FloatChecker::subscribe(const emulator::Kernel& /*kernel*/, const emulator::Site& site) {
  using enum emulator::Place;
  emulator::Subscription wanted{.execution = true};
  const ptx::Space space = site.mnemonic().space();
  if (!site.instruction->hasEffect(ptx::kReads | ptx::kWrites) || space == ptx::Space::Param ||
      space == ptx::Space::Const)
    return wanted;
  wanted[Shared] = wanted[Local] = emulator::Subscription::Delivery::Immediate;
  if (site.instruction->hasEffect(ptx::kWrites)) wanted[Global] = emulator::Subscription::Delivery::Immediate;
  return wanted;
}

emulator::Subscription FloatChecker::Subscriber::subscribe(const emulator::Kernel& kernel, const emulator::Site& site) {
  return FloatTrial::subscribe(scrutiny, checker.find(kernel)->code[site], site);
}

}  // namespace cudaemu::analysis
