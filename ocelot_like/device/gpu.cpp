#include "ocelot_like/device/gpu.h"

#include <cuda.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "ocelot_like/device/failure.h"

namespace cudaemu::device {
namespace {

constexpr std::array kVaried{cudaDevAttrComputeCapabilityMajor,
                             cudaDevAttrComputeCapabilityMinor,
                             cudaDevAttrMultiProcessorCount,
                             cudaDevAttrMaxThreadsPerMultiProcessor,
                             cudaDevAttrMaxBlocksPerMultiprocessor,
                             cudaDevAttrMaxSharedMemoryPerMultiprocessor,
                             cudaDevAttrMaxSharedMemoryPerBlockOptin,
                             cudaDevAttrReservedSharedMemoryPerBlock,
                             cudaDevAttrL2CacheSize,
                             cudaDevAttrMaxPersistingL2CacheSize,
                             cudaDevAttrClockRate,
                             cudaDevAttrMemoryClockRate,
                             cudaDevAttrGlobalMemoryBusWidth,
                             cudaDevAttrSingleToDoublePrecisionPerfRatio};

/// Where the published figures of another GPU differ from an H100's.
struct Preset {
  std::string_view key;
  const char* name;
  uint64_t gibibytes;
  std::array<int, kVaried.size()> values;
};

// clang-format off
constexpr std::array<Preset, 5> kOthers{{
    {"t4", "Tesla T4", 15,
     {7, 5, 40, 1024, 16, 65536, 65536, 0, 4 << 20, 0, 1'590'000, 5'001'000, 256, 32}},
    {"a100", "NVIDIA A100-SXM4-40GB", 40,
     {8, 0, 108, 2048, 32, 167936, 166912, 1024, 40 << 20, 30 << 20, 1'410'000, 1'215'000, 5120, 2}},
    {"rtx4090", "NVIDIA GeForce RTX 4090", 24,
     {8, 9, 128, 1536, 24, 102400, 101376, 1024, 72 << 20, 51'904'512, 2'520'000, 10'501'000, 384, 64}},
    {"b200", "NVIDIA B200", 178,
     {10, 0, 148, 2048, 32, 233472, 232448, 1024, 132'644'864, 82'903'040, 1'965'000, 3'996'000, 7680, 2}},
    {"rtx5090", "NVIDIA GeForce RTX 5090", 32,
     {12, 0, 170, 1536, 24, 102400, 101376, 1024, 96 << 20, 60 << 20, 2'407'000, 14'001'000, 512, 64}},
}};

constexpr std::pair<int, int> kH100[] = {
#define X(name, value) {CU_DEVICE_ATTRIBUTE_##name, value},
#include "ocelot_like/device/h100.def"
#undef X
};
// clang-format on

}  // namespace

Gpu::Gpu(std::string_view preset, uint64_t memoryBytes, int multiprocessors)
    : name_("NVIDIA H100 80GB HBM3"), memoryBytes_(85'017'493'504), attributes_(std::begin(kH100), std::end(kH100)) {
  if (const auto* other = std::ranges::find(kOthers, preset, &Preset::key); other != kOthers.end()) {
    name_ = other->name;
    memoryBytes_ = other->gibibytes << 30;
    for (size_t n = 0; n < kVaried.size(); ++n) attributes_[kVaried[n]] = other->values[n];
    if (architecture() < 90)
      attributes_[cudaDevAttrClusterLaunch] = attributes_[CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED] = 0;
  }
  name_ += " (cudaemu)";
  if (memoryBytes != 0) memoryBytes_ = memoryBytes;
  if (multiprocessors != 0) attributes_[cudaDevAttrMultiProcessorCount] = multiprocessors;
}

int Gpu::attribute(int which, int ordinal) const {
  if (which == cudaDevAttrPciBusId) return ordinal + 1;
  const auto found = attributes_.find(which);
  require(found != attributes_.end());
  return found->second;
}

unsigned Gpu::architecture() const {
  return static_cast<unsigned>(10 * limit(cudaDevAttrComputeCapabilityMajor) +
                               limit(cudaDevAttrComputeCapabilityMinor));
}

emulator::DeviceShape Gpu::shape() const {
  const auto value = [&](cudaDeviceAttr which) { return static_cast<unsigned>(attribute(which)); };
  return {value(cudaDevAttrMultiProcessorCount), value(cudaDevAttrMaxThreadsPerMultiProcessor) / emulator::kWarpSize,
          value(cudaDevAttrMaxBlocksPerMultiprocessor), value(cudaDevAttrClockRate)};
}

std::string_view Gpu::choose(std::string_view preset, const std::function<size_t(unsigned architecture)>& refusals) {
  if (preset != "auto") return preset;
  if (refusals(90) == 0) return "h100";
  return std::ranges::min({"h100", "b200", "rtx5090"}, {},
                          [&](const char* each) { return refusals(Gpu(each, 0, 0).architecture()); });
}

cudaUUID_t Gpu::uuid(int ordinal) {
  cudaUUID_t id{"cudaemu device"};
  id.bytes[15] = static_cast<char>(ordinal);
  return id;
}

}  // namespace cudaemu::device
