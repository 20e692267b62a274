#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <string_view>
#include <unordered_set>

#include "emulator/tool/screen.h"

namespace cudaemu::analysis {

/// The transcripts of blocks whose use of shared memory was clean. A block's transcript is all its notes of shared
/// accesses and of synchronisation, on which alone that verdict depends. Most kernels' blocks have only a few between
/// them. They are kept as a tree of chapters, so that a block need hold only its latest. The turns of a loop give
/// chapters of equal text, which is kept once.
///
/// Where a block is *at rest*, all that it has done is ordered before what follows, and only its written bytes still
/// matter. A long transcript goes on from there at another root, so that a loop's turns are checked only a few times.
///
/// Thread-safe.
class Transcripts {
 public:
  using Notes = std::span<const emulator::Note>;

  struct Chapter {
    Notes notes;
    bool isLast = false;
    const Chapter* before = nullptr;    ///< Null at a root.
    const Chapter* sequel = nullptr;    ///< The root at which the transcript goes on, if it does not here.
    std::span<const uint64_t> written;  ///< At a root: see `Replay::written`.
    const Chapter* sibling = nullptr;
    mutable std::atomic<const Chapter*> firstAfter = nullptr;
  };
  static constexpr size_t kMostBytes = 32 << 20;

  const Chapter& beginning() const { return beginning_; }
  /// Null if no clean block went on so.
  static const Chapter* find(const Chapter& before, Notes notes, bool isLast);
  /// Gives a lasting copy, unless there is no room.
  std::optional<Notes> keep(Notes notes);
  /// What a block has gone on to do cleanly, from `keep`: up to its end, or else up to a `sequel`.
  void add(const Chapter& before, std::span<const Notes> chapters, const Chapter* sequel);
  bool hasRoomAfter(const Chapter& before) const;
  /// For a block at rest. Null if it had better go on where it is.
  const Chapter* rootFor(std::span<const uint64_t> written);
  size_t bytes() const { return bytes_; }

 private:
  Chapter beginning_;
  std::map<std::vector<uint64_t>, Chapter> roots_;  ///< By their written bytes.
  std::mutex mutex_;
  std::deque<Chapter> chapters_;
  std::deque<std::vector<emulator::Note>> texts_;
  std::unordered_set<std::string_view> knownTexts_;
  std::atomic<size_t> bytes_ = 0;
};

}  // namespace cudaemu::analysis
