#pragma once

#include "analysis/ordering/operation_order.h"
#include "emulator/host/pages.h"
#include "emulator/memory/address_space.h"
#include "emulator/program/device.h"
#include "emulator/scheduling/scheduler.h"
#include "emulator/tool/tool.h"
#include "ocelot_like/process/host_watch.h"
#include "ocelot_like/process/periodic_tasks.h"
#include "ocelot_like/process/reporter.h"
#include "ocelot_like/process/work_times.h"

namespace cudaemu::process {

/// Shows a process that it ends with work undone, and the launcher that it did so in the middle of a launch.
class OpenWork final : public emulator::Tool {
 public:
  void onSubmit(emulator::Operation& operation, std::span<const emulator::OperationPtr> /*predecessors*/) override {
    count(operation, 1);
  }
  void onComplete(emulator::Operation& operation) override { count(operation, -1); }

  bool endWithin(std::chrono::milliseconds patience) const {
    const auto end = std::chrono::steady_clock::now() + patience;
    while (open_ != 0 && std::chrono::steady_clock::now() < end)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return open_ == 0;
  }

 private:
  void count(const emulator::Operation& operation, int change) {
    if (table_ != nullptr && operation.kind == emulator::Operation::Kind::Launch) table_->countOpenLaunches(change);
    open_ += change;
  }

  std::atomic<int> open_ = 0;
  run::ProcessTable* table_ = run::ProcessTable::own();
};

/// What the first CUDA call of a process starts: the emulator as configured, with its tools and its reporter.
///
/// Its threads sleep on its locks, so it shares no page with the program's memory, which may be closed.
struct alignas(emulator::kPageSize) Emulation {
  /// Throws config::Error.
  Emulation(CurrentTest& test, const std::atomic<bool>& hasConcurrency);

  OpenWork openWork;  // First, so that the launcher hears if the rest cannot be made.
  const config::Configuration configuration;
  Reporter reporter;
  WorkTimes workTimes{reporter};
  std::atomic<bool> isMeasuring;  ///< Whether new launches are traced and profiled, if that is asked for.
  std::vector<std::unique_ptr<emulator::Tool>> ownedTools;
  std::vector<emulator::Tool*> tools;
  analysis::OperationOrder* order = nullptr;  ///< Null unless races are sought.
  std::vector<emulator::Tool*> schedulersTools{&openWork};
  std::unique_ptr<emulator::Engine> engine;
  emulator::AddressSpace memory{tools};
  emulator::Scheduler scheduler;
  emulator::Machine machine;
  PeriodicTasks periodicTasks{configuration, reporter, scheduler, workTimes};
  HostWatch hostWatch{configuration, reporter, machine};
};

}  // namespace cudaemu::process
