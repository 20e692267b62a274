#include "emulator/memory/address_range.h"

#include <utility>

#include "emulator/common/lanes.h"
#include "emulator/host/mirror.h"

namespace cudaemu::emulator {
namespace {

constexpr uint64_t kChunkSize = 64 << 20;

}  // namespace

AddressRange::~AddressRange() {
  for (const auto& [start, size] : chunks_) unmapPages(start, size);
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
  const bool maps = hostVisible_ || !isAddressSpaceRationed();
  for (uint64_t skip = chunk; claimed_ + chunk <= end_; next_ = claimed_ += skip, skip *= 2) {
    const Claim claim = maps ? claimPages(claimed_, chunk, hostVisible_) : Claim::Refused;
    if (claim == Claim::Taken) continue;
    if (claim == Claim::Granted) chunks_.emplace_back(reinterpret_cast<void*>(claimed_), chunk);
    if (claim == Claim::Refused && hostVisible_) return false;
    if (hostVisible_) {
      addMirror({claimed_, claimed_ + chunk});
      next_ = claimed_;  // The mirrors of two chunks are not side by side.
    }
    claimed_ += chunk;
    return true;
  }
  return false;
}

}  // namespace cudaemu::emulator
