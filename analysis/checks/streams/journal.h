#pragma once

#include <deque>
#include <span>
#include <vector>

#include "analysis/checks/streams/footprint.h"
#include "analysis/ordering/causality.h"

namespace cudaemu::analysis {

/// The accesses of an open launch, each with its time and with what its thread knew of other launches. A footprint
/// shows where two operations meet, and only then is this searched, to learn whether flags or locks ordered them.
class Journal {
 public:
  static constexpr size_t kMostEntries = 1 << 22;

  /// The part of a warp's access that falls in one line.
  struct Entry {
    uint64_t line;
    LanePattern pattern;
    const Clock* outside;
    Stamp stamp;
    uint32_t site;
    uint32_t epoch;  ///< See `Signals::epoch`.
    Touch touch;
  };

  /// The entries of the blocks that run in one place, one after another.
  class Page {
   public:
    Page(Journal& journal, const LaunchCausality& launch) : journal_(journal), launch_(launch) {}

    void add(const emulator::Access& access, Stamp stamp, Touch touch, const Causality& causality);

   private:
    friend class Journal;

    void append(const Entry& entry, bool hasWaited);

    Journal& journal_;
    const LaunchCausality& launch_;
    std::array<std::vector<Entry>, 2> entries_;  ///< By whether their threads had waited.
    std::deque<Clock> outsides_{1};              ///< The first is empty.
    bool latestHasWaited_ = true;
  };

  explicit Journal(const LaunchCausality& launch) : start(launch.start), predecessors(launch.predecessors) {}

  /// Thread-safe.
  Page& addPage(const LaunchCausality& launch);

  // These are for when the launch has ended.

  /// Those of the lines `[begin, end)`, in the order of lines and then of epochs. In a dependent launch, the early ones
  /// came before their thread's wait, or were not coherent.
  std::span<const Entry> entries(bool areEarly, Touch touch, uint64_t begin, uint64_t end);
  bool isWhole(bool areEarly) const { return !hasLost_[areEarly ? 0 : 1]; }
  size_t size() const { return reserved_[0] + reserved_[1]; }
  void discard();

  const Past start;
  const Clock predecessors;

 private:
  std::mutex mutex_;
  std::deque<Page> pages_;
  std::array<std::atomic<size_t>, 2> reserved_{};
  std::array<std::atomic<bool>, 2> hasLost_{};
  std::array<std::optional<std::vector<Entry>>, 2> sorted_;
};

}  // namespace cudaemu::analysis
