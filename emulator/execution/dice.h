#pragma once

#include <cstdint>
#include <span>
#include <utility>

namespace cudaemu::emulator {

constexpr uint64_t mixed(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0xd6e8feb86659fd93;
  return hash ^ hash >> 32;
}

/// Random choices that depend on a seed alone. The standard library's differ from one of its builds to the next.
class Dice {
 public:
  Dice(uint64_t seed, uint64_t key) : state_(mixed(mixed(kStep, seed), key)) {}

  uint64_t below(uint64_t limit) { return mixed(mixed(state_ += kStep, 0), 0) % limit; }
  Dice with(uint64_t key) const { return {state_, key}; }

  template <class T>
  void shuffle(std::span<T> items) {
    for (size_t n = items.size(); n > 1; --n) std::swap(items[n - 1], items[below(n)]);
  }

 private:
  static constexpr uint64_t kStep = 0x9e3779b97f4a7c15;

  uint64_t state_;
};

}  // namespace cudaemu::emulator
