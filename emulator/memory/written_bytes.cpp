#include "emulator/memory/written_bytes.h"

#include <algorithm>
#include <atomic>

#include "emulator/common/lanes.h"
#include "emulator/host/pages.h"

namespace cudaemu::emulator {
namespace {

uint64_t lowBits(uint64_t count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

/// Without `popcnt`, `std::popcount` is a slow call.
int64_t countBits(uint64_t bits) {
  bits -= bits >> 1 & 0x5555555555555555;
  bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
  return static_cast<int64_t>(((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
}

}  // namespace

void WrittenBytes::grow(uint64_t bytes) {
  if (bytes / 64 + 2 <= wordCount_) return;
  const uint64_t count = std::max(bytes / 64 + 2, 2 * wordCount_);
  std::unique_ptr<uint64_t, Free> words(static_cast<uint64_t*>(std::calloc(count, sizeof(uint64_t))), Free{true});
  if (!words) throw std::bad_alloc();
  std::copy_n(words_.get(), wordCount_, words.get());
  words_ = std::move(words);
  wordCount_ = count;
}

void WrittenBytes::discard() { discardPages(words_.get(), wordCount_ * sizeof(uint64_t)); }

void WrittenBytes::clear() {
  std::fill_n(words_.get(), wordCount_, 0);
  inversion_ = 0;
}

void WrittenBytes::complete() {
  zeroSparsely(words_.get(), wordCount_ * sizeof(uint64_t));
  std::atomic_ref(inversion_).store(~uint64_t{0}, std::memory_order_relaxed);
}

uint64_t WrittenBytes::read(uint64_t offset, unsigned count) const {
  const unsigned first = 64 - offset % 64;
  const uint64_t bits = wordFrom(offset) | (count > first ? wordFrom(offset + first) << first : 0);
  return bits & lowBits(count);
}

int64_t WrittenBytes::writeWord(uint64_t index, uint64_t which, uint64_t bits) {
  const std::atomic_ref word(words_.get()[index]);
  const uint64_t flip = inversion();
  for (uint64_t stored = word.load(std::memory_order_relaxed);;) {
    const uint64_t before = stored ^ flip;
    const uint64_t after = (before & ~which) | (bits & which);
    if (after == before) return 0;
    if (!isConcurrent_) word.store(after ^ flip, std::memory_order_relaxed);
    if (isConcurrent_ && !word.compare_exchange_weak(stored, after ^ flip, std::memory_order_relaxed)) continue;
    return before == 0 && after == ~uint64_t{0} ? 64 : countBits(after) - countBits(before);
  }
}

int64_t WrittenBytes::write(uint64_t offset, unsigned count, uint64_t bits) {
  const unsigned shift = offset % 64;
  const int64_t gained = writeWord(offset / 64, lowBits(count) << shift, bits << shift);
  if (shift + count <= 64) return gained;
  return gained + writeWord(offset / 64 + 1, lowBits(count) >> (64 - shift), bits >> (64 - shift));
}

int64_t WrittenBytes::fill(uint64_t offset, uint64_t size, bool isWritten) {
  int64_t gained = 0;
  for (const uint64_t end = offset + size; offset < end; offset = offset / 64 * 64 + 64)
    gained += writeWord(offset / 64, lowBits(end - offset) << offset % 64, isWritten ? ~uint64_t{0} : 0);
  return gained;
}

uint64_t WrittenBytes::find(uint64_t offset, uint64_t end, bool isWritten) const {
  for (; offset < end; offset = offset / 64 * 64 + 64) {
    const uint64_t bits = wordFrom(offset / 64 * 64);
    if (const uint64_t found = (isWritten ? bits : ~bits) >> offset % 64; found != 0)
      return std::min(end, offset + static_cast<unsigned>(std::countr_zero(found)));
  }
  return end;
}

}  // namespace cudaemu::emulator
