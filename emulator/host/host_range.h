#pragma once

#include <algorithm>
#include <cstdint>

#include "emulator/host/pages.h"

namespace cudaemu::emulator {

/// Some addresses of this process.
struct HostRange {
  static HostRange of(const void* start, uint64_t size) {
    const auto begin = reinterpret_cast<uint64_t>(start);
    return {begin, begin + std::min(size, kAll - std::min(begin, kAll))};
  }
  static HostRange pageAt(uint64_t address) { return HostRange{address, address + 1}.pagesAround(); }
  static constexpr HostRange everything() { return {0, kAll}; }

  bool isEmpty() const { return begin >= end; }
  uint64_t size() const { return isEmpty() ? 0 : end - begin; }
  void* start() const { return reinterpret_cast<void*>(begin); }
  bool holds(uint64_t address) const { return begin <= address && address < end; }
  bool meets(HostRange other) const { return !within(other).isEmpty(); }
  HostRange within(HostRange other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }
  /// The least that holds both.
  HostRange with(HostRange other) const {
    if (isEmpty() || other.isEmpty()) return isEmpty() ? other : *this;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
  HostRange pagesAround() const { return {begin & -kPageSize, (end + kPageSize - 1) & -kPageSize}; }
  HostRange pagesWithin() const { return {(begin + kPageSize - 1) & -kPageSize, end & -kPageSize}; }
  auto operator<=>(const HostRange&) const = default;

  static constexpr uint64_t kAll = uint64_t{1} << 62;
  uint64_t begin = 0;
  uint64_t end = 0;
};

}  // namespace cudaemu::emulator
