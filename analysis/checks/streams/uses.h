#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <map>

#include "analysis/checks/streams/footprint.h"
#include "analysis/ordering/operation_order.h"

namespace cudaemu::analysis {

class Journal;

struct Use {
  /// Whether the operation touched so few bytes here, and so close together, that they could be one flag.
  bool isOneScalar() const {
    return !isPart && patch.end - patch.begin == 1 && std::popcount(patch.bitsAt(patch.begin)) <= 8;
  }

  OrderedOperationPtr step;
  const emulator::Allocation* allocation;
  Patch patch;
  uint64_t heapBlock = 0;  ///< Its serial number, as the device heap hands addresses on without ordering their users.
  int device = 0;
  std::shared_ptr<Journal> journal{};  ///< Null unless the operation is an open launch.
  bool isPart = false;                 ///< The operation touched more of the page.
};

/// The uses that later ones may race with. A search costs what it finds, however many there are.
///
/// Most pages have a few uses, which are kept as they came. A page is *crowded* once it has had many, as when each
/// launch takes a column of a matrix. There a use loses the bytes that a later call from the same place, in the same
/// chain, has touched in the same way: whatever races with the first races with the second, and makes the same finding.
/// And a use of few or scattered words is kept as *crumbs*, one for each word, which a search sees as separate uses.
///
/// A search calls `drops(use)` for each, and removes those for which that is true.
class Uses {
 public:
  void add(Use use);

  /// Those of one kind that reach into the words `[begin, end)`, which count from address 0.
  template <class Drops>
  void search(Touch touch, uint64_t begin, uint64_t end, Drops drops) {
    Shelves& shelves = shelvesOf(touch);
    for (auto at = shelves.lower_bound(begin / Patch::kWords);
         at != shelves.end() && at->first * Patch::kWords < end;) {
      auto& [page, shelf] = *at;
      std::erase_if(shelf.uses, [&](const Use& use) {
        return use.patch.beginWord() < end && use.patch.endWord() > begin && drops(use);
      });
      const uint64_t last = shelf.crumbs ? std::min(end, (page + 1) * Patch::kWords) : 0;
      for (uint64_t word = std::max(begin, page * Patch::kWords); word < last; ++word)
        shelf.searchCrumbs(word, ~uint64_t{0}, drops);
      at = shelf.uses.empty() && !shelf.crumbs ? shelves.erase(at) : std::next(at);
    }
  }

  /// Those of one kind that have a byte in common with `patch`.
  template <class Drops>
  void searchMeeting(Touch touch, const Patch& patch, Drops drops) {
    Shelf* shelf = find(touch, patch.page);
    if (shelf == nullptr) return;
    std::erase_if(shelf->uses, [&](const Use& use) { return use.patch.meets(patch) && drops(use); });
    for (uint32_t word = patch.begin; shelf->crumbs && word < patch.end; ++word) {
      if (const uint64_t bits = patch.bitsAt(word)) shelf->searchCrumbs(patch.page * Patch::kWords + word, bits, drops);
    }
  }

  /// Those that recent operations of the chain would have left, if they did the same.
  template <class Drops>
  void searchRepeats(const Use& use, Drops drops) {
    Shelf* shelf = find(use.patch.touch, use.patch.page);
    if (shelf == nullptr) return;
    eraseRecentIf(shelf->uses, [&](const Use& earlier) {
      return earlier.patch.begin == use.patch.begin && earlier.step->link.chain == use.step->link.chain &&
             drops(earlier);
    });
  }

  /// Drops what `clock` includes. After a pass that left many, it does nothing until as many more have come.
  void thinOut(const Clock& clock);

 private:
  static constexpr size_t kCrowd = 16;

  /// What the crumbs of one operation and site have in common. Its patch shows the one that is being visited.
  struct Source : Use, boost::intrusive_ref_counter<Source, boost::thread_unsafe_counter> {
    explicit Source(Use use) : Use(std::move(use)) {}
  };
  struct Crumb {
    uint64_t bits;
    boost::intrusive_ptr<Source> source;
  };

  /// The uses of one page in one way.
  struct Shelf {
    template <class Drops>
    void searchCrumbs(uint64_t word, uint64_t bits, Drops& drops) {
      std::erase_if((*crumbs)[word % Patch::kWords], [&](const Crumb& crumb) {
        if ((crumb.bits & bits) == 0) return false;
        Patch& shown = crumb.source->patch;
        shown.page = word / Patch::kWords;
        shown.begin = word % Patch::kWords;
        shown.end = shown.begin + 1;
        shown.bits[0] = crumb.bits;
        return drops(static_cast<const Use&>(*crumb.source));
      });
    }

    std::vector<Use> uses;
    std::unique_ptr<std::array<std::vector<Crumb>, Patch::kWords>> crumbs;  ///< By word. Null until there is one.
    size_t sweepAt = kCrowd;
  };
  using Shelves = std::map<uint64_t, Shelf>;  ///< By page.

  /// Thousands of streams may read the same bytes, and each should not look at all the others.
  template <class T, class Condition>
  static void eraseRecentIf(std::vector<T>& all, Condition condition) {
    constexpr ptrdiff_t kRecent = 64;
    all.erase(std::remove_if(all.end() - std::min(kRecent, std::ssize(all)), all.end(), condition), all.end());
  }

  Shelves& shelvesOf(Touch touch) { return shelves_[static_cast<size_t>(touch)]; }
  Shelf* find(Touch touch, uint64_t page) {
    const auto found = shelvesOf(touch).find(page);
    return found == shelvesOf(touch).end() ? nullptr : &found->second;
  }
  void sweep(Shelf& shelf);
  void crumble(Shelf& shelf, const Use& use);
  const boost::intrusive_ptr<Source>& sourceOf(const Use& use, uint32_t site);

  std::array<Shelves, kTouches.size()> shelves_;
  std::vector<boost::intrusive_ptr<Source>> sources_;  ///< The latest few.
  size_t survivors_ = 0;
  size_t arrivals_ = 0;
};

}  // namespace cudaemu::analysis
