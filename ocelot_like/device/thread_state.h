#pragma once

#include <driver_types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "ocelot_like/device/failure.h"

namespace cudaemu::device {

class Context;
class Stream;

enum class Api : uint8_t {
  Runtime,
  Driver,   ///< Needs cuInit, never makes a context current, and leaves the last error alone.
  Library,  ///< As the runtime, but leaves the last error alone.
};

/// The entry point that the program called. Many share one function, and differ only in this.
struct ApiCall {
  bool isDriver() const { return api == Api::Driver; }

  const char* name = nullptr;
  Api api = Api::Runtime;
  bool isPerThread = false;  ///< Stream 0 means the thread's own.
  bool isReported = false;   ///< It has made a finding, or the run incomplete.
  bool hasChevrons = false;  ///< It is a launch written with `<<<>>>`, which has no result.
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
  ApiCall call;  ///< Its name is null between calls.
  cudaError_t lastError = cudaSuccess;
  std::vector<Context*> contexts;  ///< A stack, whose top is current.
  int firstChoiceOfDevice = 0;
  cudaStreamCaptureMode captureMode = cudaStreamCaptureModeGlobal;
  std::map<const Context*, std::shared_ptr<Stream>> streams;
  std::vector<CallConfiguration> configurations;  ///< A stack: the arguments of one launch may make another.
  bool dropsLaunchResult = false;                 ///< The coming launch was written with `<<<>>>`.
  bool hasIgnoredError = false;
  Failure failure{};              ///< What is known of why the call fails.
  bool isInHostFunction = false;  ///< In one that a stream or graph has called.
};

ThreadState& thisThread();

}  // namespace cudaemu::device
