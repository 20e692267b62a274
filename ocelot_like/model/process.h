#pragma once

#include <deque>

#include "emulator/memory/address_space.h"
#include "emulator/scheduling/scheduler.h"
#include "ocelot_like/model/context.h"
#include "ocelot_like/model/reporter.h"

namespace cudaemu::model {

/// The emulator's state in this process. It is made by the first call that needs it, and never destroyed, because
/// programs call CUDA from their static destructors.
class Process {
 public:
  /// A bad configuration ends the process here.
  static Process& get();
  /// Null if nothing has needed it yet.
  static Process* ifStarted();

  const config::Configuration& configuration() const { return configuration_; }
  analysis::Collector& collector() { return reporter_.collector(); }
  emulator::AddressSpace& memory() { return memory_; }
  emulator::Scheduler& scheduler() { return scheduler_; }
  std::deque<Context>& contexts() { return contexts_; }
  /// The calling thread's device. Fails with its sticky error, if it has one.
  Context& context();
  /// Where the program called `function` from.
  emulator::HostStack callerOf(const char* function) const;
  /// Gives the status that the process should exit with.
  int conclude(int programStatus);

 private:
  Process();

  config::Configuration configuration_;
  Reporter reporter_;
  std::vector<std::unique_ptr<emulator::Tool>> ownedTools_;
  std::vector<emulator::Tool*> tools_;
  emulator::AddressSpace memory_;
  emulator::Scheduler scheduler_;
  emulator::Machine machine_;
  std::deque<Context> contexts_;
};

/// What CUDA keeps for each host thread.
struct ThreadState {
  int device = 0;
  cudaError_t lastError = cudaSuccess;
};

ThreadState& thisThread();

}  // namespace cudaemu::model
