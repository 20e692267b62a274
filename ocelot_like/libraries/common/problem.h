#pragma once

#include "emulator/scheduling/transfers.h"
#include "ocelot_like/libraries/common/call.h"

namespace cudaemu::libraries {

/// The bytes of one problem's array, whose columns are the box's rows, and their pitch.
std::pair<emulator::Box, uint64_t> extentOf(const Argument& argument);

void solveAll(Task& task, const Call& call, int count, const std::function<void(Problem&)>& solve);

}  // namespace cudaemu::libraries
