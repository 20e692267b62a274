#include "analysis/checks/init/host_touches.h"

#include "analysis/checks/races/pointer_origins.h"
#include "emulator/tool/host_watch.h"

namespace cudaemu::analysis {

using emulator::kPageSize;

namespace {

/// If so, the host may write any page for it while it runs.
bool mayPollHost(const emulator::Kernel& kernel) {
  return std::ranges::any_of(kernel.routines(), [](const emulator::Routine& routine) {
    return std::ranges::any_of(routine.code.instructions, [](const ptx::Instruction& each) {
      const ptx::Space space = each.mnemonic->space();
      return each.hasEffect(ptx::kReads) && each.mnemonic->semantics.scope == ptx::Scope::Sys &&
             (space == ptx::Space::Global || space == ptx::Space::Generic);
    });
  });
}

bool mayReachHost(const emulator::Launch& launch) {
  const PointerOrigins::Allocations reached = PointerOrigins(launch.kernel()).reachableBy(launch);
  return !reached || std::ranges::any_of(*reached, [](const emulator::Allocation* each) {
    return each != nullptr && isHostVisible(each->kind);
  });
}

}  // namespace

bool HostTouches::appliesTo(const emulator::Allocation& allocation) {
  return allocation.name.empty() &&
         (allocation.kind == emulator::MemoryKind::Pinned || allocation.kind == emulator::MemoryKind::Managed);
}

void HostTouches::add(const emulator::Allocation& allocation) {
  const std::scoped_lock lock(mutex_);
  allocations_[&allocation].assign((allocation.size + kPageSize - 1) / kPageSize, true);
  isEmpty_ = false;
}

void HostTouches::remove(const emulator::Allocation& allocation) {
  const std::scoped_lock lock(mutex_);
  allocations_.erase(&allocation);
}

void HostTouches::markTouched(const emulator::Allocation& allocation, Untouched& untouched, uint64_t offset,
                              uint64_t size, bool isAssumed) {
  constexpr uint64_t kCostOfAsking = 1024;  // In pages.
  if (isAssumed) {
    allocation.written->complete();
    allocation.unwritten = 0;
    return;
  }
  const auto pages = emulator::HostRange{allocation.base + offset, allocation.base + offset + size}.pagesAround();
  const std::vector<bool> touched = touchedPages(pages);
  pagesAskedAbout_ += touched.size() + kCostOfAsking;
  for (uint64_t n = 0, page = offset / kPageSize; n < touched.size(); ++n, ++page) {
    if (!touched[n] || !untouched[page]) continue;
    untouched[page] = false;
    allocation.unwritten -=
        allocation.written->fill(page * kPageSize, std::min(kPageSize, allocation.size - page * kPageSize), true);
  }
}

void HostTouches::catchUp(const emulator::Strided& side, const emulator::Box& box) {
  if (isEmpty_ || side.allocation == nullptr || side.allocation->unwritten == 0) return;
  const std::scoped_lock lock(mutex_);
  if (const auto entry = allocations_.find(side.allocation); entry != allocations_.end())
    markTouched(*side.allocation, entry->second, static_cast<uint64_t>(side.bytes - side.allocation->bytes),
                side.span(box), false);
}

void HostTouches::catchUpFor(const emulator::Launch& launch) {
  // Memory that stays untouched for so long is not worth a look before each launch. This many take some 50 ms.
  constexpr uint64_t kMostPagesAskedAbout = 1 << 23;
  constexpr uint64_t kCostOfTracing = 1 << 15;
  if (isEmpty_) return;
  const bool polls = mayPollHost(launch.kernel());
  const bool pollsHost = polls && mayReachHost(launch);  // It takes the lock of the address space.
  const std::scoped_lock lock(mutex_);
  if (polls) pagesAskedAbout_ += kCostOfTracing;
  const bool givesUp = pagesAskedAbout_ > kMostPagesAskedAbout;
  for (auto& [allocation, untouched] : allocations_) {
    if (allocation->unwritten != 0)
      markTouched(*allocation, untouched, 0, allocation->size, givesUp || untouched.size() > kMostPagesAskedAbout);
  }
  if (givesUp) pagesAskedAbout_ = 0;
  std::erase_if(allocations_, [](const auto& entry) { return entry.first->unwritten == 0; });
  if (pollsHost) {
    for (auto& [allocation, untouched] : allocations_) markTouched(*allocation, untouched, 0, 0, true);
  }
  std::erase_if(allocations_, [](const auto& entry) { return entry.first->unwritten == 0; });
  isEmpty_ = allocations_.empty();
}

}  // namespace cudaemu::analysis
