#include "emulator/execution/launch.h"

#include <cstring>

#include "ocelot_like/model/registry.h"
#include "ocelot_like/runtime/api.h"

using namespace cudaemu;
using model::Process;
using model::require;
using runtime::call;

namespace {

struct CallConfiguration {
  dim3 grid;
  dim3 block;
  size_t sharedBytes;
  cudaStream_t stream;
};

/// A stack, because the arguments of one launch may make another.
struct CallConfigurations {
  std::array<CallConfiguration, 16> entries;
  size_t count = 0;
};

thread_local CallConfigurations pushed;

}  // namespace

CUDAEMU_EXPORT unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t sharedBytes, cudaStream_t stream) {
  if (pushed.count == pushed.entries.size()) return model::thisThread().lastError = cudaErrorInvalidConfiguration;
  pushed.entries[pushed.count++] = {grid, block, sharedBytes, stream};
  return 0;
}

CUDAEMU_EXPORT cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* sharedBytes,
                                                      cudaStream_t* stream) {
  if (pushed.count == 0) return cudaErrorMissingConfiguration;
  const CallConfiguration& top = pushed.entries[--pushed.count];
  std::tie(*grid, *block, *sharedBytes, *stream) = std::tie(top.grid, top.block, top.sharedBytes, top.stream);
  return cudaSuccess;
}

CUDAEMU_EXPORT cudaError_t __cudaGetKernel(const void** handle, const void* hostStub) {
  *handle = hostStub;
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* func, dim3 gridDim, dim3 blockDim, void** args, size_t sharedMem,
                             cudaStream_t /*stream*/) {
  return call([&](Process& process) {
    model::Context& context = process.context();
    const auto [binary, name] = model::Registry::get().find(func, cudaErrorInvalidDeviceFunction);
    emulator::Kernel* kernel = binary->imageOn(context, name).kernel(name);
    require(kernel != nullptr, cudaErrorInvalidDeviceFunction);
    emulator::LaunchConfig config{.grid = {gridDim.x, gridDim.y, gridDim.z},
                                  .block = {blockDim.x, blockDim.y, blockDim.z},
                                  .dynamicSharedBytes = static_cast<uint32_t>(sharedMem)};
    require(config.grid.volume() != 0 && config.block.volume() != 0 && config.block.volume() <= 1024 &&
            kernel->shared().fits(sharedMem));
    require(kernel->entry().frameBytes <= emulator::Kernel::kMaxFrameBytes, cudaErrorLaunchOutOfResources);
    config.parameters.resize(kernel->parameterBytes());
    for (const emulator::Extent parameter : kernel->parameters())
      std::memcpy(&config.parameters[parameter.begin], *args++, parameter.size);
    process.collector().countLaunch(process.configuration().checksAnything());
    context.submit(
        std::make_shared<emulator::Launch>(*kernel, std::move(config), process.callerOf("cudaLaunchKernel")));
  });
}

CUDAEMU_EXPORT cudaError_t __cudaLaunchKernel(const void* handle, dim3 grid, dim3 block, void** arguments,
                                              size_t sharedBytes, cudaStream_t stream) {
  return cudaLaunchKernel(handle, grid, block, arguments, sharedBytes, stream);
}
