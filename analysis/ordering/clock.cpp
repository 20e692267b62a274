#include "analysis/ordering/clock.h"

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

namespace cudaemu::analysis {

/// A big-endian Patricia trie (Okasaki and Gill, "Fast Mergeable Integer Maps").
struct Clock::Node {
  uint32_t prefix = 0;  ///< For a leaf, the block.
  uint32_t bit = 0;     ///< The one in which the children differ; 0 for a leaf.
  std::shared_ptr<const Node> low{};
  std::shared_ptr<const Node> high{};
  Time floor = 0;
  std::vector<Mark> marks{};  ///< In the order of `comesFirst`. An actor's lane is in at most one.
  uint64_t name = 0;
  /// A node that is known to include this one. The blocks that pass a grid's barrier all make nearly the same join.
  mutable uint64_t includedIn = 0;
  /// One that this is known to include. A clock that gathers many others meets their common past again and again.
  mutable uint64_t includes = 0;
};

namespace {

using Node = Clock::Node;
using NodePtr = std::shared_ptr<const Node>;
using Mark = Clock::Mark;

NodePtr make(Node node) {
  static std::atomic<uint64_t> names = 0;
  node.name = ++names;
  return std::make_shared<const Node>(std::move(node));
}

bool isKnownToInclude(const Node& whole, const Node& part) {
  return std::atomic_ref(part.includedIn).load(std::memory_order_relaxed) == whole.name ||
         std::atomic_ref(whole.includes).load(std::memory_order_relaxed) == part.name;
}

void noteInclusion(const Node& whole, const Node& part) {
  std::atomic_ref(part.includedIn).store(whole.name, std::memory_order_relaxed);
  std::atomic_ref(whole.includes).store(part.name, std::memory_order_relaxed);
}

bool comesFirst(const Mark& a, const Mark& b) { return a.actor != b.actor ? a.actor < b.actor : a.time > b.time; }

/// Drops from sorted marks what the floor or a later mark implies.
void simplify(std::vector<Mark>& marks, Time floor) {
  size_t kept = 0;
  Mask covered = 0;
  for (Mark mark : marks) {
    if (kept == 0 || marks[kept - 1].actor != mark.actor) covered = 0;
    mark.lanes &= ~covered;
    if (mark.lanes == 0 || mark.time <= (mark.actor.queue == 0 ? floor : 0)) continue;
    if (covered != 0 && marks[kept - 1].time == mark.time) {
      marks[kept - 1].lanes |= mark.lanes;
    } else {
      marks[kept++] = mark;
    }
    covered |= mark.lanes;
  }
  marks.resize(kept);
}

NodePtr mergeLeaves(const NodePtr& a, const NodePtr& b) {
  Node leaf{.prefix = a->prefix, .floor = std::max(a->floor, b->floor)};
  leaf.marks.resize(a->marks.size() + b->marks.size());
  std::ranges::merge(a->marks, b->marks, leaf.marks.begin(), comesFirst);
  simplify(leaf.marks, leaf.floor);
  if (leaf.floor == b->floor && leaf.marks == b->marks) return b;
  if (leaf.floor == a->floor && leaf.marks == a->marks) return a;
  return make(std::move(leaf));
}

uint32_t above(uint32_t key, uint32_t bit) { return key & ~(bit | (bit - 1)); }

NodePtr withChildren(const NodePtr& node, NodePtr low, NodePtr high) {
  if (low == node->low && high == node->high) return node;
  return make(Node{node->prefix, node->bit, std::move(low), std::move(high)});
}

NodePtr merge(const NodePtr& a, const NodePtr& b);

/// `a` is at least as tall as `b`.
NodePtr mergeAfresh(const NodePtr& a, const NodePtr& b) {
  if (a->bit == b->bit && a->prefix == b->prefix) {
    if (a->bit == 0) return mergeLeaves(a, b);
    NodePtr low = merge(a->low, b->low);
    NodePtr high = merge(a->high, b->high);
    return low == b->low && high == b->high ? b : withChildren(a, std::move(low), std::move(high));
  }
  if (a->bit > b->bit && above(b->prefix, a->bit) == a->prefix) {
    return (b->prefix & a->bit) == 0 ? withChildren(a, merge(a->low, b), a->high)
                                     : withChildren(a, a->low, merge(a->high, b));
  }
  const uint32_t bit = std::bit_floor(a->prefix ^ b->prefix);
  const bool isLow = (a->prefix & bit) == 0;
  return make(Node{above(a->prefix, bit), bit, isLow ? a : b, isLow ? b : a});
}

NodePtr merge(const NodePtr& a, const NodePtr& b) {
  if (a == b || isKnownToInclude(*a, *b)) return a;
  if (isKnownToInclude(*b, *a)) return b;
  NodePtr both = a->bit < b->bit ? mergeAfresh(b, a) : mergeAfresh(a, b);
  if (both == a || both == b) noteInclusion(*both, both == a ? *b : *a);
  return both;
}

NodePtr remove(const NodePtr& node, uint32_t block) {
  if (node->bit == 0) return node->prefix == block ? nullptr : node;
  const bool isLow = (block & node->bit) == 0;
  NodePtr rest = remove(isLow ? node->low : node->high, block);
  if (!rest) return isLow ? node->high : node->low;
  return isLow ? withChildren(node, std::move(rest), node->high) : withChildren(node, node->low, std::move(rest));
}

}  // namespace

Clock::Clock(uint32_t block, Time floor, std::vector<Mark> marks) {
  Node leaf{.prefix = block, .floor = floor, .marks = std::move(marks)};
  std::ranges::sort(leaf.marks, comesFirst);
  simplify(leaf.marks, floor);
  root_ = make(std::move(leaf));
}

void Clock::join(const Clock& other) {
  if (other.root_) root_ = root_ ? merge(root_, other.root_) : other.root_;
}

Clock Clock::without(uint32_t block) const {
  Clock rest;
  if (root_) rest.root_ = remove(root_, block);
  return rest;
}

const Clock::Node* Clock::leafOf(uint32_t block) const {
  const Node* node = root_.get();
  while (node != nullptr && node->bit != 0) node = ((block & node->bit) == 0 ? node->low : node->high).get();
  return node != nullptr && node->prefix == block ? node : nullptr;
}

Mask Clock::lanesAt(uint32_t block, Actor actor, Time time) const {
  const Node* node = leafOf(block);
  if (node == nullptr) return 0;
  if (actor.queue == 0 && time < node->floor) return emulator::kAllLanes;
  Mask lanes = 0;
  for (auto mark = std::ranges::lower_bound(node->marks, actor, {}, &Mark::actor);
       mark != node->marks.end() && mark->actor == actor && time < mark->time; ++mark)
    lanes |= mark->lanes;
  return lanes;
}

}  // namespace cudaemu::analysis
