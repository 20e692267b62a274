// Launches, function attributes, occupancy and libraries.

#include <algorithm>
#include <cstring>

#include "emulator/memory/allocation.h"
#include "ocelot_like/api/common/call.h"
#include "ocelot_like/device/gpu.h"
#include "ocelot_like/device/kernels.h"
#include "ocelot_like/device/occupancy.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/thread_state.h"

using namespace cudaemu::device;
using namespace cudaemu::api;

namespace {

uint64_t volumeOf(dim3 size) { return uint64_t{size.x} * size.y * size.z; }

}  // namespace

CUDAEMU_EXPORT unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t sharedBytes, cudaStream_t stream) {
  thisThread().configurations.push_back({grid, block, sharedBytes, stream});
  return 0;
}

CUDAEMU_EXPORT cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* sharedBytes,
                                                      cudaStream_t* stream) {
  ThreadState& thread = thisThread();
  if (thread.configurations.empty()) return thread.lastError = cudaErrorMissingConfiguration;
  const CallConfiguration& top = thread.configurations.back();
  std::tie(*grid, *block, *sharedBytes, *stream) = std::tie(top.grid, top.block, top.sharedBytes, top.stream);
  thread.configurations.pop_back();
  thread.dropsLaunchResult = true;
  return cudaSuccess;
}

CUDAEMU_EXPORT cudaError_t __cudaGetKernel(const void** handle, const void* hostStub) {
  *handle = hostStub;
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* func, dim3 gridDim, dim3 blockDim, void** args, size_t sharedMem,
                             cudaStream_t stream) {
  return call([&] { launch(func, {gridDim, blockDim, sharedMem}, args, nullptr, stream); });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* func, void** args) {
  return call([&] { launch(func, LaunchShape::of(at(config)), args, nullptr, at(config).stream); });
}

cudaError_t cudaLaunchCooperativeKernel(const void* func, dim3 gridDim, dim3 blockDim, void** args, size_t sharedMem,
                                        cudaStream_t stream) {
  return call([&] {
    LaunchShape shape{gridDim, blockDim, sharedMem};
    shape.attributes[cudaLaunchAttributeCooperative].cooperative = 1;
    launch(func, std::move(shape), args, nullptr, stream);
  });
}

cudaError_t cudaGetKernel(cudaKernel_t* kernelPtr, const void* entryFuncAddr) {
  return call([&] { at(kernelPtr) = Function::of(entryFuncAddr).handle(); });
}

cudaError_t cudaGetFuncBySymbol(cudaFunction_t* functionPtr, const void* symbolPtr) {
  return call([&] { at(functionPtr) = Function::of(symbolPtr).handle(); });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* func) {
  return call([&] {
    std::memcpy(&at(attr), &LoadedKernel::of(func)->withExactRegisters().attributes,
                offsetof(cudaFuncAttributes, reserved));
  });
}

cudaError_t cudaFuncSetAttribute(const void* func, cudaFuncAttribute attr, int value) {
  return call([&] { LoadedKernel::of(func)->setAttribute(attr, value); });
}

cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t kernel, cudaFuncAttribute attr, int value, int device) {
  return call([&] { LoadedKernel::of(kernel, Context::primary(device))->setAttribute(attr, value); });
}

