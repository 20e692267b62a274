#include "analysis/source/memory.h"

#include <fmt/core.h>

#include "analysis/common/names.h"
#include "analysis/findings/text.h"
#include "analysis/source/sites.h"
#include "emulator/tool/launch.h"

namespace cudaemu::analysis {

using emulator::MemoryKind;

std::string describe(const emulator::Allocation& allocation) {
  if (!allocation.name.empty()) {
    const char* qualifier = allocation.kind == MemoryKind::Constant  ? "__constant__"
                            : allocation.kind == MemoryKind::Managed ? "__managed__"
                                                                     : "__device__";
    return fmt::format("the {}-byte {} variable {}", allocation.size, qualifier, variableName(allocation.name));
  }
  if (allocation.kind == MemoryKind::Heap) return fmt::format("a {}-byte block of the device heap", allocation.size);
  return fmt::format("a {}-byte {} allocation", allocation.size,
                     allocation.made.host.call == nullptr ? "device" : allocation.made.host.call);
}

std::string describePosition(int64_t offset, uint64_t accessSize, uint64_t size, std::string_view what) {
  const auto start = static_cast<uint64_t>(offset);
  if (offset < 0) return fmt::format("is {} before the start of {}", counted(0 - start, "byte"), what);
  if (start == size) return fmt::format("is just past the end of {}", what);
  if (start > size) return fmt::format("is {} past the end of {}", counted(start - size, "byte"), what);
  if (accessSize > size - start)
    return fmt::format("runs {} past the end of {}", counted(accessSize - (size - start), "byte"), what);
  return fmt::format("is at byte {} of {}", start, what);
}

bool suggestsElements(uint64_t given, uint64_t needed) {
  return given != 0 && (needed == 2 * given || needed == 4 * given || needed == 8 * given || needed == 16 * given);
}

std::string describeShared(const emulator::Launch& launch, uint64_t address, uint64_t elementSize) {
  const auto offset = static_cast<int64_t>(address % emulator::kSharedLimit);
  const auto* entry = launch.kernel().shared().nearest(offset, launch.config().dynamicSharedBytes);
  if (entry == nullptr) return fmt::format("shared address {:#x}", offset);
  const std::string name = variableName(entry->variable->name);
  if (entry->extent.size == elementSize && offset == entry->extent.begin) return name;
  return fmt::format("{}[{}]", name, (offset - entry->extent.begin) / static_cast<int64_t>(elementSize));
}

void addTouch(Finding& finding, size_t site, const emulator::Allocation& allocation, uint64_t address, uint64_t size) {
  finding.memory = {describe(allocation), allocation.size};
  FindingSite& toucher = finding.sites[site];
  toucher.touched.push_back({static_cast<int64_t>(address - allocation.base), size, toucher.thread});
}

void addSharedTouch(Finding& finding, size_t site, const emulator::Launch& launch, int64_t offset, uint64_t size) {
  const uint32_t dynamicBytes = launch.config().dynamicSharedBytes;
  const auto* entry = launch.kernel().shared().nearest(offset, dynamicBytes);
  if (entry == nullptr) return;
  const MemoryObject variable{"the __shared__ variable " + variableName(entry->variable->name),
                              entry->extent.size == 0 ? dynamicBytes : entry->extent.size};
  if (finding.memory.value_or(variable) != variable) return;
  finding.memory = variable;
  FindingSite& toucher = finding.sites[site];
  toucher.touched.push_back({offset - entry->extent.begin, size, toucher.thread});
}

void addHistory(std::vector<FindingSite>& sites, const emulator::Allocation& allocation) {
  if (!allocation.name.empty()) return;
  sites.push_back(originSite("allocation", "allocated", allocation.made));
  if (allocation.isFreed) sites.push_back(originSite("free", "freed", allocation.freed));
}

}  // namespace cudaemu::analysis
