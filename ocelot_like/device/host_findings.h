#pragma once

#include <string>

#include "analysis/findings/finding.h"
#include "emulator/memory/allocation.h"

// Bugs that show in the program's host code. Each is reported only if its check is on, and at the current API call.

namespace cudaemu::device {

struct HostBug {
  std::string what;  ///< Follows the call's name: "writes past the end of its destination".
  std::string note{};
  std::string hint{};
  const emulator::Allocation* allocation = nullptr;  ///< Whose history is shown.
  bool isWarning = false;
  std::vector<analysis::FindingSite> otherSites{};
};

void reportMisuse(const HostBug& bug);
/// For a bug that shows only when the work of an earlier call is done.
void reportMisuse(const HostBug& bug, const emulator::HostStack& site);
/// For what would be a kernel's bug on a GPU, met by host code that stands in for the kernel.
void reportAsKernel(const char* kind, const HostBug& bug, const emulator::HostStack& site);
void reportInvalidFree(const HostBug& bug);
void reportLeak(const emulator::Allocation& allocation);

/// "is 4 bytes past the end of a 4096-byte cudaMalloc allocation"
std::string describePosition(const emulator::Allocation& allocation, uint64_t address, uint64_t size);

/// Takes SIGSEGV, if the program has left it alone, to explain a host access to device memory.
void explainHostFaults();

}  // namespace cudaemu::device
