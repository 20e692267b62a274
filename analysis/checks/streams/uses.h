#pragma once

#include <map>

#include "analysis/checks/streams/footprint.h"
#include "analysis/ordering/operation_order.h"

namespace cudaemu::analysis {

class Journal;

struct Use {
  OrderedOperationPtr step;
  const emulator::Allocation* allocation;
  Patch patch;
  uint64_t heapBlock = 0;  ///< Its serial number, as the device heap hands addresses on without ordering their users.
  int device = 0;
  std::shared_ptr<Journal> journal{};  ///< Null unless the operation is an open launch.
};

/// The uses that later ones may race with. A search costs what it finds, however many there are.
///
/// A search calls `drops(use)` for each, and removes those for which that is true.
class Uses {
 public:
  void add(Use use) {
    const Key key = keyOf(use);
    shelfOf(use.patch).emplace(key, std::move(use));
  }

  /// Those of one kind that reach into the words `[begin, end)`, which count from address 0.
  template <class Drops>
  void search(Touch touch, uint64_t begin, uint64_t end, Drops drops) {
    for (const bool isWide : {false, true}) {
      Shelf& shelf = shelfOf(touch, isWide);
      const uint64_t from =
          begin - begin % Patch::kWords + (isWide ? 0 : std::max(begin % Patch::kWords, kNarrow) - kNarrow);
      for (auto at = shelf.lower_bound({from, 0}); at != shelf.end() && at->first.first < end;)
        at = at->second.patch.endWord() > begin && drops(at->second) ? shelf.erase(at) : std::next(at);
    }
  }

  /// Those that earlier operations of the chain would have left, if they did the same.
  template <class Drops>
  void searchRepeats(const Use& use, Drops drops) {
    Shelf& shelf = shelfOf(use.patch);
    for (auto [at, end] = shelf.equal_range(keyOf(use)); at != end;)
      at = drops(at->second) ? shelf.erase(at) : std::next(at);
  }

  /// Drops what `clock` includes. After a pass that left many, it does nothing until there are twice as many.
  void thinOut(const Clock& clock) {
    if (size() < 2 * survivors_) return;
    for (Shelf& shelf : shelves_)
      std::erase_if(shelf, [&](const auto& entry) { return entry.second.step->isIn(clock); });
    survivors_ = size();
  }

 private:
  using Key = std::pair<uint64_t, uint32_t>;  ///< The first word, and the chain.
  using Shelf = std::multimap<Key, Use>;

  /// Patches of at most this many words lie apart, so that a search for them need not start at the top of the page.
  static constexpr uint64_t kNarrow = 8;

  static Key keyOf(const Use& use) { return {use.patch.beginWord(), use.step->link.chain}; }
  Shelf& shelfOf(Touch touch, bool isWide) { return shelves_[2 * static_cast<size_t>(touch) + (isWide ? 1 : 0)]; }
  Shelf& shelfOf(const Patch& patch) { return shelfOf(patch.touch, patch.end - patch.begin > kNarrow); }
  size_t size() const {
    size_t sum = 0;
    for (const Shelf& shelf : shelves_) sum += shelf.size();
    return sum;
  }

  std::array<Shelf, 2 * kTouches.size()> shelves_;
  size_t survivors_ = 0;
};

}  // namespace cudaemu::analysis
