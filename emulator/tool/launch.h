#pragma once

#include <optional>
#include <span>

#include "emulator/scheduling/operation.h"
#include "emulator/tool/tool.h"

namespace cudaemu::emulator {

class Screen;

/// What a programmatic dependent launch follows, until its threads wait for all of its predecessors. It is for tools:
/// the launch itself starts only when those have completed. Operations are given by their notes.
struct EarlyStart {
  struct Prerequisite {
    std::shared_ptr<void> launch;
    bool needsTrigger = true;  ///< Otherwise its blocks need only have started.
  };

  std::shared_ptr<void> follows;  ///< A marker after all that must have ended.
  std::vector<Prerequisite> prerequisites;
};

/// The caller has checked these against the device's limits, and that the cluster divides the grid.
struct LaunchConfig {
  Dim3 grid{};
  Dim3 block{};
  Dim3 cluster{};
  bool hasExplicitCluster = false;
  uint32_t dynamicSharedBytes = 0;
  std::vector<std::byte> parameters{};  ///< Laid out as `Kernel::parameters` says.
  /// For a cooperative launch, the address of the zeroed words that `grid.sync()` counts in.
  uint64_t gridWorkspace = 0;
  unsigned residentBlocks = 1;  ///< For tools: how many a GPU's multiprocessor would hold.
  std::optional<EarlyStart> earlyStart{};
};

/// What was launched, and who watches it. A `Grid` runs it.
class Launch : public Operation {
 public:
  Device& device() const { return device_; }
  const Kernel& kernel() const { return kernel_; }
  const LaunchConfig& config() const { return config_; }
  const Program& program() const { return *program_; }
  /// Counts the device's launches from 1.
  uint64_t gridId() const { return gridId_; }
  Dim3 clusterGrid() const { return clusterGrid_; }
  unsigned warpsPerBlock() const { return static_cast<unsigned>((config_.block.volume() + kWarpSize - 1) / kWarpSize); }
  std::span<const std::unique_ptr<LaunchObserver>> observers() const { return observers_; }
  /// Null unless a tool supervises it.
  Supervisor* supervisor() const { return supervisor_; }
  /// Null unless it is on trial.
  Screen* screen() const { return screen_; }
  bool mustStop() const { return device_.fault() != FaultKind::None || hasFailedTrial(); }
  bool hasFailedTrial() const { return hasFailedTrial_.load(std::memory_order_relaxed); }
  /// Stops the launch, to undo it. Gives false, and does nothing, unless it is on trial.
  bool failTrial() const {
    if (screen_ != nullptr) hasFailedTrial_ = true;
    return screen_ != nullptr;
  }

  /// How many workers are in it now.
  virtual unsigned workers() const = 0;
  /// From 0 to 1, by the blocks that have ended. Any thread may ask.
  virtual double shareDone() const = 0;
  /// How many clusters have started, and not ended.
  virtual uint64_t residentClusters() const = 0;
  /// How often it has begun: more than once after a failed trial, and never if an earlier fault has stopped its device.
  unsigned runs() const { return runs_; }
  /// The next turn goes to this cluster, which is waiting or else has not started. Only for a launch's sole worker.
  virtual void runNext(uint64_t cluster) = 0;

 protected:
  Launch(Kernel& kernel, LaunchConfig config, const HostStack& from)
      : Operation(Kind::Launch, from),
        image_(kernel.image().shared_from_this()),
        device_(image_->device()),
        kernel_(kernel),
        config_(std::move(config)),
        clusterGrid_{config_.grid.x / config_.cluster.x, config_.grid.y / config_.cluster.y,
                     config_.grid.z / config_.cluster.z},
        gridId_(++device_.launches) {
    config_.parameters.resize(kernel.parameterBytes());
  }

  std::shared_ptr<Image> image_;
  Device& device_;
  Kernel& kernel_;
  LaunchConfig config_;
  Dim3 clusterGrid_;
  uint64_t gridId_;
  std::vector<std::unique_ptr<LaunchObserver>> observers_;
  std::shared_ptr<const Program> program_;
  Supervisor* supervisor_ = nullptr;
  Screen* screen_ = nullptr;
  mutable std::atomic<bool> hasFailedTrial_ = false;
  std::atomic<unsigned> runs_ = 0;
};

}  // namespace cudaemu::emulator
