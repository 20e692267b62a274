#include "analysis/checks/init/fresh_pieces.h"

#include <algorithm>

namespace cudaemu::analysis {

void FreshPieces::Piece::forget() const {
  if (allocation->accessible != 0) allocation->unwritten -= allocation->written->fill(offset, size, false);
}

void FreshPieces::add(const emulator::Allocation& allocation, uint64_t address, uint64_t size) {
  // Nothing would tell of the host's writes to such memory.
  if (!allocation.written || emulator::isHostVisible(allocation.kind)) return;
  const std::scoped_lock lock(mutex_);
  pools_.insert(allocation.serial);
  const Piece piece{last_, &allocation, address - allocation.base, size};
  if (unfinished_ == 0) piece.forget();
  if (last_ != nullptr) waiting_.push_back(piece);
}

void FreshPieces::markWritten(const emulator::Allocation& allocation, uint64_t address, uint64_t size) {
  if (!allocation.written) return;
  const uint64_t offset = address - allocation.base;
  const std::scoped_lock lock(mutex_);
  std::erase_if(waiting_, [&](const Piece& piece) {
    return piece.allocation == &allocation && piece.offset < offset + size && offset < piece.offset + piece.size;
  });
  allocation.unwritten -= allocation.written->fill(offset, size, true);
}

bool FreshPieces::isPool(const emulator::Allocation& allocation) {
  const std::scoped_lock lock(mutex_);
  return pools_.contains(allocation.serial);
}

void FreshPieces::onSubmit(emulator::Operation& operation, std::span<const emulator::OperationPtr> predecessors) {
  const std::scoped_lock lock(mutex_);
  const auto isLast = [&](const emulator::OperationPtr& each) { return each && each.get() == last_; };
  last_ = unfinished_++ == 0 || std::ranges::any_of(predecessors, isLast) ? &operation : nullptr;
  if (last_ == nullptr) waiting_.clear();
}

void FreshPieces::onComplete(emulator::Operation& operation) {
  const std::scoped_lock lock(mutex_);
  for (; !waiting_.empty() && waiting_.front().after == &operation; waiting_.pop_front()) waiting_.front().forget();
  if (--unfinished_ == 0) last_ = nullptr;
}

}  // namespace cudaemu::analysis
