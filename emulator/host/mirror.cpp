#include "emulator/host/mirror.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <mutex>

namespace cudaemu::emulator {
namespace {

struct Mirrored {
  HostRange pages;
  std::byte* mirror;
  std::byte* childsCopy = nullptr;
};

constinit std::mutex mirrorMutex;
constinit std::vector<Mirrored>* mirrors = nullptr;  // Never destroyed, as memory is used during exit.

void copyForChild() {
  mirrorMutex.lock();
  for (Mirrored& each : *mirrors) {
    std::vector<unsigned char> resident(each.pages.size() / kPageSize);
    madvise(each.mirror, each.pages.size(), MADV_WILLNEED);
    each.childsCopy =
        mincore(each.mirror, each.pages.size(), resident.data()) == 0 ? mapZeros(each.pages.size()) : nullptr;
    for (size_t page = 0; each.childsCopy != nullptr && page < resident.size(); ++page) {
      if ((resident[page] & 1) != 0)
        std::memcpy(each.childsCopy + page * kPageSize, each.mirror + page * kPageSize, kPageSize);
    }
  }
}

void dropCopies() {
  for (const Mirrored& each : *mirrors) {
    if (each.childsCopy != nullptr) unmapPages(each.childsCopy, each.pages.size());
  }
  mirrorMutex.unlock();
}

void adoptCopies() {
  for (const auto& [pages, mirror, copy] : *mirrors) {
    if (copy != nullptr) mremap(copy, pages.size(), pages.size(), MREMAP_MAYMOVE | MREMAP_FIXED, pages.start());
    unmapPages(mirror, pages.size());
  }
  mirrors->clear();
  mirrorMutex.unlock();
}

}  // namespace

void wantMirrors() {
  if (mirrors != nullptr) return;
  mirrors = new std::vector<Mirrored>;
  pthread_atfork(copyForChild, dropCopies, adoptCopies);
}

void addMirror(HostRange pages) {
  if (mirrors == nullptr || isAddressSpaceRationed()) return;
  const std::scoped_lock lock(mirrorMutex);
  void* mirror = mmap(nullptr, pages.size(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mirror == MAP_FAILED) return;
  // With an old size of 0, this maps the same pages again.
  if (mremap(mirror, 0, pages.size(), MREMAP_MAYMOVE | MREMAP_FIXED, pages.start()) == MAP_FAILED) {
    unmapPages(mirror, pages.size());
    claimPages(pages.begin, pages.size(), true);  // The attempt may have unmapped them.
    return;
  }
  mirrors->push_back({pages, static_cast<std::byte*>(mirror)});
}

std::byte* mirrorOf(uint64_t address) {
  const std::scoped_lock lock(mirrorMutex);
  for (size_t n = mirrors == nullptr ? 0 : mirrors->size(); n-- != 0;) {
    if (const Mirrored& each = (*mirrors)[n]; each.pages.holds(address))
      return each.mirror + (address - each.pages.begin);
  }
  return reinterpret_cast<std::byte*>(address);
}

std::vector<bool> touchedPages(HostRange pages) {
  constexpr uint64_t kPresentOrSwapped = uint64_t{3} << 62;
  std::vector<uint64_t> entries(pages.size() / kPageSize, kPresentOrSwapped);
  if (const int file = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC); file >= 0) {
    std::ignore = pread(file, entries.data(), entries.size() * sizeof(uint64_t),
                        static_cast<off_t>(pages.begin / kPageSize * sizeof(uint64_t)));
    close(file);
  }
  std::vector<bool> touched;
  for (const uint64_t entry : entries) touched.push_back((entry & kPresentOrSwapped) != 0);
  return touched;
}

}  // namespace cudaemu::emulator
