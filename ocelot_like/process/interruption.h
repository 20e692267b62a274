#pragma once

// SIGINT and SIGTERM end a process at once, with its output still in its buffers. Where the program leaves them so, we
// hold the thread that gets one for a moment, in which another thread says the last words.

namespace cudaemu::process {

/// From now on, the caller's thread must keep asking for `heldSignal`.
void holdEndingSignals();
void releaseEndingSignals();
/// After a Ctrl-C. If a Python program cannot act on it, as it waits for the device, SIGINT is soon held.
void interruptStuckPython();
/// 0 unless one has come.
int heldSignal();

/// Writes out what the program has buffered, unless one of its threads is stopped in the middle of that.
void flushProgramsOutput();
[[noreturn]] void endBySignal(int signal);

}  // namespace cudaemu::process
