#pragma once

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <memory>

namespace cudaemu::emulator {

/// A bit for each byte of some memory, set if the byte holds a defined value.
class WrittenBytes {
 public:
  /// With `isConcurrent`, several workers may change it at once.
  explicit WrittenBytes(bool isConcurrent = false) : isConcurrent_(isConcurrent) {}
  /// Keeps its bits in the caller's words, which others may share. It cannot grow, and is never cleared as a whole.
  explicit WrittenBytes(uint64_t* words) : words_(words, Free{false}), isConcurrent_(true) {}

  /// Added bytes are unwritten, and take no room until they are marked.
  void grow(uint64_t bytes);
  /// Gives the room back to the host, but leaves it safe to use.
  void discard();
  void clear();
  /// Makes all bytes written, which takes no room either. It cannot grow after that.
  void complete();

  /// For compiled code. They move when it grows, and mean the opposite once it is complete.
  uint64_t* words() const { return words_.get(); }
  /// The bits of up to 64 bytes.
  uint64_t read(uint64_t offset, unsigned count) const;
  /// The bits from `offset` to the next multiple of 64.
  uint64_t wordFrom(uint64_t offset) const {
    return (std::atomic_ref(words_.get()[offset / 64]).load(std::memory_order_relaxed) ^ inversion()) >> offset % 64;
  }
  /// Sets the bits of up to 64 bytes. Returns how many more bytes are written now.
  int64_t write(uint64_t offset, unsigned count, uint64_t bits);
  /// Likewise for any range.
  int64_t fill(uint64_t offset, uint64_t size, bool isWritten);
  /// The first byte from `offset` whose bit is `isWritten`, or `end`.
  uint64_t find(uint64_t offset, uint64_t end, bool isWritten) const;

 private:
  struct Free {
    void operator()(uint64_t* words) const { std::free(isOwned ? words : nullptr); }

    bool isOwned;
  };

  uint64_t inversion() const { return __atomic_load_n(&inversion_, __ATOMIC_RELAXED); }
  int64_t writeWord(uint64_t index, uint64_t which, uint64_t bits);

  std::unique_ptr<uint64_t, Free> words_{nullptr, Free{true}};
  uint64_t wordCount_ = 0;
  uint64_t inversion_ = 0;  ///< All ones once it is complete: then the words mark what is unwritten.
  bool isConcurrent_;
};

}  // namespace cudaemu::emulator
