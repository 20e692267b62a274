#include "emulator/memory/address_range.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <cerrno>
#include <utility>

#include "emulator/lanes.h"

namespace cudaemu::emulator {
namespace {

constexpr uint64_t kChunkSize = 64 << 20;

bool addressSpaceIsRationed() {
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

}  // namespace

AddressRange::~AddressRange() {
  for (const auto& [start, size] : chunks_) munmap(start, size);
}

uint64_t AddressRange::take(uint64_t size) {
  if (const auto spare = spare_.find(size); spare != spare_.end() && !spare->second.empty()) {
    const uint64_t start = spare->second.back();
    spare->second.pop_back();
    return start;
  }
  if (next_ + size > claimed_ && !claim(size)) return 0;
  return std::exchange(next_, next_ + size);
}

bool AddressRange::claim(uint64_t size) {
  const uint64_t chunk = roundUp(size, kChunkSize);
  // Device addresses are claimed only to keep others out, which is not worth a share of `ulimit -v`.
  const bool maps = hostVisible_ || !addressSpaceIsRationed();
  for (uint64_t skip = chunk; claimed_ + chunk <= end_; next_ = claimed_ += skip, skip *= 2) {
    void* wanted = reinterpret_cast<void*>(claimed_);
    if (maps) {
      const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
      void* got = mmap(wanted, chunk, hostVisible_ ? PROT_READ | PROT_WRITE : PROT_NONE, flags, -1, 0);
      if (got == MAP_FAILED && errno == EEXIST) continue;
      if (got != MAP_FAILED) chunks_.emplace_back(got, chunk);
      if (got != wanted && hostVisible_) return false;
    }
    claimed_ += chunk;
    return true;
  }
  return false;
}

}  // namespace cudaemu::emulator
