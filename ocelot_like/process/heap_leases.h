#pragma once

#include <memory>
#include <optional>

#include "emulator/host/host_range.h"
#include "emulator/host/host_stack.h"

namespace cudaemu::process {

/// Pageable memory that a copy may use later. If the program frees a heap block there, the block stays out of use until
/// the last lease on it ends. So the copy does no harm, and can say where the free was.
class HeapLease {
 public:
  explicit HeapLease(emulator::HostRange range);
  HeapLease(const HeapLease&) = delete;
  HeapLease& operator=(const HeapLease&) = delete;
  ~HeapLease();

  std::optional<emulator::HostStack> freedAt() const;

  /// These are for the library's `free`, and need no constructor. They seldom take a lock.
  static bool isLeased(emulator::HostRange block);
  /// If it gives true, it will call `release` on the block when the time comes.
  static bool keep(emulator::HostRange block, void (*release)(void*));

 private:
  uint64_t start_;
  std::shared_ptr<void> freedBlock_;
  emulator::HostStack freedAt_;
};

}  // namespace cudaemu::process
