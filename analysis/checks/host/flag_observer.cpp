#include "analysis/checks/host/flag_observer.h"

#include "emulator/tool/launch.h"

namespace cudaemu::analysis {
namespace {

class LaunchFlags : public emulator::LaunchObserver {
 public:
  LaunchFlags(const emulator::Launch& launch, OperationOrder& order, Signals& signals, WatchedPages& pages)
      : launch_(launch), order_(order), signals_(signals), pages_(pages) {}

  std::unique_ptr<emulator::BlockObserver> observeBlocks() override { return std::make_unique<BlockFlags>(*this); }

  /// A trial ends before it makes a strong write to host memory.
  Role roleIn(emulator::Trial& /*trial*/) override { return Role::SitsOut; }

  void onEnd() override {
    const std::scoped_lock lock(order_.mutex);
    OrderedOperation& step = *stepOf(launch_);
    step.hasTooManyFlags = writes_ > kMostWrites;
    for (auto& [address, released] : step.releasedToHost) collect(address, released);
  }

 private:
  static constexpr uint64_t kMostWrites = 4096;

  class BlockFlags : public emulator::BlockObserver {
   public:
    explicit BlockFlags(LaunchFlags& launch) : launch_(launch) {}

    void beforeAccess(const emulator::WarpView& /*warp*/, const emulator::Access& access) override {
      isUnderWay_ = access.kind != emulator::AccessKind::Load && access.site->isStrong() &&
                    access.allocation != nullptr && isHostVisible(access.allocation->kind) &&
                    launch_.beforeWrite(access);
    }
    void afterAccess(const emulator::WarpView& /*warp*/, const emulator::Access& /*access*/) override {
      if (std::exchange(isUnderWay_, false)) launch_.pages_.afterSignal();
    }

   private:
    LaunchFlags& launch_;
    bool isUnderWay_ = false;
  };

  /// A store replaces what its location offers, but the host may have read that already.
  bool beforeWrite(const emulator::Access& access) {
    if (writes_.load(std::memory_order_relaxed) > kMostWrites || ++writes_ > kMostWrites) return false;
    const std::scoped_lock lock(order_.mutex);
    const OrderedOperationPtr step = stepOf(launch_);
    for (const unsigned lane : emulator::LanesOf{access.lanes}) {
      const uint64_t address = access.address(lane);
      collect(address, step->releasedToHost[address]);
    }
    pages_.beforeSignal(step);
    return true;
  }

  void collect(uint64_t address, Clock& released) {
    released.join(signals_.offerAt(address, kSystemScope, 0).released);
  }

  const emulator::Launch& launch_;
  OperationOrder& order_;
  Signals& signals_;
  WatchedPages& pages_;
  std::atomic<uint64_t> writes_ = 0;
};

}  // namespace

bool maySignal(const ptx::Instruction& instruction) {
  const ptx::Space space = instruction.mnemonic->space();
  return instruction.hasEffect(ptx::kWrites) && (space == ptx::Space::Global || space == ptx::Space::Generic) &&
         instruction.mnemonic->semantics.ordering != ptx::Ordering::Weak;
}

std::unique_ptr<emulator::LaunchObserver> observeFlags(const emulator::Launch& launch, OperationOrder& order,
                                                       Signals& signals, WatchedPages& pages) {
  return std::make_unique<LaunchFlags>(launch, order, signals, pages);
}

}  // namespace cudaemu::analysis
