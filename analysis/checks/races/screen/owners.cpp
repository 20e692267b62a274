#include "analysis/checks/races/screen/owners.h"

namespace cudaemu::analysis {

uint64_t Owner::bytesOf(uint64_t thread, uint64_t word) const {
  if (stride_ == 0) return thread == origin_ ? UINT64_MAX : 0;
  const auto before = [&](uint64_t address) {
    const auto count = static_cast<int64_t>(address - word);
    return count <= 0 ? 0 : count >= 64 ? UINT64_MAX : (uint64_t{1} << count) - 1;
  };
  const uint64_t first = origin_ + thread * stride_;
  return before(first + stride_) & ~before(first);
}

uint64_t Owner::agreesWith(Owner other, uint64_t word, uint64_t bytes) const {
  if (stride_ == 0) return bytes & other.bytesOf(origin_, word);
  if (other.stride_ == 0) return bytes & bytesOf(other.origin_, word);
  if (stride_ == other.stride_ && std::abs(static_cast<int64_t>(origin_ - other.origin_)) >= stride_) return 0;
  uint64_t same = 0;
  for (uint64_t rest = bytes; rest != 0;) {
    const uint64_t thread = (word + static_cast<unsigned>(std::countr_zero(rest)) - origin_) / stride_;
    same |= bytesOf(thread, word) & other.bytesOf(thread, word);
    rest &= ~bytesOf(thread, word);
  }
  return bytes & same;
}

/// Each new claim brings a byte that no other has, but for the crowd's. So the lists stay short.
bool Owners::joinClaims(Word& word, uint64_t address, Marks marks, Owner owner) {
  Claim* own = nullptr;
  Claim* crowd = nullptr;
  uint64_t readByOthers = 0;
  Marks claimed{};  // By the same threads, under another description.
  for (uint32_t index = word.first; index != kNone; index = claims_[index].next) {
    Claim& claim = claims_[index];
    if (claim.owner == Owner::crowd()) crowd = &claim;
    if (claim.owner.absorb(owner)) {
      own = &claim;
      continue;
    }
    const uint64_t same = owner.agreesWith(claim.owner, address / 64 * 64, bytesIn(claim.marks) & bytesIn(marks));
    if ((bytesIn(claim.marks & rivalsOf(marks)) & ~same) != 0) return false;
    readByOthers |= claim.marks[kReads] & ~same;
    claimed |= claim.marks & same;
  }
  marks &= ~claimed;
  if (bytesIn(marks) == 0) return true;
  if (own == nullptr && marks[kWrites] == 0 && (marks[kReads] & ~readByOthers) == 0) {
    own = crowd;
    owner = Owner::crowd();
  }
  own != nullptr ? void(own->marks |= marks) : addClaim(word, marks, owner);
  return true;
}

}  // namespace cudaemu::analysis
