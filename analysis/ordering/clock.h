#pragma once

#include <memory>
#include <vector>

#include "emulator/tool/tool.h"

namespace cudaemu::analysis {

using emulator::Mask;

/// A block's logical time. It advances at each of the block's synchronisations.
using Time = uint32_t;

/// Within a block, a warp or one of the queues of asynchronous work that it starts.
struct Actor {
  uint8_t warp = 0;
  uint8_t queue = 0;  ///< 0 for the threads themselves.

  auto operator<=>(const Actor&) const = default;
};

/// A sparse vector clock: the accesses that precede some point in causality order (PTX ISA 8.9.5).
///
/// It is an immutable trie over blocks. Copies and joins share all that they do not change, so a chain of n releases
/// costs n log n, not n squared.
class Clock {
 public:
  /// All that `lanes` of an actor did before `time`.
  struct Mark {
    Actor actor;
    Time time = 0;
    Mask lanes = 0;

    bool operator==(const Mark&) const = default;
  };

  Clock() = default;
  /// `marks`, and all that the block's threads did before `floor`.
  Clock(uint32_t block, Time floor, std::vector<Mark> marks);

  void join(const Clock& other);
  /// The lanes whose accesses at `time` it includes.
  Mask lanesAt(uint32_t block, Actor actor, Time time) const;
  bool has(uint32_t block) const { return leafOf(block) != nullptr; }
  Clock without(uint32_t block) const;
  bool isEmpty() const { return root_ == nullptr; }
  /// Identity, not content.
  bool operator==(const Clock&) const = default;

  struct Node;

 private:
  const Node* leafOf(uint32_t block) const;

  std::shared_ptr<const Node> root_;
};

}  // namespace cudaemu::analysis
