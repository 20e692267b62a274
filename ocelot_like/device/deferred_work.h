#pragma once

#include "emulator/scheduling/device_work.h"
#include "ocelot_like/device/work.h"

namespace cudaemu::device {

/// Queues work that only the device can decide on. A worker calls `next` when the time comes, with the model locked.
/// The first `latest` that it is given is `placement`'s predecessors as one.
emulator::OperationPtr submitDeferred(const Placement& placement, const emulator::HostStack& site,
                                      emulator::DeviceWork::Next next);

}  // namespace cudaemu::device
