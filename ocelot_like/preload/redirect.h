#pragma once

namespace cudaemu::preload {

/// Sends the calls of the runtime that nvcc linked into the program to us. Libraries are dealt with as they load.
void redirectProgram();

}  // namespace cudaemu::preload
