#include "emulator/memory/backing.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <tuple>
#include <utility>

#include "emulator/common/lanes.h"
#include "emulator/host/pages.h"
#include "emulator/memory/buffer.h"

namespace cudaemu::emulator {
namespace {

constexpr size_t kSmallest = 64;
constexpr size_t kLargestPacked = 256 << 10;
constexpr size_t kSlabSize = 4 << 20;
// The mappings that were released last keep their pages, unless they are large. A loop that allocates and frees, as a
// training step does, then clears pages instead of faulting them in.
constexpr size_t kMostKept = 64;
constexpr size_t kLargestKept = 5 << 20;

unsigned classOf(size_t size) {
  return static_cast<unsigned>(std::bit_width((std::max(size, kSmallest) - 1) / kSmallest));
}

size_t mappedSize(size_t size) { return roundUp(size + kPageSize + kRowSlack, kPageSize); }

}  // namespace

Backing::~Backing() {
  for (const auto& [start, size] : retired_) unmapPages(start, size);
  for (const auto& [start, size] : slabs_) unmapPages(start, size);
}

std::byte* Backing::acquire(size_t size) {
  if (size > kLargestPacked) {
    const size_t length = mappedSize(size);
    const size_t candidates = length <= kLargestKept ? std::min(retired_.size(), kMostKept) : 0;
    const auto lastKept = retired_.rbegin() + static_cast<ptrdiff_t>(candidates);
    std::byte* pages = nullptr;
    if (const auto kept = std::ranges::find(retired_.rbegin(), lastKept, length, &Mapping::second); kept != lastKept) {
      pages = static_cast<std::byte*>(std::memset(kept->first, 0, length));
      retired_.erase(kept.base() - 1);
    } else if (pages = mapZeros(length); pages != nullptr) {
      allowHugePages(pages, length, size <= kLargestDense);
    } else {
      return nullptr;
    }
    // Arrays that a kernel walks in step would otherwise fight over the same cache sets.
    return pages + kRowSlack + size_t{colour_++} * 5 % 12 * 256;
  }
  auto& spare = spare_[classOf(size)];
  if (!spare.empty()) {
    std::byte* bytes = spare.back();
    spare.pop_back();
    return static_cast<std::byte*>(std::memset(bytes, 0, size));
  }
  const size_t rounded = kSmallest << classOf(size);
  if (slabs_.empty() || slabUsed_ + rounded + kRowSlack > kSlabSize) {
    std::byte* slab = mapZeros(kSlabSize);
    if (slab == nullptr) return nullptr;
    slabs_.emplace_back(slab, kSlabSize);
    slabUsed_ = kRowSlack;
  }
  return slabs_.back().first + std::exchange(slabUsed_, slabUsed_ + rounded);
}

void Backing::release(std::byte* bytes, size_t size) {
  if (size <= kLargestPacked) return spare_[classOf(size)].push_back(bytes);
  std::byte* pages = bytes - reinterpret_cast<uintptr_t>(bytes) % kPageSize;
  if (mappedSize(size) > kLargestKept) discardPages(pages, mappedSize(size));
  retired_.emplace_back(pages, mappedSize(size));
  if (retired_.size() > kMostKept) std::apply(discardPages, retired_[retired_.size() - kMostKept - 1]);
}

void Backing::trim() {
  size_t left = retired_.size();
  for (const auto& [start, size] : std::exchange(retired_, {})) {
    left-- <= kMostKept&& size <= kLargestKept ? void(retired_.emplace_back(start, size)) : unmapPages(start, size);
  }
}

}  // namespace cudaemu::emulator
