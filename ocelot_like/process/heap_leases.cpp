#include "ocelot_like/process/heap_leases.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <map>
#include <mutex>

#include "emulator/host/stack_walk.h"

namespace cudaemu::process {
namespace {

constinit std::atomic<size_t> leaseCount = 0;
/// How many start in the pages whose numbers leave each remainder.
constinit std::array<std::atomic<uint32_t>, 1024> leasesByPage{};

std::atomic<uint32_t>& leasesNear(uint64_t address) {
  return leasesByPage[address / emulator::kPageSize % leasesByPage.size()];
}

bool mayBeLeased(emulator::HostRange block) {
  if (leaseCount.load(std::memory_order_relaxed) == 0) return false;
  if (block.size() >= leasesByPage.size() * emulator::kPageSize) return true;
  for (uint64_t page = block.pagesAround().begin; page < block.end; page += emulator::kPageSize) {
    if (leasesNear(page) != 0) return true;
  }
  return false;
}

struct Leases {
  Leases() {
    pthread_atfork(nullptr, nullptr, [] { leaseCount = 0; });  // The child may find the lock taken for ever.
  }

  std::recursive_mutex mutex;  ///< The map frees its nodes, through the library's `free`.
  std::multimap<uint64_t, HeapLease*> byStart;
};

Leases& leases() {
  static Leases& only = *new Leases;
  return only;
}

}  // namespace

HeapLease::HeapLease(emulator::HostRange range) : start_(range.begin) {
  const std::scoped_lock lock(leases().mutex);
  leases().byStart.emplace(start_, this);
  ++leasesNear(start_);
  ++leaseCount;
}

HeapLease::~HeapLease() {
  const std::scoped_lock lock(leases().mutex);
  auto entry = leases().byStart.lower_bound(start_);
  while (entry->second != this) ++entry;
  const auto node = leases().byStart.extract(entry);
  --leasesNear(start_);
  --leaseCount;
}

std::optional<emulator::HostStack> HeapLease::freedAt() const {
  const std::scoped_lock lock(leases().mutex);
  return freedBlock_ ? std::optional(freedAt_) : std::nullopt;
}

bool HeapLease::isLeased(emulator::HostRange block) {
  if (!mayBeLeased(block)) return false;
  const std::scoped_lock lock(leases().mutex);
  return leases().byStart.lower_bound(block.begin) != leases().byStart.lower_bound(block.end);
}

bool HeapLease::keep(emulator::HostRange block, void (*release)(void*)) {
  if (!mayBeLeased(block)) return false;
  const std::scoped_lock lock(leases().mutex);
  std::shared_ptr<void> kept;
  for (auto entry = leases().byStart.lower_bound(block.begin);
       entry != leases().byStart.end() && entry->first < block.end; ++entry) {
    HeapLease& lease = *entry->second;
    if (lease.freedBlock_) return true;  // It is freed twice.
    if (!kept) kept.reset(block.start(), release);
    lease.freedBlock_ = kept;
    lease.freedAt_ = emulator::stackFrom("free");
  }
  return kept != nullptr;
}

}  // namespace cudaemu::process
