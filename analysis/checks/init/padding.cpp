#include "analysis/checks/init/padding.h"

#include <algorithm>
#include <array>
#include <utility>

namespace cudaemu::analysis {
namespace {

/// Judges the holes of one copy, in their order.
class HoleJudge {
 public:
  HoleJudge(const emulator::Allocation& allocation, uint64_t copied)
      : written_(*allocation.written), size_(allocation.size), copied_(copied) {}

  bool isMissing(Hole hole) {
    if (hole.size == 0) return false;
    if (hole.size >= std::min(kLeastMissing, copied_)) return true;
    const bool isPadding = copied_ <= kLargestStruct || recurs(hole);
    earlier_[count_++ % earlier_.size()] = hole.offset;
    return !isPadding;
  }

 private:
  static constexpr uint64_t kLeastMissing = 16;
  static constexpr uint64_t kLargestStruct = 256;
  static constexpr size_t kMostPerStruct = 64;

  /// Whether another such hole begins `distance` further, modulo 2^64.
  bool hasTwin(Hole hole, uint64_t distance) const {
    const uint64_t at = hole.offset + distance;
    return distance != 0 && at < size_ && hole.size <= size_ - at &&
           written_.read(at, static_cast<unsigned>(hole.size)) == 0 && (at == 0 || written_.read(at - 1, 1) != 0);
  }

  /// Any two holes have a stride, so it takes three to show one.
  bool recursAt(Hole hole, uint64_t stride) {
    const bool follows = hasTwin(hole, 0 - stride);
    const bool does =
        (follows && hasTwin(hole, 0 - 2 * stride)) || (hasTwin(hole, stride) && (follows || hasTwin(hole, 2 * stride)));
    if (does) stride_ = stride;
    return does;
  }

  bool recurs(Hole hole) {
    if (recursAt(hole, stride_)) return true;
    if (hasTwin(hole, copied_ / 2) || hasTwin(hole, 0 - copied_ / 2)) return true;  // An array of two.
    for (size_t n = 0; n < std::min(count_, earlier_.size()); ++n) {
      if (recursAt(hole, hole.offset - earlier_[n])) return true;
    }
    uint64_t next = hole.offset;
    for (size_t n = 0; n < kMostPerStruct && next != size_; ++n) {
      next = written_.find(written_.find(next, size_, true), size_, false);
      if (recursAt(hole, next - hole.offset)) return true;
    }
    return false;
  }

  const emulator::WrittenBytes& written_;
  uint64_t size_;
  uint64_t copied_;
  uint64_t stride_ = 0;  ///< That of the latest hole.
  std::array<uint64_t, kMostPerStruct> earlier_{};
  size_t count_ = 0;
};

}  // namespace

std::optional<Hole> firstMissingIn(const emulator::Strided& source, const emulator::Box& box) {
  const emulator::Allocation& allocation = *source.allocation;
  const uint64_t pitch = allocation.pitch == 0 ? allocation.size : allocation.pitch;
  const uint64_t rowBytes = allocation.pitch == 0 ? allocation.size : allocation.rowBytes;
  HoleJudge judge(allocation, box.volume());
  Hole open;  // It goes on from one row to the next.
  for (uint64_t row = 0; row < box.rows(); ++row) {
    const auto begin = static_cast<uint64_t>(source.row(box, row) - allocation.bytes);
    for (uint64_t line = begin / pitch * pitch; line < begin + box.width; line += pitch) {
      const uint64_t end = std::min(begin + box.width, line + rowBytes);
      for (uint64_t at = std::max(begin, line); at < end;) {
        const uint64_t written = allocation.written->find(at, end, true);
        open = {open.size == 0 ? at : open.offset, open.size + written - at};
        if (written != end && judge.isMissing(open)) return open;
        if (written != end) open = {};
        at = allocation.written->find(written, end, false);
      }
    }
  }
  return judge.isMissing(open) ? std::optional(open) : std::nullopt;
}

}  // namespace cudaemu::analysis
