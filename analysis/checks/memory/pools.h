#pragma once

#include <vector>

#include "analysis/checks/memory/pieces.h"

namespace cudaemu::analysis {

/// The pools of a program's own allocator, and the pieces that it has handed out, at one moment. Each is named by its
/// first address. A pool may lie in a piece of another. What names nothing known is ignored.
class Pools {
 public:
  using History = PoolHistory;
  using Piece = PoolPiece;

  struct Pool {
    AddressSpan span;
    bool isOpen;  ///< Its bytes may be used outside its pieces too.
    History history;
    Pieces pieces{};
  };

  /// Bytes of a pool that are in no one live piece.
  struct Stray {
    AddressSpan span;
    const Pool* pool;
    const Piece* nearest;  ///< Null if it has none.

    bool isAfterFree() const { return nearest != nullptr && nearest->isFreed() && nearest->span.meets(span); }
  };

  bool isEmpty() const { return pools_.empty(); }
  /// With `sparesWhole`, an access to all of a pool is taken to be its allocator's own.
  std::optional<Stray> check(AddressSpan access, bool sparesWhole = false) const;

  void addPool(Pool pool) { pools_.push_back(std::move(pool)); }
  void removePool(uint64_t pool);
  void removePoolsIn(AddressSpan memory);
  /// Frees all its pieces; or with 0, those of every pool.
  void reset(uint64_t pool, const emulator::HostStack& site);

  /// With a `pool` of 0, it goes to the innermost one that holds it. Returns whether an allocator has handed it out.
  bool addPiece(uint64_t pool, AddressSpan span, const emulator::HostStack& site);
  void resizePiece(AddressSpan span, const emulator::HostStack& site);
  void namePiece(uint64_t piece, std::string name);
  void freePiece(uint64_t piece, const emulator::HostStack& site);

 private:
  std::pair<Pool*, const Piece*> findLive(uint64_t piece);

  std::vector<Pool> pools_;  ///< Inner ones come later.
};

}  // namespace cudaemu::analysis
