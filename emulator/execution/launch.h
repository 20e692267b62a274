#pragma once

#include <deque>
#include <mutex>
#include <set>

#include "emulator/code/program.h"
#include "emulator/device.h"
#include "emulator/scheduling/operation.h"

namespace cudaemu::emulator {

class Cluster;
class DeadlockWatch;
class LaunchEngine;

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
};

/// One run of a kernel over a grid.
class Launch : public Operation {
 public:
  /// The kernel's image must be owned by a `shared_ptr`; the launch keeps it alive.
  Launch(Kernel& kernel, LaunchConfig config, const HostStack& caller);
  ~Launch() override;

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
  /// How many workers are in it now.
  unsigned workers() const { return workers_; }
  /// From 0 to 1, by the blocks that have ended. Any thread may ask.
  double shareDone() const;
  /// The next turn goes to this cluster, which is waiting or else has not started. Only for a launch's sole worker.
  void runNext(uint64_t cluster) { next_ = cluster; }

  /// Null if only the interpreter runs it.
  LaunchEngine* engine() const { return engine_.get(); }
  const std::byte* bank() const { return bank_.data(); }
  const std::byte* parameters() const { return parameters_.data(); }
  const SharedLayout::ExtentTable& sharedExtents() const { return *sharedExtents_; }
  /// `%tid` on one axis, for the lanes of a warp.
  const PerLane<uint32_t>& threadIndices(unsigned warp, unsigned axis) const { return threadIndices_[warp * 3 + axis]; }
  /// Whether a special register is the same for all threads of a launch, so that `valueOf` gives it.
  static bool isUniform(ptx::SpecialKind kind);
  uint64_t valueOf(ptx::SpecialRegister special) const;

  bool mustStop() const { return device_.fault() != FaultKind::None; }
  bool isOverdue() const;
  /// Tells the observers, and stops the device if the fault is one that does.
  void report(const Warp& warp, const Fault& fault);
  /// A number that depends on the machine's seed and on `key`.
  uint64_t shuffle(uint64_t key) const;

 private:
  struct Range {
    uint64_t begin = 0;
    uint64_t end = 0;
  };
  /// A resident cluster, and those that its worker will run in its place afterwards.
  struct Task {
    Cluster* cluster = nullptr;
    Range rest;
    bool isUnderWay = false;
    uint64_t length = 1;
  };

  bool isBrief() const override;
  unsigned parallelism() const override;
  void begin() override;
  Progress work() override;
  void finish() override;

  void fillBank();
  uint64_t capacity() const;
  Task takeTask();
  Task takeChosenTask(uint64_t number);
  void favourNeighboursOf(uint64_t number);
  Progress runTasks();
  bool hasObserverWith(LaunchObserver::Interest interest) const;
  void dismissSatisfied();
  void watchForDeadlock(Cluster& cluster);
  uint64_t clusterAt(uint64_t position) const;

  std::shared_ptr<Image> image_;
  Device& device_;
  Kernel& kernel_;
  LaunchConfig config_;
  Dim3 clusterGrid_;
  uint64_t gridId_;
  std::vector<std::unique_ptr<LaunchObserver>> observers_;
  std::vector<Tool*> watchers_;  ///< The observers' tools.
  std::shared_ptr<const Program> program_;
  Supervisor* supervisor_ = nullptr;

  // These exist only while it runs.
  std::unique_ptr<LaunchEngine> engine_;
  Buffer bank_;
  Buffer parameters_;
  std::unique_ptr<SharedLayout::ExtentTable> sharedExtents_;
  std::vector<PerLane<uint32_t>> threadIndices_;
  std::vector<std::unique_ptr<Cluster>> clusters_;
  std::vector<std::unique_ptr<LaunchObserver>> dismissed_;
  std::vector<std::unique_ptr<LaunchEngine>> earlierEngines_;  ///< Those of clusters that ran before a dismissal.
  int64_t deadline_ = 0;

  std::mutex mutex_;
  std::vector<Cluster*> idle_;
  std::deque<Task> waiting_;
  Range unstarted_;
  size_t resident_ = 0;
  std::atomic<uint64_t> ended_ = 0;  ///< Clusters, counted when a run of them ends.
  size_t resumesDue_ = 0;            ///< Turns that go to waiting clusters before another starts.
  std::atomic<unsigned> workers_ = 0;
  std::optional<uint64_t> next_;
  std::set<uint64_t> startedEarly_;
  std::unique_ptr<DeadlockWatch> watch_;  ///< Made when a cluster first waits.
};

}  // namespace cudaemu::emulator
