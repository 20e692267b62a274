#pragma once

#include <atomic>

#include "analysis/findings/collector.h"
#include "emulator/tool/tool.h"

namespace cudaemu::analysis {

class FloatCode;
struct Touched;

/// Finds the instruction that made a NaN or an infinity from finite operands, if that value reaches global memory.
///
/// To follow values is slow. So a launch's trial only tests the computed floats that it stores, and fails if one is not
/// finite. The launch is followed when it runs again, or if it has no trial.
class FloatChecker : public emulator::Tool {
 public:
  FloatChecker(Collector& collector, bool immediate) : collector_(collector), immediate_(immediate) {}

  std::unique_ptr<emulator::LaunchObserver> observe(const emulator::Launch& launch) override;
  emulator::Subscription subscribe(const emulator::Kernel& kernel, const emulator::Site& site) override;

  /// For the end of a trial. Where each thread fills a row, to log the stores would keep the JIT from running the
  /// kernel by thread. So what it has written is tested instead.
  bool leavesNonFinite(const emulator::Launch& launch, std::span<const Touched> footprints);

 private:
  class LaunchFloats;
  /// Asks for a trial's stores.
  struct StoreSubscriber : Tool {
    explicit StoreSubscriber(FloatChecker& owner) : checker(owner) {}
    emulator::Subscription subscribe(const emulator::Kernel& kernel, const emulator::Site& site) override;

    FloatChecker& checker;
  };

  std::shared_ptr<const FloatCode> codeOf(const emulator::Kernel& kernel);

  Collector& collector_;
  const bool immediate_;
  StoreSubscriber storeSubscriber_{*this};
  std::atomic<bool> hasFound_ = false;  ///< From then on, an infinity in an input may be that one's doing.
  std::mutex mutex_;
  std::map<const emulator::Kernel*, std::shared_ptr<const FloatCode>> codes_;
};

}  // namespace cudaemu::analysis
