#pragma once

#include "emulator/scheduling/transfers.h"
#include "ocelot_like/libraries/cublas/call.h"

namespace cudaemu::cublas {

/// The bytes of one problem's array, whose columns are the box's rows, and their pitch.
std::pair<emulator::Box, uint64_t> extentOf(const Argument& argument);

emulator::OperationPtr computationOf(std::shared_ptr<const Call> call, int count, std::function<void(Problem&)> solve,
                                     const device::Context& context, const emulator::HostStack& site);

}  // namespace cudaemu::cublas
