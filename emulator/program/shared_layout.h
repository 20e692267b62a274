#pragma once

#include <array>
#include <span>
#include <vector>

#include "emulator/memory/windows.h"
#include "ptx/ir/ir.h"

namespace cudaemu::emulator {

struct Extent {
  uint32_t begin = 0;
  uint32_t size = 0;
};

/// Where a kernel's shared variables lie. Gaps part them, so that an overrun lands in no neighbour. The gaps are whole
/// multiples of 1,024 bytes, so banks and swizzles stay as on a GPU. `extern` arrays share one start, after the rest.
class SharedLayout {
 public:
  static constexpr uint32_t kGranule = 1024;
  /// By address / kGranule: the valid bytes around there.
  using ExtentTable = std::array<Extent, kSharedLimit / kGranule>;

  struct Entry {
    const ptx::Variable* variable;
    Extent extent;  ///< Its size is 0 for an `extern` array.
  };

  SharedLayout() = default;
  /// With `usesReserved`, the first granule is valid too. Cooperative groups keep the state of large tiles there.
  SharedLayout(std::span<const ptx::Variable* const> variables, bool usesReserved);

  /// What a GPU would count as static shared memory.
  uint64_t staticBytes() const { return staticBytes_; }
  bool usesReserved() const { return usesReserved_; }
  uint32_t dynamicBegin() const { return dynamicBegin_; }
  uint32_t addressOf(const ptx::Variable& variable) const;
  /// The variable that holds `address`, or the nearest. Null if there is none.
  const Entry* nearest(int64_t address, uint32_t dynamicBytes) const;
  bool fits(uint64_t dynamicBytes) const { return fits_ && dynamicBytes <= kSharedLimit - dynamicBegin_; }
  ExtentTable extents(uint32_t dynamicBytes) const;

 private:
  std::vector<Entry> entries_;
  uint64_t staticBytes_ = 0;
  uint32_t dynamicBegin_ = kGranule;
  bool fits_ = true;
  bool usesReserved_ = false;
};

}  // namespace cudaemu::emulator
