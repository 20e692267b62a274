#pragma once

#include <driver_types.h>

#include <map>
#include <memory>
#include <vector>

namespace cudaemu::model {

class Context;
class Stream;

/// How the program came in. Many entry points share one function, and differ only in this.
struct Entrance {
  const char* name = nullptr;
  bool isDriver = false;
  bool isPerThread = false;  ///< Stream 0 means the thread's own.
};

/// What stands between `<<<` and `>>>`.
struct CallConfiguration {
  dim3 grid;
  dim3 block;
  size_t sharedBytes;
  cudaStream_t stream;
};

/// What CUDA keeps for each host thread.
struct ThreadState {
  Entrance next;  ///< Left by a forwarding entry point for the call that it leads to.
  Entrance call;  ///< Its name is null between calls.
  cudaError_t lastError = cudaSuccess;
  std::vector<Context*> contexts;  ///< A stack, whose top is current.
  int firstChoiceOfDevice = 0;
  cudaStreamCaptureMode captureMode = cudaStreamCaptureModeGlobal;
  std::map<const Context*, std::shared_ptr<Stream>> streams;
  std::vector<CallConfiguration> configurations;  ///< A stack: the arguments of one launch may make another.
  bool dropsLaunchResult = false;                 ///< The coming launch was written with `<<<>>>`.
  bool hasUncheckedLaunch = false;
};

ThreadState& thisThread();

}  // namespace cudaemu::model
