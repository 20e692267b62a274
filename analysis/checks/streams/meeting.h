#pragma once

#include <optional>

#include "analysis/checks/streams/uses.h"

namespace cudaemu::analysis {

/// Where two uses touch the same bytes with nothing to order them.
struct Meeting {
  uint64_t address = 0;
  std::array<unsigned, 2> sizes{};
  std::array<uint32_t, 2> sites{};
  /// A journal has lost entries, so the accesses there may well be ordered.
  bool isDoubtful = false;
};

/// Whether all of `earlier` precedes all of `later`, by streams, events and waits alone.
bool precedes(const Use& earlier, const Use& later);

/// For uses of one page, neither of which precedes the other.
std::optional<Meeting> findMeeting(const Use& first, const Use& second);

}  // namespace cudaemu::analysis
