#pragma once

#include <optional>

#include "emulator/host/host_range.h"
#include "emulator/host/host_stack.h"

namespace cudaemu::emulator {

/// The calling thread's stack, from a signal's interrupted instruction outward, or else from here.
HostStack stackFrom(const char* call, const void* interrupted = nullptr);
HostRange stackOfThisThread();

/// A function that is in the middle of a call.
struct HostFrame {
  uint64_t returnAddress = 0;
  uint64_t stackPointer = 0;
  uint64_t framePointer = 0;
  uint64_t top = 0;  ///< DWARF's canonical frame address.

  std::optional<uint64_t> dwarfRegister(unsigned number) const;
};

/// The one of the calling thread that holds this address. Nothing if all of them lie above it, or below.
std::optional<HostFrame> frameHolding(uint64_t address);
/// Whether the address is in the code or the static data of the program or a library.
bool isInLoadedFile(uint64_t address);
/// Whether this address of code is in the same file as the emulator.
bool isOwnCode(uint64_t address);

/// Backtraces go on from the new stack into the old.
extern "C" void cudaemuCallOnStack(void* argument, void (*function)(void*), void* top);
inline void callOnStack(void* argument, void (*function)(void*), void* top) {
  cudaemuCallOnStack(argument, function, top);
}

}  // namespace cudaemu::emulator
