#pragma once

#include <string_view>

namespace cudaemu::runtime {

/// Our function for a public name of the runtime, or null. It needs no constructor to have run.
void* findEntryPoint(std::string_view name);

/// Makes the run incomplete, and returns cudaErrorNotSupported.
int notSupported(const char* name, bool isDriver = false);

/// Sends the calls of the runtime that nvcc linked into the program to us. Libraries are dealt with as they load.
void redirectProgram();

}  // namespace cudaemu::runtime
