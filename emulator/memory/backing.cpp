#include "emulator/memory/backing.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "emulator/common/lanes.h"
#include "emulator/host/pages.h"
#include "emulator/memory/buffer.h"

namespace cudaemu::emulator {
namespace {

constexpr size_t kSmallest = 64;
constexpr size_t kLargestPacked = 256 << 10;
constexpr size_t kSlabSize = 4 << 20;

unsigned classOf(size_t size) {
  return static_cast<unsigned>(std::bit_width((std::max(size, kSmallest) - 1) / kSmallest));
}

size_t mappedSize(size_t size) { return roundUp(size + kPageSize + kRowSlack, kPageSize); }

}  // namespace

Backing::~Backing() {
  trim();
  for (const auto& [start, size] : slabs_) unmapPages(start, size);
}

std::byte* Backing::acquire(size_t size) {
  if (size > kLargestPacked) {
    std::byte* pages = mapZeros(mappedSize(size));
    if (pages == nullptr) return nullptr;
    allowHugePages(pages, mappedSize(size), size <= kLargestDense);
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
  discardPages(pages, mappedSize(size));
  retired_.emplace_back(pages, mappedSize(size));
}

void Backing::trim() {
  for (const auto& [start, size] : retired_) unmapPages(start, size);
  retired_.clear();
}

}  // namespace cudaemu::emulator