cudaError_t cudaFuncSetCacheConfig(const void* func, cudaFuncCache cacheConfig) {
  return call([&] {
    const auto kernel = LoadedKernel::of(func);
    require(static_cast<unsigned>(cacheConfig) <= cudaFuncCachePreferEqual);
    kernel->cachePreference = cacheConfig;
  });
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
cudaError_t cudaFuncSetSharedMemConfig(const void* func, cudaSharedMemConfig config) {
  return call([&] {
    Function::of(func);
    check(cudaDeviceSetSharedMemConfig(config));
  });
}

cudaError_t cudaFuncGetName(const char** name, const void* func) {
  return call([&] { at(name) = Function::of(func).name.c_str(); });
}

cudaError_t cudaFuncGetParamInfo(const void* func, size_t paramIndex, size_t* paramOffset, size_t* paramSize) {
  return call([&] {
    const auto [offset, size] = LoadedKernel::of(func)->parameter(paramIndex);
    at(paramOffset) = offset;
    setIfAsked(paramSize, size);
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* numBlocks, const void* func, int blockSize,
                                                                   size_t dynamicSMemSize, unsigned flags) {
  return call([&] {
    require(blockSize > 0 && flags <= cudaOccupancyDisableCachingOverride);
    at(numBlocks) =
        LoadedKernel::of(func)->withExactRegisters().occupancy(static_cast<uint64_t>(blockSize), dynamicSMemSize);
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* numBlocks, const void* func, int blockSize,
                                                          size_t dynamicSMemSize) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(numBlocks, func, blockSize, dynamicSMemSize, 0);
}

cudaError_t cudaOccupancyAvailableDynamicSMemPerBlock(size_t* dynamicSmemSize, const void* func, int numBlocks,
                                                      int blockSize) {
  return call([&] {
    const auto kernel = LoadedKernel::of(func);
    const auto fits = [&](size_t bytes) {
      return kernel->withExactRegisters().occupancy(static_cast<uint64_t>(blockSize), bytes) >= numBlocks;
    };
    require(numBlocks > 0 && blockSize > 0 && fits(0));
    at(dynamicSmemSize) = 0;
    for (size_t step = 1 << 18; step != 0; step /= 2) *dynamicSmemSize += fits(*dynamicSmemSize + step) ? step : 0;
  });
}

cudaError_t cudaOccupancyMaxPotentialClusterSize(int* clusterSize, const void* func,
                                                 const cudaLaunchConfig_t* launchConfig) {
  return call([&] {
    const auto kernel = LoadedKernel::of(func);
    const LaunchShape shape = LaunchShape::of(at(launchConfig));
    kernel->requireValidCluster(shape);
    const bool fits = kernel->withExactRegisters().occupancy(volumeOf(shape.block), shape.sharedBytes) != 0;
    at(clusterSize) = fits ? static_cast<int>(kernel->largestCluster()) : 0;
  });
}

cudaError_t cudaOccupancyMaxActiveClusters(int* numClusters, const void* func, const cudaLaunchConfig_t* launchConfig) {
  return call([&] {
    const auto kernel = LoadedKernel::of(func);
    const LaunchShape shape = LaunchShape::of(at(launchConfig));
    kernel->requireValidCluster(shape);
    const auto size = static_cast<unsigned>(volumeOf(kernel->clusterOf(shape)));
    const int each = kernel->withExactRegisters().occupancy(volumeOf(shape.block), shape.sharedBytes);
    at(numClusters) = size == 0 ? 0 : clustersPerDevice(each, size);
  });
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption* jitOptions,
                                void** jitOptionsValues, unsigned numJitOptions, cudaLibraryOption* /*libraryOptions*/,
                                void** /*libraryOptionValues*/, unsigned /*numLibraryOptions*/) {
  return call([&] {
    require(library != nullptr);
    const JitLog log(listOf(jitOptions, numJitOptions), listOf(jitOptionsValues, numJitOptions));
    *library = std::make_shared<Module>(code, log, nullptr)->publish();
  });
}

cudaError_t cudaLibraryLoadFromFile(cudaLibrary_t* library, const char* fileName, cudaJitOption* jitOptions,
                                    void** jitOptionsValues, unsigned numJitOptions, cudaLibraryOption* libraryOptions,
                                    void** libraryOptionValues, unsigned numLibraryOptions) {
  return call([&] {
    check(cudaLibraryLoadData(library, readImage(fileName).c_str(), jitOptions, jitOptionsValues, numJitOptions,
                              libraryOptions, libraryOptionValues, numLibraryOptions));
  });
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  return call([&] { find<Module>(library)->unload(); });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* pKernel, cudaLibrary_t library, const char* name) {
  return call([&] { at(pKernel) = find<Module>(library)->kernel(&at(name)).handle(); });
}

cudaError_t cudaLibraryGetGlobal(void** dptr, size_t* bytes, cudaLibrary_t library, const char* name) {
  return call([&] {
    const cudaemu::emulator::Allocation& variable = find<Module>(library)->variable(&at(name));
    setIfAsked(dptr, reinterpret_cast<void*>(variable.base));
    setIfAsked(bytes, variable.size);
  });
}

cudaError_t cudaLibraryGetManaged(void** dptr, size_t* bytes, cudaLibrary_t library, const char* name) {
  return call([&] {
    require(isHostVisible(find<Module>(library)->variable(&at(name)).kind), cudaErrorSymbolNotFound);
    check(cudaLibraryGetGlobal(dptr, bytes, library, name));
  });
}

cudaError_t cudaLibraryGetKernelCount(unsigned* count, cudaLibrary_t lib) {
  return call([&] { at(count) = static_cast<unsigned>(find<Module>(lib)->kernels().size()); });
}

cudaError_t cudaLibraryEnumerateKernels(cudaKernel_t* kernels, unsigned numKernels, cudaLibrary_t lib) {
  return call([&] {
    const std::vector<Function*> all = find<Module>(lib)->kernels();
    for (size_t n = 0; n < std::min<size_t>(numKernels, all.size()); ++n)
      listOf(kernels, numKernels)[n] = all[n]->handle();
  });
}
