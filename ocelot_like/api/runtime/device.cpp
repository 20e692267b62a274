#include <fmt/core.h>

#include <cstdio>
#include <cstring>

#include "ocelot_like/api/runtime/undeclared.h"
#include "ocelot_like/device/capture.h"
#include "ocelot_like/device/context.h"
#include "ocelot_like/device/gpu.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/thread_state.h"
#include "ocelot_like/device/toolkit.h"

using namespace cudaemu::device;
using namespace cudaemu::api;

namespace {

/// The thread's context, without making one current.
Context& chosenContext() {
  const ThreadState& thread = thisThread();
  return thread.contexts.empty() ? Context::primary(thread.firstChoiceOfDevice) : *thread.contexts.back();
}

std::string busIdOf(int device) {
  return fmt::format("0000:{:02X}:00.0", gpu().attribute(cudaDevAttrPciBusId, device));
}

}  // namespace

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  return call([&] { at(driverVersion) = kDriverVersion; });
}

cudaError_t cudaRuntimeGetVersion(int* runtimeVersion) {
  return call([&] { at(runtimeVersion) = cudaemu::device::runtimeVersion(); });
}

cudaError_t cudaGetDeviceCount(int* count) {
  return call([&] { require((at(count) = deviceCount()) != 0, cudaErrorNoDevice); });
}

cudaError_t cudaGetDevice(int* device) {
  return call([&] { at(device) = chosenContext().device.ordinal; });
}

cudaError_t cudaSetDevice(int device) {
  return call([&] {
    Context::primary(device).makeCurrent();
    Context::currentEvenIfFaulty();
  });
}

cudaError_t cudaInitDevice(int device, unsigned deviceFlags, unsigned flags) {
  return call([&] {
    require(flags <= cudaInitDeviceFlagsAreValid);
    if (flags != 0) Context::primary(device).setFlags(deviceFlags);
    Context::primary(device).settings.isActive = true;
  });
}

cudaError_t cudaSetValidDevices(int* device_arr, int len) {
  return call([&] {
    require(len >= 0);
    for (const int device : listOf(device_arr, static_cast<size_t>(len))) requireDevice(device);
    thisThread().firstChoiceOfDevice = len == 0 ? 0 : device_arr[0];
  });
}

cudaError_t cudaChooseDevice(int* device, const cudaDeviceProp* prop) {
  return call([&] {
    require(prop != nullptr);
    requireDevice(at(device) = 0);  // All are alike.
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  return call([&] {
    requireDevice(device);
    at(value) = gpu().attribute(attr, device);
  });
}

cudaError_t cudaDeviceGetPCIBusId(char* pciBusId, int len, int device) {
  return call([&] {
    requireDevice(device);
    require(pciBusId != nullptr && len > 0);
    require(std::snprintf(pciBusId, static_cast<size_t>(len), "%s", busIdOf(device).c_str()) < len);
  });
}

cudaError_t cudaDeviceGetByPCIBusId(int* device, const char* pciBusId) {
  return call([&] {
    require(pciBusId != nullptr && std::strchr(pciBusId, ':') != nullptr);
    for (int each = 0; each < deviceCount(); ++each) {
      if (strcasestr(busIdOf(each).c_str(), pciBusId) != nullptr) return void(at(device) = each);
    }
    fail(cudaErrorInvalidDevice);
  });
}

cudaError_t cudaSetDeviceFlags(unsigned flags) {
  return call([&] { chosenContext().setFlags(flags); });
}

cudaError_t cudaGetDeviceFlags(unsigned* flags) {
  return call([&] { at(flags) = chosenContext().flags | cudaDeviceMapHost; });
}

cudaError_t cudaDeviceSynchronize() {
  return call([] { Context::currentEvenIfFaulty().synchronize(); });
}

cudaError_t cudaDeviceReset() {
  return call([] { Context::primary(chosenContext().device.ordinal).reset(); });
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
  return call([&] { Context::current().setLimit(limit, value); });
}

cudaError_t cudaDeviceGetLimit(size_t* pValue, cudaLimit limit) {
  return call([&] { at(pValue) = Context::current().limit(limit); });
}

cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* pCacheConfig) {
  return call([&] { at(pCacheConfig) = Context::current().settings.cachePreference; });
}

cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache cacheConfig) {
  return call([&] {
    require(static_cast<unsigned>(cacheConfig) <= cudaFuncCachePreferEqual);
    Capture::requireNoneForbids();
    Context::current().settings.cachePreference = cacheConfig;
  });
}

// Banks have had a fixed size since Maxwell, and a GPU ignores this setting too.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
cudaError_t cudaDeviceGetSharedMemConfig(cudaSharedMemConfig* pConfig) {
  return call([&] { at(pConfig) = cudaSharedMemBankSizeFourByte; });
}

cudaError_t cudaDeviceSetSharedMemConfig(cudaSharedMemConfig config) {
  return call([&] { require(static_cast<unsigned>(config) <= cudaSharedMemBankSizeEightByte); });
}

/// There is no cache to reset.
cudaError_t cudaCtxResetPersistingL2Cache() {
  return call([] { Context::current(); });
}

cudaError_t cudaDeviceCanAccessPeer(int* canAccessPeer, int device, int peerDevice) {
  return call([&] {
    requireDevice(device);
    requireDevice(peerDevice);
    at(canAccessPeer) = device != peerDevice ? 1 : 0;
  });
}

cudaError_t cudaDeviceEnablePeerAccess(int peerDevice, unsigned flags) {
  return call([&] {
    Context& context = Context::current();
    requireDevice(peerDevice);
    require(flags == 0);
    require(peerDevice != context.device.ordinal, cudaErrorPeerAccessUnsupported);
    require(context.settings.peers.insert(peerDevice).second, cudaErrorPeerAccessAlreadyEnabled);
  });
}

cudaError_t cudaDeviceDisablePeerAccess(int peerDevice) {
  return call([&] {
    requireDevice(peerDevice);
    require(Context::current().settings.peers.erase(peerDevice) != 0, cudaErrorPeerAccessNotEnabled);
  });
}

cudaError_t cudaDeviceGetP2PAttribute(int* value, cudaDeviceP2PAttr attr, int srcDevice, int dstDevice) {
  return call([&] {
    requireDevice(srcDevice);
    requireDevice(dstDevice);
    require(srcDevice != dstDevice, cudaErrorInvalidDevice);
    require(attr >= cudaDevP2PAttrPerformanceRank && attr <= cudaDevP2PAttrOnlyPartialNativeAtomicSupported);
    at(value) = attr >= cudaDevP2PAttrAccessSupported && attr <= cudaDevP2PAttrCudaArrayAccessSupported ? 1 : 0;
  });
}

cudaError_t cudaProfilerStart() {
  return call([] {
    Context::current();
    setMeasuring(true);
  });
}

cudaError_t cudaProfilerStop() {
  return call([] {
    Context::current();
    setMeasuring(false);
  });
}

cudaError_t cudaProfilerInitialize(const char* /*configFile*/, const char* /*outputFile*/, int /*mode*/) {
  return call([] { Context::current(); });
}

cudaError_t cudaGetExportTable(const void** /*ppExportTable*/, const cudaUUID_t* /*pExportTableId*/) {
  return call([] { fail(cudaErrorNotSupported); });
}
