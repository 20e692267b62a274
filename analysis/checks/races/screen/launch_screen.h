#pragma once

#include "analysis/checks/races/screen/screens.h"
#include "emulator/tool/launch.h"

namespace cudaemu::analysis {

/// The screen of one trial.
class LaunchScreen final : public emulator::Screen {
 public:
  /// `known` is the kernel's method, which `chosen` adapts to the launch.
  LaunchScreen(Screens& screens, const emulator::Launch& tried, std::shared_ptr<ScreenedKernel> screened, Method known,
               Method chosen);

  bool isCurrent() const override { return screens_.isCurrent(kernel, known_); }
  bool findsUnwrittenShared() const override {
    return method.shared == Method::Shared::Everything && launch.program().followsLoads;
  }
  void onStart() override;
  std::unique_ptr<emulator::BlockObserver> observeBlocks() override;
  void onWorkerDone() override;
  bool passes() override;
  void onEnd() override;
  void undo() override;

  // For its blocks. These are thread-safe.

  uint64_t number() const { return 2 * office_.trials; }
  bool isInput(const emulator::Allocation& memory) const { return std::ranges::count(inputs_, &memory) != 0; }
  void doubt(Doubt why);
  /// Of the blocks that one observer has seen, many had new transcripts with no room to keep them.
  void noteLostTranscripts(uint64_t blocks);
  Desk& takeDesk();
  void leaveDesk(Desk& desk);
  /// Moves its marks to the ledger.
  void handIn(Desk& desk);

  const emulator::Launch& launch;
  ScreenedKernel& kernel;
  const Method method;
  Transcripts* transcripts = nullptr;  ///< Null unless shared memory is noted.

 private:
  using Allocations = std::vector<const emulator::Allocation*>;

  Allocations findOutputs() const;
  void choosePremises();
  bool learnIfSolitary();
  void markSieves();
  void leaveOffice();

  Screens& screens_;
  Office& office_;
  std::shared_ptr<ScreenedKernel> keepsKernel_;
  const Method known_;
  Marker::Settings settings_;
  // Those for `NeverRead`, `NeverWritten` and `OnlyStrong`. The last two get their premises once it is solitary.
  Allocations outputs_;
  Allocations inputs_;
  Allocations counters_;
  /// All other work will be ordered with it, so its footprint in private memory would never be looked at.
  std::atomic<bool> isSolitary_ = false;
  std::atomic<Doubt> doubt_ = Doubt::None;
  std::atomic<bool> losesTranscripts_ = false;
};

}  // namespace cudaemu::analysis
