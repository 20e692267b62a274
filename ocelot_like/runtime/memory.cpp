#include "emulator/scheduling/transfers.h"
#include "ocelot_like/runtime/api.h"

using namespace cudaemu;
using model::Process;
using model::require;
using runtime::call;

namespace {

emulator::Strided locate(Process& process, const void* pointer, size_t size) {
  const auto address = reinterpret_cast<uint64_t>(pointer);
  emulator::Allocation* allocation = process.memory().near(address);
  if (allocation == nullptr) return {static_cast<std::byte*>(const_cast<void*>(pointer))};
  require(allocation->contains(address, size));
  return {allocation->bytesAt(address), allocation};
}

}  // namespace

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return call([&](Process& process) {
    const emulator::Allocation* allocation = process.memory().allocate(
        {.size = size, .device = process.context().device.ordinal, .origin = {process.callerOf("cudaMalloc")}});
    require(allocation != nullptr, cudaErrorMemoryAllocation);
    *devPtr = reinterpret_cast<void*>(allocation->base);
  });
}

cudaError_t cudaFree(void* devPtr) {
  return call([&](Process& process) {
    process.context().synchronize();
    if (devPtr == nullptr) return;
    emulator::Allocation* allocation = process.memory().near(reinterpret_cast<uint64_t>(devPtr));
    require(allocation != nullptr && allocation->base == reinterpret_cast<uint64_t>(devPtr) &&
            process.memory().free(*allocation, {process.callerOf("cudaFree")}));
    if (process.scheduler().isIdle()) process.memory().trim();
  });
}

cudaError_t cudaMemcpy(void* dst, const void* src, size_t count, cudaMemcpyKind /*kind*/) {
  return call([&](Process& process) {
    model::Context& context = process.context();
    context.submit(std::make_shared<emulator::Copy>(process.callerOf("cudaMemcpy"), context.device,
                                                    locate(process, dst, count), locate(process, src, count),
                                                    emulator::Box{count}));
    context.synchronize();
  });
}

cudaError_t cudaMemset(void* devPtr, int value, size_t count) {
  return call([&](Process& process) {
    model::Context& context = process.context();
    const emulator::Strided target = locate(process, devPtr, count);
    require(target.allocation != nullptr);
    context.submit(std::make_shared<emulator::Fill>(process.callerOf("cudaMemset"), context.device, target,
                                                    emulator::Box{count}, value));
  });
}
