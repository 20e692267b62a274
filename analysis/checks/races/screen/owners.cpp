#include "analysis/checks/races/screen/owners.h"

namespace cudaemu::analysis {

/// Each new claim brings a byte that no other has, but for the crowd's. So the lists stay short.
bool Owners::joinClaims(Word& word, uint64_t address, Marks marks, Owner owner) {
  Claim* own = nullptr;
  Claim* crowd = nullptr;
  uint64_t readByOthers = 0;
  for (uint32_t index = word.first; index != kNone; index = claims_[index].next) {
    Claim& claim = claims_[index];
    if (claim.owner == Owner::crowd()) crowd = &claim;
    if (claim.owner.absorb(owner)) {
      own = &claim;
      continue;
    }
    readByOthers |= claim.marks[kReads];
    for (uint64_t rest = bytesIn(claim.marks & rivalsOf(marks)); rest != 0; rest &= rest - 1) {
      const uint64_t byte = address / 64 * 64 + static_cast<unsigned>(std::countr_zero(rest));
      if (owner.threadAt(byte) != claim.owner.threadAt(byte)) return false;
    }
  }
  if (own == nullptr && marks[kWrites] == 0 && (marks[kReads] & ~readByOthers) == 0) {
    own = crowd;
    owner = Owner::crowd();
  }
  own != nullptr ? void(own->marks |= marks) : addClaim(word, marks, owner);
  return true;
}

}  // namespace cudaemu::analysis
