#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "emulator/memory/address_space.h"
#include "emulator/program/device.h"
#include "emulator/scheduling/scheduler.h"
#include "emulator/tool/tool.h"

namespace cudaemu::tests {

struct TestOptions {
  std::vector<emulator::Tool*> tools{};
  std::string_view simd = "auto";
  unsigned workers = 1;
  uint64_t seed = 0;
};

struct TestLaunch {
  emulator::Dim3 grid{};
  emulator::Dim3 block{32};
  std::vector<uint64_t> arguments{};  ///< Each is cut to its parameter's size.
  uint32_t dynamicSharedBytes = 0;
  emulator::Dim3 cluster{};
  /// A second launch of the kernel, after the first, with no order (at once, or when the first happens to have ended),
  /// or as a programmatic dependent launch.
  enum class Second : uint8_t { None, Ordered, Unordered, Late, Dependent } second = Second::None;
};

/// Runs PTX text on an emulator of its own, without nvcc or the runtime.
class TestDevice {
 public:
  explicit TestDevice(TestOptions options = {});

  /// Zeroed device memory.
  uint64_t allocate(size_t bytes);
  template <class T>
  uint64_t upload(const std::vector<T>& values) {
    const uint64_t address = allocate(values.size() * sizeof(T));
    std::copy(values.begin(), values.end(), view<T>(address).begin());
    return address;
  }
  /// All of the allocation at `address`.
  template <class T>
  std::span<T> view(uint64_t address) {
    const emulator::Allocation* allocation = memory.holding(address);
    return {reinterpret_cast<T*>(allocation->bytes), allocation->size / sizeof(T)};
  }
  template <class T>
  std::vector<T> download(uint64_t address) {
    return {view<T>(address).begin(), view<T>(address).end()};
  }

  /// Runs the module's last kernel to its end, and returns the fault that ended it, if one did. A text with no
  /// `.version` gets a header for sm_90a.
  emulator::FaultKind run(std::string_view ptx, const TestLaunch& launch);

  std::vector<emulator::Tool*> tools;
  emulator::AddressSpace memory{tools};
  emulator::Scheduler scheduler;
  emulator::Machine machine;
  emulator::Device device{machine, 0, {}};
};

/// A kernel with 100 each of %p, %r, %f (f32) and %rd, where %r0 is the thread's index in its block, %rd0 and %rd1 are
/// the two arguments, and %rd2 is the address of the thread's word in the first.
std::string kernelWith(std::string_view body, std::string_view declarations = {});

}  // namespace cudaemu::tests
