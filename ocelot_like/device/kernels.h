#pragma once

#include <optional>
#include <span>

#include "ocelot_like/device/modules.h"
#include "ocelot_like/device/work.h"

namespace cudaemu::emulator {
class Kernel;
}  // namespace cudaemu::emulator

namespace cudaemu::device {

/// The values of a directive such as `.maxntid`, with 1 for those left out.
std::optional<emulator::Dim3> directiveOf(const emulator::Kernel& kernel, std::string_view name);
/// Whether each dimension is from 1 to the device's limit. The attributes for Y and Z follow that for X.
bool isWithin(emulator::Dim3 size, cudaDeviceAttr limitOfX);

/// A kernel in one context, with the attributes that the program has set there.
struct LoadedKernel {
  LoadedKernel(Context& owner, Function& function);

  /// Loads it on first use.
  static std::shared_ptr<LoadedKernel> of(const void* stubOrHandle, Context& context = Context::current());

  void setAttribute(cudaFuncAttribute which, int value);
  /// The offset and size of a parameter. Fails if there is none.
  std::pair<size_t, size_t> parameter(size_t index) const;
  size_t parameterCount() const;
  /// How many blocks a multiprocessor holds at once.
  int occupancy(uint64_t threads, size_t dynamicSharedBytes) const;
  /// What a launch of this shape would have; (0,0,0) for no cluster.
  dim3 clusterOf(const LaunchShape& shape) const;
  unsigned largestCluster() const;

  Context& context;
  std::shared_ptr<emulator::Image> image;
  emulator::Kernel& code;
  cudaFuncAttributes attributes{};
  std::set<cudaLimit> buffersUsed;
};

/// Fails as a GPU would refuse the launch. The arguments come one by one, or packed in the driver's `extra` list.
KernelWork prepareLaunch(const void* function, LaunchShape shape, void** arguments, void** extra = nullptr);

/// Fails if a GPU would refuse the launch with these.
void setAttributes(KernelWork& work, LaunchAttributes attributes);

void launch(const void* function, LaunchShape shape, void** arguments, void** extra, cudaStream_t stream);

emulator::OperationPtr submitLaunch(const KernelWork& work, const emulator::HostStack& site,
                                    const Placement& placement);

}  // namespace cudaemu::device
