#pragma once

#include <memory>
#include <optional>
#include <string>

#include "emulator/tool/memory.h"

namespace cudaemu::analysis {

struct AddressSpan {
  uint64_t begin = 0;
  uint64_t size = 0;

  uint64_t end() const { return begin + size; }
  bool holds(AddressSpan other) const { return other.begin >= begin && other.end() <= end(); }
  bool meets(AddressSpan other) const { return other.begin < end() && begin < other.end(); }
};

/// Of a pool or a piece.
struct PoolHistory {
  std::string name{};
  emulator::HostStack made{};
  std::optional<emulator::HostStack> freed{};
};

/// A freed one stays until its bytes are handed out again.
struct PoolPiece {
  bool isFreed() const { return history->freed.has_value(); }
  PoolPiece freedAt(const emulator::HostStack& site) const {
    return {span, std::make_shared<PoolHistory>(PoolHistory{history->name, history->made, site})};
  }

  AddressSpan span;
  std::shared_ptr<const PoolHistory> history;
};

/// The pieces of one pool, in order and apart. Each launch keeps a copy, so it is an immutable tree whose copies share
/// all that they do not change.
class Pieces {
 public:
  /// The last piece that begins at or before an address, and the first after it. Either may be null.
  std::pair<const PoolPiece*, const PoolPiece*> around(uint64_t address) const;
  /// It replaces those in its way.
  void place(const PoolPiece& piece);
  void freeAll(const emulator::HostStack& site);

  struct Node;

 private:
  std::shared_ptr<const Node> root_;
};

}  // namespace cudaemu::analysis
