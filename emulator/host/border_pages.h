#pragma once

#include <ucontext.h>

#include <csignal>
#include <cstdint>

// The pages at the two ends of a borrowed range hold other things too: the stack, the heap's books, a lock or a path.
// Any system call may name those. So they are closed only for a program of one thread, the *owner*, whose system calls
// Linux is asked to turn into SIGSYS meanwhile. They are opened for each.
//
// Nothing here takes a lock or uses the heap, and a fault may interrupt it.

namespace cudaemu::emulator {

/// Makes the calling thread the owner, if it is the program's only one and the system has what this needs.
bool ownBorders();
bool ownsBorders();
/// For the owner, in a fault handler, where no other signal can come. The device must be idle.
void closeBorders();
/// Says whether any were closed. It does nothing on another thread.
bool openBorders();
bool isOnBorder(uint64_t address);

/// Whether this SIGSYS stands for a system call that was held back.
bool isHeldSystemCall(const siginfo_t& info);
/// Has the thread make the call again. False if the borders must stay open after it.
bool repeatSystemCall(const siginfo_t& info, ucontext_t& context);

}  // namespace cudaemu::emulator
