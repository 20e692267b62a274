#pragma once

#include <functional>

#include "emulator/scheduling/operation.h"

namespace cudaemu::emulator {

/// Stands in a stream for work that only the device can name: a kernel's children, or the rounds of a graph's loop. So
/// the host need not wait to learn of it, and the device may wait for the host.
class DeviceWork : public Operation {
 public:
  /// Submits more work, and gives the operation that ends it; or gives null, if there is no more. It is given what it
  /// gave last, once that has completed, and at first null.
  using Next = std::function<OperationPtr(const OperationPtr& latest)>;

  DeviceWork(const HostStack& site, Next next) : Operation(Kind::Task, site), next_(std::move(next)) {}

  /// Whether this thread is in a `Next`. What it submits does not follow what the host has done meanwhile.
  static bool isSubmitting();

  /// What must complete before it goes on. When it ends, all its work is before this one.
  const OperationPtr& latest() const { return latest_; }
  /// Lets go of that, or a long line of them would be destroyed by a recursion as deep.
  void forget() { latest_.reset(); }

 private:
  Progress work() override;

  Next next_;
  OperationPtr latest_;
};

}  // namespace cudaemu::emulator
