#include "analysis/checks/memory/address_advice.h"

#include <fmt/core.h>

#include <cstring>

#include "analysis/source/memory.h"

namespace cudaemu::analysis {
namespace {

using emulator::Allocation;

constexpr uint64_t kWrap = uint64_t{1} << 32;

/// Those that the launch's arguments point into.
std::vector<const Allocation*> arraysGivenTo(const emulator::Launch& launch) {
  std::vector<const Allocation*> arrays;
  const std::vector<std::byte>& arguments = launch.config().parameters;
  for (size_t at = 0; at + 8 <= arguments.size(); at += 8) {
    uint64_t pointer = 0;
    std::memcpy(&pointer, &arguments[at], 8);
    if (const Allocation* array = launch.device().machine.memory.holding(pointer)) arrays.push_back(array);
  }
  return arrays;
}

/// Whether the address is what an index into the array gives once it has lost 2^32, or gained it.
bool explainWrap(Finding& finding, const emulator::Fault& fault, const Allocation& array, bool isGiven) {
  const auto explain = [&](std::string note, const char* hint) {
    if (fault.allocation == nullptr) finding.notes.clear();
    finding.notes.push_back(std::move(note));
    finding.hint = hint;
    finding.memory = {describe(array), array.size};
    finding.sites[0].touched.clear();
    addHistory(finding.sites, array);
    return true;
  };
  for (const uint64_t element : {fault.size, uint64_t{1}, uint64_t{2}, uint64_t{4}, uint64_t{8}, uint64_t{16}}) {
    const uint64_t intended = fault.address + element * kWrap - array.base;
    if (intended < array.size && intended / element >= kWrap / 2 && fault.address < array.base) {
      return explain(
          fmt::format("The address is index {} of {}, in {}-byte elements. That is what {}, which lies in it, becomes "
                      "in 32 bits.",
                      static_cast<int64_t>(intended / element - kWrap), describe(array), element, intended / element),
          "the index overflows a 32-bit int; make it a size_t or an int64_t, and cast before the multiplication");
    }
    constexpr int64_t kNear = 1 << 20;
    const auto offset = static_cast<int64_t>(fault.address - element * kWrap - array.base);
    if (isGiven && fault.allocation == nullptr && offset >= -kNear && offset < static_cast<int64_t>(array.size)) {
      return explain(
          fmt::format("The address is 2^32 elements of {} bytes past byte {} of {}.", element, offset, describe(array)),
          "a negative index has wrapped round in a 32-bit unsigned; make it signed, and check that it stays in the "
          "array");
    }
  }
  return false;
}

std::string hintOnWildAddress(const emulator::Fault& fault) {
  constexpr uint64_t kNullPages = 1 << 20;
  constexpr uint64_t kHostEnd = uint64_t{1} << 47;
  if (fault.allocation != nullptr) return "device code cannot write constant memory";
  if (fault.address < kNullPages)
    return "the pointer is null; check that it was allocated, and that this copy of it was set";
  const bool isInDevice =
      fault.address >= emulator::kDeviceBase - 16 * kWrap && fault.address < emulator::kHostVisibleEnd;
  if (fault.space == ptx::Space::Shared || emulator::inWindow(fault.address, emulator::kLocalWindow) || isInDevice)
    return "check the index, which is far outside the array";
  if (fault.address >= kHostEnd) return "no pointer has this value; check what it was read from, and the index";
  return "this looks like a host pointer; use memory from cudaMalloc(), cudaMallocManaged() or cudaMallocHost()";
}

std::string hintOnNearMiss(const Finding& finding, const emulator::Launch& launch, const emulator::Fault& fault) {
  const std::vector<TouchedBytes>& touched = finding.sites[0].touched;
  if (!touched.empty() && touched[0].offset < 0) return "the index is negative; guard the first elements";
  const emulator::LaunchConfig& config = launch.config();
  const uint64_t size = finding.memory ? finding.memory->size : 0;
  const auto countsElements = [&](uint64_t threads) {
    return size == threads && suggestsElements(size, size * fault.size);
  };
  const auto* shared =
      fault.space != ptx::Space::Shared
          ? nullptr
          : launch.kernel().shared().nearest(static_cast<int64_t>(fault.address % emulator::kSharedLimit),
                                             config.dynamicSharedBytes);
  if (shared != nullptr && shared->extent.size == 0) {
    if (size == 0) return "give the array's size in bytes as the launch's third parameter";
    return countsElements(config.block.volume())
               ? "the launch gives one byte for each thread; its third parameter is in bytes, not in elements"
               : "check the index against the size that the launch's third parameter gives";
  }
  if (const Allocation* array = fault.allocation; array != nullptr && array->pitch != 0) {
    return fmt::format(
        "check the row against the {} that there are; the pitch of {} is in bytes, so add it to a char pointer",
        array->size / array->pitch, array->pitch);
  }
  if (fault.allocation != nullptr && countsElements(config.grid.volume() * config.block.volume()))
    return "the allocation has one byte for each thread; its size must be in bytes, not in elements";
  return "check the index against the array's size";
}

}  // namespace

void adviseOnAddress(Finding& finding, const emulator::Launch& launch, const emulator::Fault& fault) {
  for (const Allocation* array : arraysGivenTo(launch)) {
    if (explainWrap(finding, fault, *array, true)) return;
  }
  if (fault.kind != emulator::FaultKind::InvalidAddress)
    return void(finding.hint = hintOnNearMiss(finding, launch, fault));
  for (const Allocation* array : launch.device().machine.memory.liveAllocations()) {
    if (explainWrap(finding, fault, *array, false)) return;
  }
  finding.hint = hintOnWildAddress(fault);
}

}  // namespace cudaemu::analysis
