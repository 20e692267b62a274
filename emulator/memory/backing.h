#pragma once

#include <array>
#include <cstddef>
#include <utility>
#include <vector>

namespace cudaemu::emulator {

/// Holds the bytes of device memory, packed together and committed as they are touched. Not thread-safe.
class Backing {
 public:
  /// Allocations beyond this are often sparsely used.
  static constexpr size_t kLargestDense = size_t{1} << 30;

  Backing() = default;
  Backing(const Backing&) = delete;
  Backing& operator=(const Backing&) = delete;
  ~Backing();

  /// Zeroed bytes with `kRowSlack` readable ones around them. Null if the host refuses.
  std::byte* acquire(size_t size);
  /// The bytes stay mapped until `trim`, because a racing kernel may be touching them.
  void release(std::byte* bytes, size_t size);
  /// Call it only while no device code runs.
  void trim();

 private:
  using Mapping = std::pair<std::byte*, size_t>;
  static constexpr unsigned kClasses = 13;

  std::array<std::vector<std::byte*>, kClasses> spare_;
  std::vector<Mapping> slabs_;
  size_t slabUsed_ = 0;
  std::vector<Mapping> retired_;
  unsigned colour_ = 0;
};

}  // namespace cudaemu::emulator
