#pragma once

#include <map>
#include <mutex>

#include "analysis/checks/memory/pools.h"
#include "analysis/findings/collector.h"
#include "emulator/tool/tool.h"

namespace cudaemu::analysis {

/// Holds accesses to the pieces that a program's own allocator declares. Work is judged by the pieces that were live
/// when it was queued, since a pool that keeps stream order takes a piece back before its last use has run. It costs
/// nothing until there is a pool.
class PoolChecker : public emulator::Tool {
 public:
  /// See LaunchFindings for `immediate`.
  PoolChecker(Collector& collector, bool immediate) : collector_(collector), immediate_(immediate) {}

  /// Any thread may call it.
  void change(const std::function<void(Pools&)>& edit);

  std::unique_ptr<emulator::LaunchObserver> observe(const emulator::Launch& launch) override;
  emulator::Subscription subscribe(const emulator::Kernel& kernel, const emulator::Site& site) override;
  void onSubmit(emulator::Operation& operation, std::span<const emulator::OperationPtr> predecessors) override;
  void onComplete(emulator::Operation& operation) override;
  void onFree(emulator::Allocation& allocation) override;

 private:
  std::shared_ptr<const Pools> snapshot();

  Collector& collector_;
  bool immediate_;
  std::atomic<bool> hasSeenPools_ = false;
  std::mutex mutex_;
  std::shared_ptr<Pools> pools_ = std::make_shared<Pools>();
  bool isLent_ = false;  ///< Some work may hold `pools_`, so a change needs a copy.
  /// What each unfinished copy, fill or library call will be judged by.
  std::map<const emulator::Operation*, std::shared_ptr<const Pools>> queued_;
};

}  // namespace cudaemu::analysis
