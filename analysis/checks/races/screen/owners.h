#pragma once

#include "analysis/checks/races/screen/marks.h"

namespace cudaemu::analysis {

/// Which of a block's threads touches each byte of an access.
class Owner {
 public:
  static Owner one(unsigned thread) { return {thread, 0, 0}; }
  /// Several threads touch each byte.
  static Owner crowd() { return one(UINT16_MAX); }
  /// The elements of consecutive threads lie `stride` apart, and do not overlap.
  static Owner row(uint64_t address, unsigned thread, uint32_t stride, uint32_t size) {
    return {address - uint64_t{thread} * stride, stride, size};
  }

  /// Of some bytes of the word at `word`, which both touch: those for which they name the same thread.
  uint64_t agreesWith(Owner other, uint64_t word, uint64_t bytes) const;
  /// Comes to stand for the other too, if the two touch fields of the same records.
  bool absorb(Owner other) {
    const uint64_t first = std::min(origin_, other.origin_);
    const uint64_t span = std::max(origin_ + size_, other.origin_ + other.size_) - first;
    if (stride_ != other.stride_ || span > stride_) return false;
    *this = {first, stride_, static_cast<uint32_t>(span)};
    return true;
  }
  bool operator==(const Owner&) const = default;

 private:
  Owner(uint64_t origin, uint32_t stride, uint32_t size) : origin_(origin), stride_(stride), size_(size) {}

  uint64_t bytesOf(uint64_t thread, uint64_t word) const;

  uint64_t origin_;  ///< Of thread 0's element. With no stride, the one thread.
  uint32_t stride_;
  uint32_t size_;
};

/// Who has touched what in the running block, so that a thread may come back to its own bytes, and after a barrier to
/// any of its block's. While it is in use, no other block may mark the same pages.
class Owners {
 public:
  /// Call it before the bytes are marked. Gives false if another thread may race with this one.
  [[gnu::always_inline]] bool claim(MarkedPage& page, uint64_t address, Marks marks, Owner owner) {
    Word& word = wordAt(page, address);
    if (std::exchange(word.interval, interval_) != interval_) word.first = kNone;
    if (word.first == kNone) {
      addClaim(word, marks, owner);
    } else if (Claim& first = claims_[word.first]; first.next == kNone && first.owner.absorb(owner)) {
      first.marks |= marks;
    } else if (!joinClaims(word, address, marks, owner)) {
      return false;
    }
    return bytesIn(word.others & rivalsOf(marks)) == 0;
  }
  void closeInterval() {
    ++interval_;
    claims_.clear();
  }
  void closeBlock() {
    words_.clear();
    claims_.clear();
  }
  size_t bytesInUse() const { return words_.size() * sizeof(Word) + claims_.size() * sizeof(Claim); }

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  /// What some threads have done to a word since the last barrier.
  struct Claim {
    Marks marks;
    Owner owner = Owner::crowd();
    uint32_t next;
  };
  struct Word {
    Marks others;  ///< Those of earlier blocks.
    const uint32_t* place;
    uint32_t interval;
    uint32_t first = kNone;
  };

  /// A vector whose new element is filled in place, with no call.
  template <class T>
  class Pile {
   public:
    [[gnu::always_inline]] T& add() {
      if (size_ == room_.size()) [[unlikely]]
        room_.resize(2 * size_ + 64);
      return room_[size_++];
    }
    T& operator[](size_t index) { return room_[index]; }
    size_t size() const { return size_; }
    void clear() { size_ = 0; }

   private:
    std::vector<T> room_;
    size_t size_ = 0;
  };

  [[gnu::always_inline]] Word& wordAt(MarkedPage& page, uint64_t address) {
    uint32_t& guess = (*page.owned)[Patch::wordOf(address)];
    if (guess < words_.size() && words_[guess].place == &guess) return words_[guess];
    guess = static_cast<uint32_t>(words_.size());
    return words_.add() = {page.at(Patch::wordOf(address)), &guess, interval_};
  }
  [[gnu::always_inline]] void addClaim(Word& word, Marks marks, Owner owner) {
    claims_.add() = {marks, owner, word.first};
    word.first = static_cast<uint32_t>(claims_.size() - 1);
  }
  bool joinClaims(Word& word, uint64_t address, Marks marks, Owner owner);

  Pile<Word> words_;
  Pile<Claim> claims_;
  uint32_t interval_ = 0;
};

}  // namespace cudaemu::analysis
