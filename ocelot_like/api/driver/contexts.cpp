// Initialisation, errors, devices, contexts and the look-up of entry points.

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdio>
#include <cstring>
#include <utility>

#include "ocelot_like/api/driver/api.h"
#include "ocelot_like/api/driver/entry_points.h"
#include "ocelot_like/device/closed_libraries.h"
#include "ocelot_like/device/context.h"
#include "ocelot_like/device/gpu.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/thread_state.h"
#include "ocelot_like/device/toolkit.h"
#include "ocelot_like/loader/elf_file.h"
#include "ocelot_like/loader/libraries.h"

using namespace cudaemu::device;
using namespace cudaemu::driver;

namespace {

/// Null means the current one.
Context& contextOf(CUcontext handle) {
  if (handle == nullptr) return Context::currentEvenIfFaulty();
  Context& context = *find<Context>(handle, cudaErrorDeviceUninitialized);
  require(!context.isDestroyed, cudaErrorContextIsDestroyed);
  return context;
}

CUresult lookUp(const char* symbol, void** function, int version, uint64_t flags, int* status) {
  // A later minor version is let through: whoever has that toolkit probably has its driver too.
  if (symbol == nullptr || function == nullptr || version / 1000 > kDriverVersion / 1000)
    return CUDA_ERROR_INVALID_VALUE;
  const bool callerIsPerThread = thisThread().call.isPerThread;
  const bool isPerThread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM || (flags == 0 && callerIsPerThread);
  const Lookup found = findEntryPoint(symbol, version, isPerThread);
  *function = found.function;
  const int failure =
      found.existsLater ? CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  setIfAsked(status, found.function != nullptr ? int{CU_GET_PROC_ADDRESS_SUCCESS} : failure);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuInit(unsigned Flags) {
  if (Flags != 0) return CUDA_ERROR_INVALID_VALUE;
  return static_cast<CUresult>(cudaemu::api::callFromLibrary("cuInit", [] { requireDevice(0); }));
}

CUresult cuDriverGetVersion(int* driverVersion) {
  setIfAsked(driverVersion, kDriverVersion);
  return driverVersion == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** pStr) {
  if (pStr == nullptr) return CUDA_ERROR_INVALID_VALUE;
  switch (error) {
#define X(name) \
  case name: *pStr = #name; return CUDA_SUCCESS;
#include "ocelot_like/api/driver/errors.def"
#undef X
    default: *pStr = nullptr; return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuGetErrorString(CUresult error, const char** pStr) {
  const CUresult result = cuGetErrorName(error, pStr);
  const auto twin = static_cast<cudaError_t>(error);
  if (result == CUDA_SUCCESS && std::string_view(cudaGetErrorName(twin)).starts_with("cuda"))
    *pStr = cudaGetErrorString(twin);
  return result;
}

CUresult cuGetProcAddress_v2(const char* symbol, void** pfn, int cudaVersion, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* symbolStatus) {
  return lookUp(symbol, pfn, cudaVersion, flags, reinterpret_cast<int*>(symbolStatus));
}

#undef cuGetProcAddress
CUDAEMU_EXPORT CUresult cuGetProcAddress(const char* symbol, void** function, int version, cuuint64_t flags) {
  const CUresult result = lookUp(symbol, function, version, flags, nullptr);
  return result == CUDA_SUCCESS && *function == nullptr ? CUDA_ERROR_NOT_FOUND : result;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** funcPtr, unsigned cudaVersion,
                                             unsigned long long flags, cudaDriverEntryPointQueryResult* driverStatus) {
  const CUresult result =
      lookUp(symbol, funcPtr, static_cast<int>(cudaVersion), flags, reinterpret_cast<int*>(driverStatus));
  return cudaemu::api::call([&] { check(result); });
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
cudaError_t cudaGetDriverEntryPoint(const char* symbol, void** funcPtr, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* driverStatus) {
  return cudaGetDriverEntryPointByVersion(symbol, funcPtr, static_cast<unsigned>(runtimeVersion()), flags,
                                          driverStatus);
}

/// NVRTC asks for one of these private tables, and does without. A copy of NVIDIA's runtime cannot, so its asking shows
/// that a library we could not redirect is in use.
CUresult cuGetExportTable(const void** ppExportTable, const CUuuid* /*pExportTableId*/) {
  setIfAsked(ppExportTable, nullptr);
  Dl_info from;
  if (dladdr(__builtin_return_address(0), &from) == 0) return CUDA_ERROR_NOT_SUPPORTED;
  const std::string_view file = basename(from.dli_fname);
  cudaemu::api::callFromLibrary("cuGetExportTable", [&] {
    if (cudaemu::loader::isClosedLibrary(file)) state().closedLibraries.refuse(file);
    if (file.starts_with("libcurand."))
      giveUp("the program calls a part of cuRAND that needs a GPU; use only its generators");
    if (cudaemu::loader::ElfFile(from.dli_fname).hidesRuntime()) {
      giveUp(
          fmt::format("{} holds NVIDIA's runtime without its symbols, so its calls cannot be redirected; do not "
                      "strip it, or build it with -cudart shared",
                      file));
    }
  });
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDeviceGetCount(int* count) {
  return call([&] { at(count) = deviceCount(); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call([&] {
    requireDevice(ordinal);
    at(device) = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int len, CUdevice dev) {
  return call([&] {
    requireDevice(dev);
    require(len > 0);
    std::snprintf(&at(name), static_cast<size_t>(len), "%s", gpu().name().c_str());
  });
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice dev) {
  return call([&] {
    requireDevice(dev);
    at(uuid) = Gpu::uuid(dev);
  });
}

CUresult cuDeviceTotalMem_v2(size_t* bytes, CUdevice dev) {
  return call([&] {
    requireDevice(dev);
    at(bytes) = gpu().memoryBytes();
  });
}

CUresult cuDeviceComputeCapability(int* major, int* minor, CUdevice dev) {
  return call([&] {
    check(cudaDeviceGetAttribute(major, cudaDevAttrComputeCapabilityMajor, dev));
    check(cudaDeviceGetAttribute(minor, cudaDevAttrComputeCapabilityMinor, dev));
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* pctx, CUdevice dev) {
  return call([&] {
    Context& context = Context::primary(dev);
    at(pctx) = context.handle();
    context.settings.isActive = true;
    ++context.retainCount;
  });
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice dev) {
  return call([&] {
    Context& context = Context::primary(dev);
    require(context.retainCount != 0, cudaErrorDeviceUninitialized);
    if (--context.retainCount == 0 && !context.settings.isUsedByRuntime) context.reset();
  });
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice dev) {
  return call([&] { Context::primary(dev).reset(); });
}

CUresult cuDevicePrimaryCtxSetFlags_v2(CUdevice dev, unsigned flags) {
  return call([&] { Context::primary(dev).setFlags(flags); });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned* flags, int* active) {
  return call([&] {
    at(flags) = Context::primary(dev).flags;
    at(active) = Context::primary(dev).settings.isActive ? 1 : 0;
  });
}

CUDAEMU_EXPORT CUresult cuCtxCreate_v2(CUcontext* handle, unsigned flags, CUdevice device) {
  return call([&] {
    require(handle != nullptr);
    Context& context = Context::create(device);
    context.setFlags(flags);
    thisThread().contexts.push_back(&context);
    *handle = context.handle();
  });
}

CUDAEMU_EXPORT CUresult cuCtxCreate_v3(CUcontext* handle, CUexecAffinityParam* /*affinities*/, int affinityCount,
                                       unsigned flags, CUdevice device) {
  // A GPU takes affinities only under MPS.
  return affinityCount != 0 ? CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY : cuCtxCreate_v2(handle, flags, device);
}

CUresult cuCtxCreate_v4(CUcontext* pctx, CUctxCreateParams* ctxCreateParams, unsigned flags, CUdevice dev) {
  return cuCtxCreate_v3(pctx, nullptr, ctxCreateParams == nullptr ? 0 : ctxCreateParams->numExecAffinityParams, flags,
                        dev);
}

CUresult cuCtxDestroy_v2(CUcontext ctx) {
  return call([&] {
    require(ctx != nullptr);
    Context& context = contextOf(ctx);
    require(&context != &Context::primary(context.device.ordinal), cudaErrorDeviceUninitialized);
    context.reset();
    context.isDestroyed = true;
    std::vector<Context*>& stack = thisThread().contexts;
    if (!stack.empty() && stack.back() == &context) stack.pop_back();
  });
}

CUresult cuCtxPushCurrent_v2(CUcontext ctx) {
  return call([&] {
    require(ctx != nullptr);
    thisThread().contexts.push_back(&contextOf(ctx));
  });
}

CUresult cuCtxPopCurrent_v2(CUcontext* pctx) {
  return call([&] {
    std::vector<Context*>& stack = thisThread().contexts;
    require(!stack.empty(), cudaErrorDeviceUninitialized);
    setIfAsked(pctx, stack.back()->handle());
    stack.pop_back();
  });
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
  return call([&] {
    if (ctx != nullptr) return contextOf(ctx).makeCurrent();
    if (!thisThread().contexts.empty()) thisThread().contexts.pop_back();
  });
}

CUresult cuCtxGetCurrent(CUcontext* pctx) {
  return call([&] { at(pctx) = thisThread().contexts.empty() ? Handle{} : thisThread().contexts.back()->handle(); });
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext ctx) {
  return call([&] { at(device) = contextOf(ctx).device.ordinal; });
}

CUresult cuCtxGetDevice(CUdevice* device) { return cuCtxGetDevice_v2(device, nullptr); }

CUresult cuCtxSynchronize_v2(CUcontext ctx) {
  return call([&] { contextOf(ctx).synchronize(); });
}

CUresult cuCtxGetFlags(unsigned* flags) {
  return call([&] { at(flags) = contextOf(nullptr).flags; });
}

CUresult cuCtxSetFlags(unsigned flags) {
  return call([&] { contextOf(nullptr).setFlags(flags); });
}

CUresult cuCtxGetId(CUcontext ctx, unsigned long long* ctxId) {
  return call([&] { at(ctxId) = reinterpret_cast<uintptr_t>(contextOf(ctx).handle().value); });
}

CUresult cuCtxGetApiVersion(CUcontext ctx, unsigned* version) {
  return call([&] {
    contextOf(ctx);
    at(version) = 3020;
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext peerContext, unsigned Flags) {
  return call([&] { check(cudaDeviceEnablePeerAccess(contextOf(peerContext).device.ordinal, Flags)); });
}

CUresult cuCtxDisablePeerAccess(CUcontext peerContext) {
  return call([&] { check(cudaDeviceDisablePeerAccess(contextOf(peerContext).device.ordinal)); });
}
