#include "analysis/checks/memory/pools.h"

#include <algorithm>

namespace cudaemu::analysis {

std::optional<Pools::Stray> Pools::check(AddressSpan access, bool sparesWhole) const {
  for (auto pool = pools_.rbegin(); pool != pools_.rend(); ++pool) {
    if (pool->isOpen || !pool->span.meets(access) || (sparesWhole && access.holds(pool->span))) continue;
    const auto [before, after] = pool->pieces.around(access.begin);
    if (before != nullptr && before->span.holds(access) && !before->isFreed()) continue;
    const bool isNextNearer =
        after != nullptr &&
        (before == nullptr ||
         (before->span.end() < access.begin && after->span.begin - access.begin <= access.begin - before->span.end()));
    return Stray{access, &*pool, isNextNearer ? after : before};
  }
  return std::nullopt;
}

void Pools::removePool(uint64_t pool) {
  const auto found =
      std::find_if(pools_.rbegin(), pools_.rend(), [&](const Pool& each) { return each.span.begin == pool; });
  if (found != pools_.rend()) pools_.erase(std::next(found).base());
}

void Pools::removePoolsIn(AddressSpan memory) {
  std::erase_if(pools_, [&](const Pool& pool) { return memory.meets(pool.span); });
}

void Pools::reset(uint64_t pool, const emulator::HostStack& site) {
  for (auto each = pools_.rbegin(); each != pools_.rend(); ++each) {
    if (pool != 0 && each->span.begin != pool) continue;
    each->pieces.freeAll(site);
    if (pool != 0) return;
  }
}

bool Pools::addPiece(uint64_t pool, AddressSpan span, const emulator::HostStack& site) {
  const auto found = std::find_if(pools_.rbegin(), pools_.rend(), [&](const Pool& each) {
    return pool == 0 ? each.span.holds(span) : each.span.begin == pool && each.span.holds({span.begin, 1});
  });
  // An empty piece may have the address of another.
  if (found == pools_.rend() || span.size == 0) return false;
  found->pieces.place({span, std::make_shared<History>(History{.made = site})});
  return !found->isOpen;
}

std::pair<Pools::Pool*, const Pools::Piece*> Pools::findLive(uint64_t piece) {
  for (auto pool = pools_.rbegin(); pool != pools_.rend(); ++pool) {
    const Piece* found = pool->pieces.around(piece).first;
    if (found != nullptr && found->span.begin == piece && !found->isFreed()) return {&*pool, found};
  }
  return {};
}

void Pools::resizePiece(AddressSpan span, const emulator::HostStack& site) {
  if (const auto [pool, piece] = findLive(span.begin); piece != nullptr) {
    pool->pieces.place({span, piece->history});
  } else {
    addPiece(0, span, site);  // It was empty.
  }
}

void Pools::namePiece(uint64_t piece, std::string name) {
  if (const auto [pool, found] = findLive(piece); found != nullptr)
    pool->pieces.place({found->span, std::make_shared<History>(History{std::move(name), found->history->made})});
}

void Pools::freePiece(uint64_t piece, const emulator::HostStack& site) {
  if (const auto [pool, found] = findLive(piece); found != nullptr) pool->pieces.place(found->freedAt(site));
}

}  // namespace cudaemu::analysis
