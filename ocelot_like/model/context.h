#pragma once

#include <mutex>

#include "emulator/device.h"
#include "emulator/scheduling/operation.h"
#include "ocelot_like/model/failure.h"

namespace cudaemu::model {

/// One device, and the order of the work given to it.
class Context {
 public:
  Context(emulator::Machine& machine, int ordinal) : device(machine, ordinal, {}) {}

  /// Queues an operation on the default stream.
  void submit(const emulator::OperationPtr& operation);
  /// Waits for all of the device's work, shows what it printed, and fails with any error that it met.
  void synchronize();
  /// Fails with the sticky error, if there is one.
  void requireHealthy() const;

  emulator::Device device;

 private:
  std::mutex mutex_;
  emulator::OperationPtr last_;
};

}  // namespace cudaemu::model
