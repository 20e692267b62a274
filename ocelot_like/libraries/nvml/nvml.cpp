// A small NVML over the device model. NVML comes with the driver and not with the toolkit, so its types are declared
// here. Nothing starts the emulator: PyTorch counts devices this way so that it may still fork.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "ocelot_like/api/common/call.h"
#include "ocelot_like/config/configuration.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/toolkit.h"
#include "ocelot_like/run/environment.h"

namespace cudaemu::nvml {
namespace {

using namespace device;

enum Result : int {
  Success = 0,
  Uninitialized = 1,
  InvalidArgument = 2,
  NotSupported = 3,
  NotFound = 6,
  InsufficientSize = 7,
  Unknown = 999,
};

/// One more than the device's ordinal.
using Device = uintptr_t;

constexpr unsigned kMemoryClock = 2;
// The sensors are those of a device at rest.
constexpr unsigned kDegrees = 30;
constexpr unsigned kSlowdownDegrees = 90;
constexpr unsigned kMilliwatts = 70'000;
constexpr unsigned kMostMilliwatts = 700'000;

struct MemoryInfo {
  uint64_t total, free, used;
};

struct MemoryInfo2 {
  unsigned version;
  uint64_t total, reserved, free, used;
};

struct PciInfo {
  std::array<char, 16> shortBusId;
  unsigned domain, bus, device, deviceId, subsystemId;
  std::array<char, 32> busId;
};

struct Utilisation {
  unsigned gpu, memory;
};

struct Sample {
  uint64_t time, value;
};

constinit std::atomic<int> users = 0;

bool hasStarted() { return state().emulation != nullptr && !state().isForkedChild; }

const config::Configuration& settings() {
  static const config::Configuration& only = *new config::Configuration([] {
    const char* given = run::runVariable(run::kSettingsVariable);
    return given != nullptr ? config::fromSettings(given, run::kSettingsVariable) : config::load({}).configuration;
  }());
  return only;
}

const Gpu& model() {
  static const Gpu& configured = *new Gpu(gpuFor(settings()));
  return hasStarted() ? gpu() : configured;
}

/// NVML takes no notice of CUDA_VISIBLE_DEVICES.
unsigned devices() { return static_cast<unsigned>(settings().deviceCount); }

template <class Body>
Result answer(Body body) noexcept try {
  if (users == 0) return Uninitialized;
  body();
  return Success;
} catch (Result refusal) {
  return refusal;
} catch (const Failure&) {
  return InvalidArgument;
} catch (const std::exception&) {
  return Unknown;
}

int ordinalOf(Device handle) {
  require(handle - 1 < devices());
  return static_cast<int>(handle - 1);
}

template <class T>
Result giveConstant(Device handle, T* result, std::type_identity_t<T> value) {
  return answer([&] { ordinalOf(handle), at(result) = value; });
}

void copyText(char* buffer, unsigned size, const std::string& text) {
  if (text.size() >= size) throw InsufficientSize;
  std::strcpy(&at(buffer), text.c_str());
}

std::string uuidOf(Device handle) {
  std::string text = "GPU";
  const cudaUUID_t uuid = Gpu::uuid(ordinalOf(handle));
  for (int n = 0; n < 16; ++n)
    text += fmt::format("{}{:02x}", n == 0 || (n >= 4 && n <= 10 && n % 2 == 0) ? "-" : "", uint8_t(uuid.bytes[n]));
  return text;
}

unsigned busOf(Device handle) {
  return static_cast<unsigned>(model().attribute(cudaDevAttrPciBusId, ordinalOf(handle)));
}

template <class Matches>
Device findDevice(Matches matches) {
  for (Device handle = 1; handle <= devices(); ++handle) {
    if (matches(handle)) return handle;
  }
  throw NotFound;
}

MemoryInfo memoryOf(Device handle) {
  const int ordinal = ordinalOf(handle);
  const uint64_t total = model().memoryBytes();
  uint64_t free = total;
  if (hasStarted()) api::callFromLibrary("NVML", [&] { free = freeDeviceBytes(ordinal); });
  return {total, free, total - free};
}

}  // namespace

// A name's older versions take the same arguments, or fill a prefix of the same structure.
#define ALSO(older, newest) CUDAEMU_EXPORT [[gnu::alias(#newest)]] decltype(newest) older;

CUDAEMU_EXPORT Result nvmlInit_v2() { return ++users, Success; }
ALSO(nvmlInit, nvmlInit_v2)
CUDAEMU_EXPORT Result nvmlInitWithFlags(unsigned /*flags*/) { return nvmlInit_v2(); }
CUDAEMU_EXPORT Result nvmlShutdown() {
  return answer([] { --users; });
}

CUDAEMU_EXPORT const char* nvmlErrorString(Result result) {
  switch (result) {
    case Success: return "Success";
    case Uninitialized: return "Uninitialized";
    case InvalidArgument: return "Invalid Argument";
    case NotSupported: return "Not Supported";
    case NotFound: return "Not Found";
    case InsufficientSize: return "Insufficient Size";
    default: return "Unknown Error";
  }
}

CUDAEMU_EXPORT Result nvmlSystemGetDriverVersion(char* version, unsigned size) {
  return answer([&] { copyText(version, size, "580.00"); });
}

CUDAEMU_EXPORT Result nvmlSystemGetNVMLVersion(char* version, unsigned size) {
  return answer([&] { copyText(version, size, "13.580.00"); });
}

CUDAEMU_EXPORT Result nvmlSystemGetCudaDriverVersion_v2(int* version) {
  setIfAsked(version, kDriverVersion);
  return version == nullptr ? InvalidArgument : Success;
}
ALSO(nvmlSystemGetCudaDriverVersion, nvmlSystemGetCudaDriverVersion_v2)

CUDAEMU_EXPORT Result nvmlDeviceGetCount_v2(unsigned* count) {
  return answer([&] { at(count) = devices(); });
}
ALSO(nvmlDeviceGetCount, nvmlDeviceGetCount_v2)

CUDAEMU_EXPORT Result nvmlDeviceGetHandleByIndex_v2(unsigned index, Device* handle) {
  return giveConstant(Device{index} + 1, handle, Device{index} + 1);
}
ALSO(nvmlDeviceGetHandleByIndex, nvmlDeviceGetHandleByIndex_v2)

CUDAEMU_EXPORT Result nvmlDeviceGetHandleByUUID(const char* uuid, Device* handle) {
  return answer([&] { at(handle) = findDevice([&](Device each) { return uuidOf(each) == &at(uuid); }); });
}

CUDAEMU_EXPORT Result nvmlDeviceGetHandleByPciBusId_v2(const char* busId, Device* handle) {
  return answer([&] {
    unsigned bus = 0;
    require(std::sscanf(&at(busId), "%*x:%x:", &bus) == 1);
    at(handle) = findDevice([&](Device each) { return busOf(each) == bus; });
  });
}
ALSO(nvmlDeviceGetHandleByPciBusId, nvmlDeviceGetHandleByPciBusId_v2)

CUDAEMU_EXPORT Result nvmlDeviceGetIndex(Device handle, unsigned* index) {
  return giveConstant(handle, index, static_cast<unsigned>(handle - 1));
}
ALSO(nvmlDeviceGetMinorNumber, nvmlDeviceGetIndex)

CUDAEMU_EXPORT Result nvmlDeviceGetName(Device handle, char* name, unsigned size) {
  return answer([&] { ordinalOf(handle), copyText(name, size, model().name()); });
}

CUDAEMU_EXPORT Result nvmlDeviceGetUUID(Device handle, char* uuid, unsigned size) {
  return answer([&] { copyText(uuid, size, uuidOf(handle)); });
}

CUDAEMU_EXPORT Result nvmlDeviceGetPciInfo_v3(Device handle, PciInfo* info) {
  return answer([&] {
    at(info) = {{}, 0, busOf(handle), 0, 0, 0, {}};
    copyText(info->shortBusId.data(), sizeof info->shortBusId, fmt::format("0000:{:02X}:00.0", info->bus));
    copyText(info->busId.data(), sizeof info->busId, fmt::format("00000000:{:02X}:00.0", info->bus));
  });
}

CUDAEMU_EXPORT Result nvmlDeviceGetCudaComputeCapability(Device handle, int* major, int* minor) {
  return answer([&] {
    at(major) = model().attribute(cudaDevAttrComputeCapabilityMajor, ordinalOf(handle));
    at(minor) = model().attribute(cudaDevAttrComputeCapabilityMinor);
  });
}

CUDAEMU_EXPORT Result nvmlDeviceGetMemoryInfo(Device handle, MemoryInfo* info) {
  return answer([&] { at(info) = memoryOf(handle); });
}

CUDAEMU_EXPORT Result nvmlDeviceGetMemoryInfo_v2(Device handle, MemoryInfo2* info) {
  return answer([&] {
    const auto [total, free, used] = memoryOf(handle);
    at(info) = {at(info).version, total, 0, free, used};
  });
}

CUDAEMU_EXPORT Result nvmlDeviceGetMaxClockInfo(Device handle, unsigned clock, unsigned* megahertz) {
  return answer([&] {
    const cudaDeviceAttr which = clock == kMemoryClock ? cudaDevAttrMemoryClockRate : cudaDevAttrClockRate;
    at(megahertz) = static_cast<unsigned>(model().attribute(which, ordinalOf(handle))) / 1000;
  });
}
ALSO(nvmlDeviceGetClockInfo, nvmlDeviceGetMaxClockInfo)

CUDAEMU_EXPORT Result nvmlDeviceGetTemperature(Device handle, int /*sensor*/, unsigned* degrees) {
  return giveConstant(handle, degrees, kDegrees);
}

CUDAEMU_EXPORT Result nvmlDeviceGetTemperatureThreshold(Device handle, int /*which*/, unsigned* degrees) {
  return giveConstant(handle, degrees, kSlowdownDegrees);
}

CUDAEMU_EXPORT Result nvmlDeviceGetPowerUsage(Device handle, unsigned* milliwatts) {
  return giveConstant(handle, milliwatts, kMilliwatts);
}

CUDAEMU_EXPORT Result nvmlDeviceGetPowerManagementLimit(Device handle, unsigned* milliwatts) {
  return giveConstant(handle, milliwatts, kMostMilliwatts);
}
ALSO(nvmlDeviceGetEnforcedPowerLimit, nvmlDeviceGetPowerManagementLimit)

CUDAEMU_EXPORT Result nvmlDeviceGetFanSpeed(Device handle, unsigned* percent) {
  return giveConstant(handle, percent, 0);
}

CUDAEMU_EXPORT Result nvmlDeviceGetUtilizationRates(Device handle, Utilisation* rates) {
  return giveConstant(handle, rates, {});
}

CUDAEMU_EXPORT Result nvmlDeviceGetCurrentClocksEventReasons(Device handle, uint64_t* reasons) {
  return giveConstant(handle, reasons, 0);
}
ALSO(nvmlDeviceGetCurrentClocksThrottleReasons, nvmlDeviceGetCurrentClocksEventReasons)

CUDAEMU_EXPORT Result nvmlDeviceGetSamples(Device handle, int /*which*/, uint64_t since, int* type, unsigned* count,
                                           Sample* samples) {
  constexpr int kUnsigned = 1;
  return answer([&] {
    ordinalOf(handle);
    if (samples != nullptr && at(count) == 0) throw InsufficientSize;
    at(type) = kUnsigned;
    at(count) = 1;
    setIfAsked(samples, Sample{since + 1, 0});
  });
}

/// Processes do not share the device, so each sees no other.
CUDAEMU_EXPORT Result nvmlDeviceGetComputeRunningProcesses_v3(Device handle, unsigned* count, void* /*processes*/) {
  return giveConstant(handle, count, 0);
}
ALSO(nvmlDeviceGetComputeRunningProcesses_v2, nvmlDeviceGetComputeRunningProcesses_v3)
ALSO(nvmlDeviceGetComputeRunningProcesses, nvmlDeviceGetComputeRunningProcesses_v3)
ALSO(nvmlDeviceGetGraphicsRunningProcesses_v3, nvmlDeviceGetComputeRunningProcesses_v3)

// As on a device with no NVLink and no MIG.
CUDAEMU_EXPORT Result nvmlDeviceGetNvLinkState() { return NotSupported; }
ALSO(nvmlDeviceGetNvLinkRemoteDeviceType, nvmlDeviceGetNvLinkState)
ALSO(nvmlDeviceGetNvLinkRemotePciInfo_v2, nvmlDeviceGetNvLinkState)
ALSO(nvmlDeviceGetGpuFabricInfoV, nvmlDeviceGetNvLinkState)
ALSO(nvmlDeviceGetMigMode, nvmlDeviceGetNvLinkState)
ALSO(nvmlDeviceGetCpuAffinity, nvmlDeviceGetNvLinkState)

#undef ALSO

}  // namespace cudaemu::nvml
