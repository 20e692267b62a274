#include "emulator/program/shared_layout.h"

#include <algorithm>

#include "emulator/common/lanes.h"

namespace cudaemu::emulator {
namespace {

/// What `kSharedLimit` leaves beside the reserved first kilobyte and the 227 KB that a block may ask for.
constexpr unsigned kMostGaps = 27;

bool isDynamic(const ptx::Variable& variable) {
  return variable.linkage == ptx::Linkage::Extern && variable.size() == 0;
}

}  // namespace

SharedLayout::SharedLayout(std::span<const ptx::Variable* const> variables, bool usesReserved)
    : usesReserved_(usesReserved) {
  uint64_t shift = kGranule;
  uint64_t dynamicAlignment = 16;
  unsigned gaps = 0;
  for (const ptx::Variable* variable : variables) {
    if (isDynamic(*variable)) {
      dynamicAlignment = std::max<uint64_t>(dynamicAlignment, variable->alignment);
      continue;
    }
    if (!entries_.empty() && ++gaps < kMostGaps) shift += kGranule;
    shift = roundUp(shift, variable->alignment);
    staticBytes_ = roundUp(staticBytes_, variable->alignment);
    entries_.push_back(
        {variable, {static_cast<uint32_t>(shift + staticBytes_), static_cast<uint32_t>(variable->size())}});
    staticBytes_ += variable->size();
  }
  const uint64_t begin = roundUp(shift + staticBytes_ + (entries_.empty() ? 0 : kGranule), dynamicAlignment);
  fits_ = begin <= kSharedLimit;
  dynamicBegin_ = static_cast<uint32_t>(std::min<uint64_t>(begin, kSharedLimit));
  for (const ptx::Variable* variable : variables) {
    if (isDynamic(*variable)) entries_.push_back({variable, {dynamicBegin_, 0}});
  }
}

uint32_t SharedLayout::addressOf(const ptx::Variable& variable) const {
  return std::ranges::find(entries_, &variable, &Entry::variable)->extent.begin;
}

const SharedLayout::Entry* SharedLayout::nearest(int64_t address, uint32_t dynamicBytes) const {
  const auto distance = [&](const Entry& entry) {
    const int64_t begin = entry.extent.begin;
    const int64_t last = begin + (isDynamic(*entry.variable) ? dynamicBytes : entry.extent.size) - 1;
    // Overruns are likelier than underruns, so the variable below claims most of a gap.
    return std::max({(begin - address) * 8, address - last, int64_t{0}});
  };
  return entries_.empty() ? nullptr : &*std::ranges::min_element(entries_, {}, distance);
}

SharedLayout::ExtentTable SharedLayout::extents(uint32_t dynamicBytes) const {
  std::vector<Extent> merged;
  const auto add = [&](Extent extent) {
    if (extent.size == 0) return;
    if (merged.empty() || extent.begin - (merged.back().begin + merged.back().size) >= kGranule)
      return merged.push_back(extent);
    merged.back().size = extent.begin + extent.size - merged.back().begin;
  };
  for (const Entry& entry : entries_) add(entry.extent);
  add({dynamicBegin_, dynamicBytes});
  ExtentTable table{};
  if (usesReserved_) table[0] = {0, kGranule};
  for (const Extent extent : merged) {
    std::fill(&table[extent.begin / kGranule], &table[(extent.begin + extent.size - 1) / kGranule] + 1, extent);
  }
  return table;
}

}  // namespace cudaemu::emulator
