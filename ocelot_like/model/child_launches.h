#pragma once

#include "emulator/device.h"
#include "ocelot_like/model/work.h"

// Dynamic parallelism. What a kernel asks of the device runtime is noted while it runs, and submitted when it has
// ended, which CUDA allows: no child need start before its parent's end. So every operation has its true predecessors.

namespace cudaemu::model {

void addDeviceRuntime(emulator::Machine& machine);

/// Gives the operation that follows `launch`, which is submitted, and all its descendants.
emulator::OperationPtr submitDescendants(const emulator::OperationPtr& launch, const Placement& placement);

}  // namespace cudaemu::model
