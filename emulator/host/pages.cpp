#include "emulator/host/pages.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <cerrno>
#include <cstring>
#include <span>

#include "emulator/common/lanes.h"

namespace cudaemu::emulator {
namespace {

constexpr int kSparse = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

std::span<std::byte> pagesWithin(void* start, size_t size) {
  const uint64_t begin = roundUp(reinterpret_cast<uint64_t>(start), kPageSize);
  const uint64_t end = (reinterpret_cast<uint64_t>(start) + size) / kPageSize * kPageSize;
  return {reinterpret_cast<std::byte*>(begin), begin < end ? end - begin : 0};
}

}  // namespace

std::byte* mapZeros(size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, kSparse, -1, 0);
  return pages == MAP_FAILED ? nullptr : static_cast<std::byte*>(pages);
}

void unmapPages(void* start, size_t size) { munmap(start, size); }

void allowHugePages(void* start, size_t size, bool isAllowed) {
  madvise(start, size, isAllowed ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

bool discardPages(void* start, size_t size) {
  const std::span pages = pagesWithin(start, size);
  // The first is for pages that have a mirror, and others refuse it.
  return pages.empty() || madvise(pages.data(), pages.size(), MADV_REMOVE) == 0 ||
         madvise(pages.data(), pages.size(), MADV_DONTNEED) == 0;
}

void zeroSparsely(void* start, size_t size) {
  constexpr size_t kLong = 4 << 20;
  if (size < kLong || !discardPages(start, size)) return void(std::memset(start, 0, size));
  const std::span pages = pagesWithin(start, size);
  const auto head = static_cast<size_t>(pages.data() - static_cast<std::byte*>(start));
  std::memset(start, 0, head);
  std::memset(pages.data() + pages.size(), 0, size - head - pages.size());
}

Claim claimPages(uint64_t address, size_t size, bool isUsable) {
  void* wanted = reinterpret_cast<void*>(address);
  void* got = mmap(wanted, size, isUsable ? PROT_READ | PROT_WRITE : PROT_NONE, kSparse | MAP_FIXED_NOREPLACE, -1, 0);
  if (got == wanted) return Claim::Granted;
  if (got == MAP_FAILED) return errno == EEXIST ? Claim::Taken : Claim::Refused;
  munmap(got, size);  // An old kernel takes the address only as a hint.
  return Claim::Refused;
}

bool isAddressSpaceRationed() {
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

}  // namespace cudaemu::emulator
