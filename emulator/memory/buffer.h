#pragma once

#include <array>
#include <cstddef>
#include <vector>

namespace cudaemu::emulator {

/// A vector load may start at the last valid byte of any memory that the emulator owns, and stay within this.
inline constexpr size_t kLoadSlack = 64;
/// Device memory and shared variables have this many readable bytes before and after, so that compiled code can load
/// for all lanes of a row if any is active.
inline constexpr size_t kRowSlack = 1024;

/// Zeroed bytes, aligned for any vector and followed by `kLoadSlack` more.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size) { grow(size); }

  /// Keeps the contents, which may move.
  void grow(size_t size) {
    const size_t lines = (size + kLoadSlack + sizeof(Line) - 1) / sizeof(Line);
    if (lines > lines_.size()) lines_.resize(lines);
  }
  std::byte* data() { return reinterpret_cast<std::byte*>(lines_.data()); }
  const std::byte* data() const { return reinterpret_cast<const std::byte*>(lines_.data()); }

 private:
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };
  std::vector<Line> lines_;
};

}  // namespace cudaemu::emulator
