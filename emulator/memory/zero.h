#pragma once

#include <sys/mman.h>

#include <cstring>

#include "emulator/lanes.h"

namespace cudaemu::emulator {

/// Clears private, anonymous memory. A long stretch goes back to the host, and takes no room until it is written.
inline void zeroSparsely(void* start, size_t size) {
  constexpr size_t kPage = 4096;
  constexpr size_t kLong = 4 << 20;
  auto* bytes = static_cast<std::byte*>(start);
  const size_t head = roundUp(reinterpret_cast<uint64_t>(start), kPage) - reinterpret_cast<uint64_t>(start);
  const size_t pages = (size - head) / kPage * kPage;
  // The host refuses pages that the program has locked.
  if (size < kLong || madvise(bytes + head, pages, MADV_DONTNEED) != 0) return void(std::memset(start, 0, size));
  std::memset(start, 0, head);
  std::memset(bytes + head + pages, 0, size - head - pages);
}

}  // namespace cudaemu::emulator
