#pragma once

#include <mutex>
#include <set>

#include "emulator/execution/grid.h"
#include "emulator/program/device.h"
#include "ocelot_like/device/assembly.h"
#include "ocelot_like/device/work.h"

// Dynamic parallelism. What a kernel asks of the device runtime is noted while it runs, and submitted when it has
// ended, which CUDA allows: no child need start before its parent's end. So every operation has its true predecessors.

namespace cudaemu::emulator {
class Image;
}  // namespace cudaemu::emulator

namespace cudaemu::device {

/// One call that queues work. Streams and events are both keys, each standing for the latest work that it follows.
struct DeviceRequest {
  uint64_t key;
  uint64_t follows = 0;   ///< A further key to wait for.
  bool replaces = false;  ///< An event forgets what it stood for.
  std::function<emulator::OperationPtr(const emulator::HostStack&)> make{};
};

struct PreparedLaunch {
  emulator::Kernel* kernel;
  emulator::LaunchConfig config;
};

/// What one running grid has asked for.
struct GridRequests {
  std::vector<DeviceRequest> queued;
  std::map<uint64_t, PreparedLaunch> prepared;  ///< By the address of its parameter buffer.
  std::map<uint64_t, cudaError_t> lastErrors;   ///< By thread.
  uint64_t lastHandle = 16;
};

/// The registers of an image's kernels, for workers, which cannot ask the context.
struct ChildRegisters {
  std::shared_ptr<const Assembly> assembly;
  std::map<const emulator::Kernel*, RegisterCount> counts{};
  std::set<const emulator::Kernel*> askedOfPtxas{};
};

struct RunningGrids {
  std::mutex mutex;
  std::map<const emulator::Operation*, GridRequests> running;
  std::map<const emulator::Image*, ChildRegisters> registers;
};

void addDeviceRuntime(emulator::Machine& machine);
/// A kernel of this image may launch others.
void expectChildLaunches(const emulator::Image& image, std::shared_ptr<const Assembly> assembly);

/// Gives the operation that follows `launch`, which is submitted, and all its descendants.
emulator::OperationPtr submitDescendants(const emulator::OperationPtr& launch, const Placement& placement);

}  // namespace cudaemu::device
