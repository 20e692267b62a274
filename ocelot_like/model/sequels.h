#pragma once

#include "emulator/scheduling/sequel.h"
#include "ocelot_like/model/work.h"

namespace cudaemu::model {

/// Queues a `Sequel`, whose `next` runs with the model locked. The first `latest` that it is given is `placement`'s
/// predecessors as one.
emulator::OperationPtr submitSequel(const Placement& placement, const emulator::HostStack& site,
                                    emulator::Sequel::Next next);

}  // namespace cudaemu::model
