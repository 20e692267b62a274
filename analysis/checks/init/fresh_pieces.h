#pragma once

#include <deque>
#include <mutex>
#include <set>

#include "emulator/tool/tool.h"

namespace cudaemu::analysis {

/// Makes the pieces that a pool hands out unwritten. Work that is queued may still read what a piece held, and later
/// work may write it, so that must happen between the two. There is such a moment only while operations follow each
/// other in one line. Otherwise the piece is left as it is.
class FreshPieces : public emulator::Tool {
 public:
  // Any thread may call these.
  void add(const emulator::Allocation& allocation, uint64_t address, uint64_t size);
  /// The program says that something unseen has written the bytes. That holds at once, whatever is queued.
  void markWritten(const emulator::Allocation& allocation, uint64_t address, uint64_t size);
  bool isPool(const emulator::Allocation& allocation);

  void onSubmit(emulator::Operation& operation, std::span<const emulator::OperationPtr> predecessors) override;
  void onComplete(emulator::Operation& operation) override;

 private:
  struct Piece {
    const emulator::Operation* after;
    const emulator::Allocation* allocation;
    uint64_t offset;
    uint64_t size;

    void forget() const;
  };

  std::mutex mutex_;
  uint64_t unfinished_ = 0;
  const emulator::Operation* last_ = nullptr;  ///< Null unless it follows all the others that are unfinished.
  std::deque<Piece> waiting_;
  std::set<uint64_t> pools_;  ///< The allocations' serials.
};

}  // namespace cudaemu::analysis
