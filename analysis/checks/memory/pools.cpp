#include "analysis/checks/memory/pools.h"

#include <algorithm>

namespace cudaemu::analysis {
namespace {

using Piece = Pools::Piece;

/// The first piece that begins after `address`.
auto pieceAfter(auto& pieces, uint64_t address) {
  return std::ranges::upper_bound(pieces, address, {}, [](const Piece& piece) { return piece.span.begin; });
}

/// It replaces those in its way.
void place(std::vector<Piece>& pieces, Piece piece) {
  auto first = pieceAfter(pieces, piece.span.begin);
  const auto end =
      std::find_if(first, pieces.end(), [&](const Piece& later) { return later.span.begin >= piece.span.end(); });
  if (first != pieces.begin() && (first[-1].span.begin == piece.span.begin || first[-1].span.end() > piece.span.begin))
    --first;
  pieces.insert(pieces.erase(first, end), std::move(piece));
}

void markFreed(Piece& piece, const emulator::HostStack& site) {
  piece.history = std::make_shared<Pools::History>(Pools::History{piece.history->name, piece.history->made, site});
}

}  // namespace

std::optional<Pools::Stray> Pools::check(AddressSpan access, bool sparesWhole) const {
  for (auto pool = pools_.rbegin(); pool != pools_.rend(); ++pool) {
    if (pool->isOpen || !pool->span.meets(access) || (sparesWhole && access.holds(pool->span))) continue;
    const auto after = pieceAfter(pool->pieces, access.begin);
    const Piece* before = after == pool->pieces.begin() ? nullptr : &after[-1];
    if (before != nullptr && before->span.holds(access) && !before->isFreed()) continue;
    const bool isNextNearer =
        after != pool->pieces.end() &&
        (before == nullptr ||
         (before->span.end() < access.begin && after->span.begin - access.begin <= access.begin - before->span.end()));
    return Stray{access, &*pool, isNextNearer ? &*after : before};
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
    for (Piece& piece : each->pieces) {
      if (!piece.isFreed()) markFreed(piece, site);
    }
    if (pool != 0) return;
  }
}

bool Pools::addPiece(uint64_t pool, AddressSpan span, const emulator::HostStack& site) {
  const auto found = std::find_if(pools_.rbegin(), pools_.rend(), [&](const Pool& each) {
    return pool == 0 ? each.span.holds(span) : each.span.begin == pool && each.span.holds({span.begin, 1});
  });
  // An empty piece may have the address of another.
  if (found == pools_.rend() || span.size == 0) return false;
  place(found->pieces, {span, std::make_shared<History>(History{.made = site})});
  return !found->isOpen;
}

std::pair<Pools::Pool*, Piece*> Pools::findLive(uint64_t piece) {
  for (auto pool = pools_.rbegin(); pool != pools_.rend(); ++pool) {
    const auto after = pieceAfter(pool->pieces, piece);
    if (after != pool->pieces.begin() && after[-1].span.begin == piece && !after[-1].isFreed())
      return {&*pool, &after[-1]};
  }
  return {};
}

void Pools::resizePiece(AddressSpan span, const emulator::HostStack& site) {
  if (const auto [pool, piece] = findLive(span.begin); piece != nullptr) {
    place(pool->pieces, {span, piece->history});
  } else {
    addPiece(0, span, site);  // It was empty.
  }
}

void Pools::namePiece(uint64_t piece, std::string name) {
  if (Piece* found = findLive(piece).second)
    found->history = std::make_shared<History>(History{std::move(name), found->history->made});
}

void Pools::freePiece(uint64_t piece, const emulator::HostStack& site) {
  if (Piece* found = findLive(piece).second) markFreed(*found, site);
}

}  // namespace cudaemu::analysis
