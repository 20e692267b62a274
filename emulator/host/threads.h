#pragma once

#include <cstddef>

namespace cudaemu::emulator {

using ThreadId = int;

// The names of our threads that never touch the program's memory.
inline constexpr const char* kCompilerThread = "cudaemu-jit";
inline constexpr const char* kPeriodicThread = "cudaemu-timer";

ThreadId thisThread();
bool isThreadAlive(ThreadId thread);
/// For debuggers, and for `countActiveThreads`. It has at most 15 characters.
void nameThisThread(const char* name);
/// The process's threads, less those two. `SIZE_MAX` if that is unknown.
size_t countActiveThreads();

/// One turn of a loop that waits for another core.
inline void relaxCore() { __builtin_ia32_pause(); }

}  // namespace cudaemu::emulator
