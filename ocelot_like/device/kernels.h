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

  /// Loads it on first use: in its module's context, or if that has none, in the current one.
  static std::shared_ptr<LoadedKernel> of(const void* stubOrHandle);
  static std::shared_ptr<LoadedKernel> of(const void* stubOrHandle, Context& context);

  /// Makes the count of registers exact if it can, which may take a run of ptxas. For answers that the program sees.
  LoadedKernel& withExactRegisters();
  void setAttribute(cudaFuncAttribute which, int value);
  /// The offset and size of a parameter. Fails if there is none.
  std::pair<size_t, size_t> parameter(size_t index) const;
  size_t parameterCount() const;
  /// How many blocks a multiprocessor holds at once.
  int occupancy(uint64_t threads, size_t dynamicSharedBytes) const;
  /// Likewise for a launch, which may have a carveout of its own.
  int occupancy(const LaunchShape& shape, int registersEach) const;
  /// What a launch of this shape would have; (0,0,0) for no cluster.
  dim3 clusterOf(const LaunchShape& shape) const;
  unsigned largestCluster() const;
  /// Fails unless the shape's cluster, if it has one, suits the kernel and the grid.
  void requireValidCluster(const LaunchShape& shape) const;

  Context& context;
  std::shared_ptr<emulator::Image> image;
  emulator::Kernel& code;
  cudaFuncAttributes attributes{};
  cudaFuncCache cachePreference = cudaFuncCachePreferNone;
  uint64_t declaredThreadLimit = 0;
  RegisterCount registers{};
  uint64_t threadsThatSurelyFit = 0;
  std::set<cudaLimit> buffersUsed;
  bool launchesChildren = false;

 private:
  int occupancy(uint64_t threads, size_t dynamicSharedBytes, int registersEach, int carveout) const;
  void noteImports();
  void setRegisters(RegisterCount count);

  std::shared_ptr<const Assembly> assembly_;  ///< Null once the count is as good as it gets.
};

bool isCooperative(const LaunchShape& shape);

/// Fails as a GPU would refuse the launch. The arguments come one by one, or packed in the driver's `extra` list.
KernelWork prepareLaunch(std::shared_ptr<LoadedKernel> kernel, const void* function, LaunchShape shape,
                         void** arguments, void** extra);
/// A GPU finds this out only at a launch or an instantiation, and not when a node is made.
void requireEnoughRegisters(const KernelWork& work);

/// Fails if a GPU would refuse the launch with these.
void setAttributes(KernelWork& work, LaunchAttributes attributes);

void launch(const void* function, LaunchShape shape, void** arguments, void** extra, cudaStream_t stream);

emulator::OperationPtr submitLaunch(const KernelWork& work, const emulator::HostStack& site,
                                    const Placement& placement);

}  // namespace cudaemu::device
