#include "analysis/checks/memory/pieces.h"

#include <algorithm>
#include <string_view>

namespace cudaemu::analysis {

/// A treap. Its priorities are hashes of the addresses, which keeps it shallow.
struct Pieces::Node {
  PoolPiece piece;
  size_t priority;
  std::shared_ptr<const Node> low{};
  std::shared_ptr<const Node> high{};
  bool hasLive = false;  ///< Here or below.
};

namespace {

using Tree = std::shared_ptr<const Pieces::Node>;

Tree plant(const PoolPiece& piece, size_t priority, Tree low, Tree high) {
  const bool hasLive = !piece.isFreed() || (low && low->hasLive) || (high && high->hasLive);
  return std::make_shared<Pieces::Node>(Pieces::Node{piece, priority, std::move(low), std::move(high), hasLive});
}

/// The pieces that begin before `address`.
Tree before(const Tree& tree, uint64_t address) {
  if (!tree) return tree;
  if (tree->piece.span.begin >= address) return before(tree->low, address);
  Tree high = before(tree->high, address);
  return high == tree->high ? tree : plant(tree->piece, tree->priority, tree->low, std::move(high));
}

/// The others.
Tree from(const Tree& tree, uint64_t address) {
  if (!tree) return tree;
  if (tree->piece.span.begin < address) return from(tree->high, address);
  Tree low = from(tree->low, address);
  return low == tree->low ? tree : plant(tree->piece, tree->priority, std::move(low), tree->high);
}

Tree joined(const Tree& low, const Tree& high) {
  if (!low || !high) return low ? low : high;
  return low->priority > high->priority ? plant(low->piece, low->priority, low->low, joined(low->high, high))
                                        : plant(high->piece, high->priority, joined(low, high->low), high->high);
}

Tree allFreed(const Tree& tree, const emulator::HostStack& site) {
  if (!tree || !tree->hasLive) return tree;
  return plant(tree->piece.isFreed() ? tree->piece : tree->piece.freedAt(site), tree->priority,
               allFreed(tree->low, site), allFreed(tree->high, site));
}

}  // namespace

std::pair<const PoolPiece*, const PoolPiece*> Pieces::around(uint64_t address) const {
  std::pair<const PoolPiece*, const PoolPiece*> found;
  for (const Node* node = root_.get(); node != nullptr;) {
    const bool isBefore = node->piece.span.begin <= address;
    (isBefore ? found.first : found.second) = &node->piece;
    node = (isBefore ? node->high : node->low).get();
  }
  return found;
}

void Pieces::place(const PoolPiece& piece) {
  const uint64_t begin = piece.span.begin;
  const PoolPiece* last = around(begin).first;
  const Tree low = before(root_, last != nullptr && last->span.end() > begin ? last->span.begin : begin);
  const Tree high = from(root_, std::max(piece.span.end(), begin + 1));
  const size_t priority = std::hash<std::string_view>()({reinterpret_cast<const char*>(&begin), sizeof begin});
  root_ = joined(joined(low, plant(piece, priority, nullptr, nullptr)), high);
}

void Pieces::freeAll(const emulator::HostStack& site) { root_ = allFreed(root_, site); }

}  // namespace cudaemu::analysis
