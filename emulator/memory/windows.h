#pragma once

#include <cstdint>

#include "ptx/isa/types.h"

namespace cudaemu::emulator {

// The generic address space. Linux puts nothing of a process in these ranges unless asked to, and nor does ASan.
inline constexpr uint64_t kWindowSize = uint64_t{1} << 32;
#ifndef __SANITIZE_THREAD__
inline constexpr uint64_t kDeviceBase = 0x2000'0000'0000;  ///< Memory that the host cannot touch.
#else
inline constexpr uint64_t kDeviceBase = 0x40'0000'0000;  // TSan leaves a program only the lowest 512 GiB of these.
#endif
inline constexpr uint64_t kHostVisibleBase = kDeviceBase + kDeviceBase / 2;
inline constexpr uint64_t kHostVisibleEnd = kHostVisibleBase + kDeviceBase / 8;
inline constexpr uint64_t kCodeWindow = kDeviceBase - 16 * kWindowSize;  ///< Function pointers.
inline constexpr uint64_t kParamWindow = kDeviceBase - 8 * kWindowSize;
inline constexpr uint64_t kLocalWindow = kDeviceBase - 6 * kWindowSize;
inline constexpr uint64_t kSharedWindow = kDeviceBase - 4 * kWindowSize;

/// `wgmma` descriptors hold 18 bits of a shared address.
inline constexpr uint32_t kSharedLimit = 256 * 1024;

/// A `.shared::cluster` address holds 1 + the owner's rank here, or 0 for the executing CTA.
inline constexpr unsigned kClusterRankShift = 24;

/// The `.shared::cluster` address, in the CTA `rank`, of what lies at `address` in any CTA.
constexpr uint32_t sharedAddressIn(unsigned rank, uint32_t address) {
  return (rank + 1) << kClusterRankShift | address % (1U << kClusterRankShift);
}

/// The rank of the CTA that holds a `.shared::cluster` address, as the CTA `own` means it.
constexpr unsigned rankIn(uint32_t address, unsigned own) {
  return address >> kClusterRankShift == 0 ? own : (address >> kClusterRankShift) - 1;
}

/// What makes an address of `space` generic. Global and constant addresses are generic already.
constexpr uint64_t windowOf(ptx::Space space) {
  switch (space) {
    case ptx::Space::Shared:
    case ptx::Space::SharedCluster: return kSharedWindow;
    case ptx::Space::Local: return kLocalWindow;
    case ptx::Space::Param: return kParamWindow;
    default: return 0;
  }
}

constexpr bool inWindow(uint64_t address, uint64_t window) { return address - window < kWindowSize; }

/// A pointer into a local array whose bounds are known lies a multiple of this above the bytes that it means. The
/// multiple is its tag, which says which array it was made from. No stack is half as large.
inline constexpr uint64_t kLocalTagUnit = 4 << 20;
inline constexpr uint64_t kMostLocalTags = kWindowSize / kLocalTagUnit - 1;

/// Of a generic address. 0 if it has none.
constexpr uint64_t localTagOf(uint64_t address) {
  const uint64_t tag = (address - kLocalWindow + kLocalTagUnit / 2) / kLocalTagUnit;
  return tag <= kMostLocalTags ? tag : 0;
}

constexpr uint64_t untagged(uint64_t address) { return address - localTagOf(address) * kLocalTagUnit; }

}  // namespace cudaemu::emulator
