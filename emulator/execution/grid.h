#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <set>

#include "emulator/execution/grid_constants.h"
#include "emulator/tool/screen.h"

namespace cudaemu::emulator {

class Cluster;
class DeadlockWatch;
class LaunchEngine;
class SchedulingPolicy;
class Warp;
enum class Outcome : uint8_t;

/// Runs a launch: it hands the clusters to workers, in turns.
class Grid final : public Launch {
 public:
  /// The kernel's image must be owned by a `shared_ptr`; the launch keeps it alive.
  Grid(Kernel& kernel, LaunchConfig config, const HostStack& from);
  ~Grid() override;

  unsigned workers() const override { return workers_; }
  double shareDone() const override;
  uint64_t residentClusters() const override { return resident_; }
  void runNext(uint64_t cluster) override { next_ = cluster; }

  /// Null if only the interpreter runs it.
  LaunchEngine* engine() const { return engine_.get(); }
  const GridConstants& constants() const { return *constants_; }
  bool isOverdue() const;
  /// Tells the observers, and stops the device if the fault is one that does.
  void report(const Warp& warp, const Fault& fault);
  /// A trial holds the text back until it has passed.
  void print(std::string_view text);
  /// For `clusterlaunchcontrol`: the first block of a cluster that will now never start, or else nothing.
  std::optional<Dim3> cancelCluster();
  const SchedulingPolicy& policy() const { return *policy_; }
  /// How far the clocks that its threads read are ahead of real time.
  uint64_t skippedNanoseconds() const { return skipped_.load(std::memory_order_relaxed); }
  void skipTime(uint64_t nanoseconds) { skipped_ += nanoseconds; }
  /// Several lanes of a warp have tried for a lock for a whole turn, and none has got it.
  void noteLockout() { lockouts_.fetch_add(1, std::memory_order_relaxed); }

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
    bool isFresh = true;  ///< It has had no turn yet.
  };

  /// What one worker keeps from task to task.
  struct Worker {
    uint64_t lastLength = 0;  ///< Of its latest run of clusters.
    int64_t lastNanoseconds = 0;
    std::vector<uint64_t> chosen;  ///< In a launch that goes one by one, the rest of its run. The next is at the back.

    /// How many clusters it would get through in that time, at the pace of its latest run.
    uint64_t lengthFor(int64_t nanoseconds) const {
      return lastLength * static_cast<uint64_t>(nanoseconds) / static_cast<uint64_t>(lastNanoseconds + 1);
    }
  };
  using Lock = std::unique_lock<std::mutex>;

  bool isBrief() const override;
  unsigned parallelism() const override;
  std::optional<int64_t> expectedNanoseconds() const override;
  bool runsAlone() const override { return screen_ != nullptr; }
  void begin() override;
  Progress work() override;
  bool beginsAgain() override;
  void finish() override;

  /// Chooses who watches the next run, and whether it is a trial.
  void castObservers();
  bool holdsOthersUp();
  void clearRun();

  uint64_t capacity() const;
  bool canStartMore() const;
  void sendScouts();
  double warpCount() const;
  uint64_t lengthOfRun(const Worker& worker, bool goesOneByOne) const;
  uint64_t takeNext();
  Task takeTask(Lock& lock, Worker& worker);
  Task takeWaitingTask();
  Task takeChosenTask(uint64_t number);
  void favourNeighboursOf(uint64_t number);
  bool workersHinder() const;
  Progress runTasks();
  bool hasObserverWith(LaunchObserver::Interest interest) const;
  void dismissSatisfied();
  Outcome runTask(Task& task, Worker& worker);
  bool watchForDeadlock(Cluster& cluster);

  std::vector<Watch> watches_;   ///< Those of the machine's tools. An observer is null while it is among `observers_`.
  std::vector<Tool*> watchers_;  ///< The observers' tools.
  std::optional<uint64_t> ordinal_;  ///< See `SchedulingPolicy`. It stays the same if the launch runs again.

  // These exist only while it runs.
  std::unique_ptr<SchedulingPolicy> policy_;
  std::unique_ptr<LaunchEngine> engine_;
  std::vector<std::unique_ptr<LaunchEngine>> earlierEngines_;  ///< Those of clusters that ran before a dismissal.
  std::unique_ptr<GridConstants> constants_;
  std::vector<std::unique_ptr<Cluster>> clusters_;  ///< They report to their engines as they end.
  std::vector<std::unique_ptr<LaunchObserver>> dismissed_;
  int64_t began_ = 0;
  int64_t deadline_ = 0;
  std::atomic<uint64_t> skipped_ = 0;
  std::atomic<uint64_t> lockouts_ = 0;
  std::atomic<bool> isContended_ = false;  ///< Workers only get in each other's way.

  std::mutex mutex_;
  std::vector<Cluster*> idle_;
  std::deque<Task> waiting_;
  std::map<uint64_t, Cluster*> scouts_;  ///< They count as unstarted until their turn comes.
  Range unstarted_;
  std::vector<uint64_t> returned_;  ///< Chosen for a run that came to wait. They count as unstarted, and go first.
  uint64_t canceled_ = 0;
  uint64_t turnsWaited_ = 0;
  int64_t busyNanoseconds_ = 0;
  size_t fresh_ = 0;  ///< Tasks in their first turn.
  size_t resident_ = 0;
  std::atomic<uint64_t> ended_ = 0;  ///< Clusters, counted when a run of them ends.
  size_t resumesDue_ = 0;            ///< Turns that go to waiting clusters before another starts.
  std::atomic<unsigned> workers_ = 0;
  std::optional<uint64_t> next_;
  std::set<uint64_t> startedEarly_;
  std::unique_ptr<DeadlockWatch> watch_;  ///< Made when a cluster first waits.
  std::string heldText_;
  uint64_t endedAtLastLook_ = UINT64_MAX;
  int64_t holdingSince_ = 0;
};

}  // namespace cudaemu::emulator
