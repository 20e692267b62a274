#pragma once

#include <atomic>

#include "analysis/checks/floats/float_code.h"
#include "emulator/tool/tool.h"

namespace cudaemu::analysis {

struct Touched;

/// What a trial looks at. Each costs more than the one before, and clears more launches.
enum class Scrutiny : uint8_t {
  Flags,   ///< The CPU's, as each block ends. With no store logged, a kernel that fills rows can still run by thread.
  Stores,  ///< Those of computed floats too.
  Makers,  ///< The operands of silent instructions too, which then raise flags like the rest.
};

struct FloatKernel {
  explicit FloatKernel(const emulator::Kernel& kernel)
      : code(kernel), scrutiny(code.formatOfRows() ? Scrutiny::Flags : Scrutiny::Stores) {}

  const FloatCode code;
  std::atomic<Scrutiny> scrutiny;  ///< For its next trial.
};

/// Fails a launch's trial unless it certainly stores no NaN or infinity of its own making. One that a block stores with
/// no flag raised was a constant or an input.
class FloatTrial final : public emulator::LaunchObserver {
 public:
  FloatTrial(const emulator::Launch& launch, std::shared_ptr<FloatKernel> kernel, Scrutiny scrutiny)
      : launch_(launch), kernel_(std::move(kernel)), scrutiny_(scrutiny) {}

  static emulator::Subscription subscribe(Scrutiny scrutiny, const FloatCode::Step& step, const emulator::Site& site);
  /// Null if the launch has none.
  static FloatTrial* of(const emulator::Launch& launch);

  void onStart() override;
  std::unique_ptr<emulator::BlockObserver> observeBlocks() override;
  /// All blocks have ended. Gives whether the trial has failed for want of a closer scrutiny, which the next will have.
  bool conclude(std::span<const Touched> footprints);

 private:
  class OfBlock;

  void retryWith(Scrutiny closer);

  const emulator::Launch& launch_;
  const std::shared_ptr<FloatKernel> kernel_;
  const Scrutiny scrutiny_;
  std::atomic<bool> retries_ = false;
};

}  // namespace cudaemu::analysis
