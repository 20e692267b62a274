#pragma once

#include <atomic>

#include "analysis/checks/floats/float_trial.h"
#include "analysis/findings/collector.h"
#include "emulator/tool/tool.h"

namespace cudaemu::analysis {

/// Finds the instruction that made a NaN or an infinity from finite operands, if that value reaches global memory.
///
/// To follow values is slow, so a launch is followed only if its `FloatTrial` fails, or if it has none.
class FloatChecker : public emulator::Tool {
 public:
  FloatChecker(Collector& collector, bool immediate) : collector_(collector), immediate_(immediate) {}

  std::unique_ptr<emulator::LaunchObserver> observe(const emulator::Launch& launch) override;
  emulator::Subscription subscribe(const emulator::Kernel& kernel, const emulator::Site& site) override;

  /// For `RaceDetector::Options::asksForRetrial`.
  static bool concludeTrial(const emulator::Launch& launch, std::span<const Touched> footprints);

 private:
  class LaunchFloats;
  /// Asks for what the trials of one scrutiny need. A program is decoded for each.
  struct Subscriber : Tool {
    Subscriber(FloatChecker& owner, Scrutiny chosen) : checker(owner), scrutiny(chosen) {}
    emulator::Subscription subscribe(const emulator::Kernel& kernel, const emulator::Site& site) override;

    FloatChecker& checker;
    Scrutiny scrutiny;
  };

  std::shared_ptr<FloatKernel> find(const emulator::Kernel& kernel);

  Collector& collector_;
  const bool immediate_;
  std::array<Subscriber, 3> subscribers_{
      {{*this, Scrutiny::Flags}, {*this, Scrutiny::Stores}, {*this, Scrutiny::Makers}}};
  std::atomic<bool> hasFound_ = false;  ///< From then on, an infinity in an input may be that one's doing.
  std::mutex mutex_;
  std::map<const emulator::Kernel*, std::shared_ptr<FloatKernel>> kernels_;
};

}  // namespace cudaemu::analysis
