#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace cudaemu::emulator {

using ThreadId = int;

// The names of our threads that never touch the program's memory.
inline constexpr const char* kCompilerThread = "cudaemu-jit";
inline constexpr const char* kPeriodicThread = "cudaemu-timer";
// Those of the others.
inline constexpr const char* kWorkerThread = "cudaemu-worker";
inline constexpr const char* kHostFunctionThread = "cudaemu-host";

ThreadId thisThread();
bool isThreadAlive(ThreadId thread);
/// Each of our threads calls it once. The name is for debuggers and for `countActiveThreads`, and has at most 15
/// characters.
void beginOwnThread(const char* name);
/// The process's threads, less those two. `SIZE_MAX` if that is unknown.
size_t countActiveThreads();
/// The threads that the program made itself, and its first.
std::vector<ThreadId> programThreads();
/// Whether there is certainly just one of those. It is much quicker.
bool hasOneProgramThread();
/// The CPU time that a thread of this process has used, or 0 if it has ended.
int64_t cpuNanosecondsOf(ThreadId thread);

/// One turn of a loop that waits for another core.
inline void relaxCore() { __builtin_ia32_pause(); }

}  // namespace cudaemu::emulator
