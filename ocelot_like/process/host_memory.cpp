#include "ocelot_like/process/host_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <fstream>

#include "emulator/host/linux_numbers.h"
#include "emulator/host/page_guard.h"

namespace cudaemu::process {
namespace {

constexpr uintptr_t kPageSize = 4096;
/// From here, reading the list of mappings is quicker than having the kernel look at each page.
constexpr size_t kLongRange = 16 << 20;

// One mark for each 16 bytes of addresses: 0, or how many of them belong to a heap block that ends there.
constexpr uintptr_t kGranule = 16;
constexpr uintptr_t kLeafMarks = 1 << 24;
constexpr uintptr_t kLeaves = (uintptr_t{1} << 47) / kGranule / kLeafMarks;

constinit std::array<std::atomic<uint8_t*>, kLeaves> leaves{};

uint8_t* markOf(uintptr_t granule) {
  uint8_t* leaf =
      granule / kLeafMarks < kLeaves ? leaves[granule / kLeafMarks].load(std::memory_order_acquire) : nullptr;
  return leaf == nullptr ? nullptr : leaf + granule % kLeafMarks;
}

void addLeaf(uintptr_t granule) {
  if (granule / kLeafMarks >= kLeaves) return;
  const int error = errno;
  void* leaf = mmap(nullptr, kLeafMarks, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (leaf != MAP_FAILED) {
    madvise(leaf, kLeafMarks, MADV_NOHUGEPAGE);
    uint8_t* none = nullptr;
    if (!leaves[granule / kLeafMarks].compare_exchange_strong(none, static_cast<uint8_t*>(leaf)))
      munmap(leaf, kLeafMarks);
  }
  errno = error;
}

/// Whether mappings of no file, with the permission needed, cover the range.
bool isPlainMemory(uintptr_t begin, uintptr_t end, bool forWriting) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; begin < end && std::getline(maps, line);) {
    unsigned long from = 0;
    unsigned long to = 0;
    unsigned long inode = 1;
    std::array<char, 5> rights{};
    std::sscanf(line.c_str(), "%lx-%lx %4s %*x %*s %lu", &from, &to, rights.data(), &inode);
    if (from <= begin && begin < to && inode == 0 && rights[forWriting ? 1 : 0] != '-') begin = to;
  }
  return begin >= end;
}

}  // namespace

bool isHostAccessible(const void* start, size_t size, bool forWriting) {
  const auto address = reinterpret_cast<uintptr_t>(start);
  const uintptr_t page = address - address % kPageSize;
  if (address + size < address) return false;
  const emulator::OpenPages open(emulator::HostRange::of(start, size));
  if (size >= kLongRange && isPlainMemory(address, address + size, forWriting)) return true;
  return madvise(reinterpret_cast<void*>(page), address + size - page,
                 forWriting ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0;
}

void noteHeapBlock(const void* start, size_t size) {
  const auto address = reinterpret_cast<uintptr_t>(start);
  if (address == 0 || size == 0 || address % kGranule != 0) return;
  const uintptr_t last = address + size - 1;
  if (markOf(last / kGranule) == nullptr) addLeaf(last / kGranule);
  if (uint8_t* mark = markOf(last / kGranule)) *mark = static_cast<uint8_t>(last % kGranule + 1);
}

void forgetHeapBlock(const void* start, size_t capacity) {
  const auto address = reinterpret_cast<uintptr_t>(start);
  if (capacity == 0 || address % kGranule != 0) return;
  for (uintptr_t granule = (address + capacity - 1) / kGranule; granule >= address / kGranule; --granule) {
    if (uint8_t* mark = markOf(granule); mark != nullptr && *mark != 0) {
      *mark = 0;
      return;
    }
  }
}

std::optional<size_t> bytesBeforeHeapBlockEnds(const void* start, size_t size) {
  const auto address = reinterpret_cast<uintptr_t>(start);
  const uintptr_t end = (address + size + kGranule - 1) / kGranule;
  for (uintptr_t granule = address / kGranule; granule < end;) {
    const uintptr_t count = std::min({end - granule, kLeafMarks - granule % kLeafMarks, kPageSize});
    const uint8_t* marks = markOf(granule);
    if (marks != nullptr && (marks[0] != 0 || std::memcmp(marks, marks + 1, count - 1) != 0)) {
      for (uintptr_t n = 0; n < count; ++n) {
        const uintptr_t blockEnd = (granule + n) * kGranule + marks[n];
        if (marks[n] != 0 && blockEnd > address && blockEnd < address + size) return blockEnd - address;
      }
    }
    granule += count;
  }
  return std::nullopt;
}

}  // namespace cudaemu::process
