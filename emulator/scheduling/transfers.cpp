#include "emulator/scheduling/transfers.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "emulator/host/pages.h"
#include "emulator/memory/address_space.h"
#include "emulator/scheduling/scheduler.h"

namespace cudaemu::emulator {
namespace {

constexpr uint64_t kSmallestPiece = 4 << 20;
/// Enough for `memmove` to bypass the caches.
constexpr uint64_t kLargestPiece = 64 << 20;
constexpr uint64_t kLargestBrief = 64 << 10;

/// A free on another stream may have overtaken the transfer, and the bytes may be another allocation's by now.
bool isGone(const Strided& side) { return side.allocation != nullptr && side.allocation->accessible == 0; }

}  // namespace

unsigned Transfer::parallelism() const { return static_cast<unsigned>(box.volume() / kSmallestPiece); }

bool Transfer::isBrief() const { return box.volume() <= kLargestBrief; }

Operation::Progress Transfer::work() {
  const uint64_t share = roundUp(box.volume() / device_.machine.scheduler.workerCount() + 1, kSmallestPiece);
  const uint64_t piece = std::min(share, kLargestPiece);
  while (device_.fault() == FaultKind::None && !isGone(to)) {
    uint64_t at = next_.fetch_add(piece);
    if (at >= box.volume()) break;
    for (const uint64_t end = std::min(at + piece, box.volume()); at < end;) {
      const uint64_t size = std::min(end - at, box.width - at % box.width);
      transfer(at / box.width, at % box.width, size);
      at += size;
    }
  }
  return Progress::Exhausted;
}

void Copy::transfer(uint64_t row, uint64_t offset, uint64_t size) {
  if (!isGone(from)) std::memmove(to.row(box, row) + offset, from.row(box, row) + offset, size);
}

unsigned Copy::parallelism() const {
  const bool overlaps = to.bytes < from.bytes + from.span(box) && from.bytes < to.bytes + to.span(box);
  return overlaps ? 1 : Transfer::parallelism();
}

void Fill::transfer(uint64_t row, uint64_t offset, uint64_t size) {
  std::byte* bytes = to.row(box, row) + offset;
  if (value_ == 0 && to.allocation != nullptr && to.allocation->isSparse) return zeroSparsely(bytes, size);
  switch (elementSize_) {
    case 2: std::fill_n(reinterpret_cast<uint16_t*>(bytes), size / 2, static_cast<uint16_t>(value_)); break;
    case 4: std::fill_n(reinterpret_cast<uint32_t*>(bytes), size / 4, value_); break;
    default: std::memset(bytes, static_cast<int>(value_), size);
  }
}

Operation::Progress LifetimeEdge::work() {
  if (change_) change_();
  return Progress::Exhausted;
}

Release::Release(const HostStack& site, AddressSpace& memory, Allocation& freed)
    : LifetimeEdge(Kind::Free, site, freed, [this, &memory, &freed] { memory.free(freed, {caller}); }) {}

Operation::Progress Callback::work() {
  std::exchange(body_, nullptr)();
  return Progress::Exhausted;
}

}  // namespace cudaemu::emulator
