#pragma once

#include <ucontext.h>

#include <csignal>

// The watch on host accesses needs SIGSEGV, SIGTRAP and SIGSYS. It shares them with the program, which goes on seeing
// its own handlers and masks.

namespace cudaemu::emulator {

/// Says whether the signal was its own. If not, the program's action follows.
using FaultHandler = bool (*)(int signal, const siginfo_t& info, ucontext_t& context);

/// False unless the process's calls of `sigaction` lead to `changeSignalAction`.
bool takeFaultSignals(FaultHandler handler);
bool isFaultSignalTaken(int signal);
/// Whether the program has ever set a handler that may interrupt it anywhere.
bool hasAsynchronousHandler();
/// The code through which handlers return.
const void* signalReturnCode();

// What the program's calls become. They need no constructor.
void noteSignalHandler(int signal, sighandler_t handler);
int changeSignalAction(int signal, const struct sigaction* action, struct sigaction* before);
/// A fault whose signal is blocked would end the process, so those three only seem to be.
int changeSignalMask(decltype(&pthread_sigmask) change, int how, const sigset_t* set, sigset_t* before);

/// `syscall`, with no way through the C library.
long makeSystemCall(long number, const long* sixArguments);

}  // namespace cudaemu::emulator
