#pragma once

#include <driver_types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <unordered_map>

#include "emulator/program/device.h"

namespace cudaemu::device {

/// The model of GPU whose limits are reported and enforced.
class Gpu {
 public:
  /// `preset` is a value of `executive.device`, of which `auto` counts as `h100`. A size of 0 keeps the preset's.
  Gpu(std::string_view preset, uint64_t memoryBytes, int multiprocessors);

  const std::string& name() const { return name_; }
  uint64_t memoryBytes() const { return memoryBytes_; }
  /// Takes the runtime's numbers or the driver's. Fails for an unknown one.
  int attribute(int which, int ordinal = 0) const;
  uint64_t limit(cudaDeviceAttr which) const { return static_cast<uint64_t>(attribute(which)); }
  /// 90 for compute capability 9.0.
  unsigned architecture() const;
  emulator::DeviceShape shape() const;
  /// Settles `auto`. It is the first of the H100 and the Blackwells that refuses the fewest of a program's modules.
  static std::string_view choose(std::string_view preset, const std::function<size_t(unsigned architecture)>& refusals);
  static cudaUUID_t uuid(int ordinal);

 private:
  std::string name_;
  uint64_t memoryBytes_;
  std::unordered_map<int, int> attributes_;
};

}  // namespace cudaemu::device
