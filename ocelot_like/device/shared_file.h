#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

namespace cudaemu::device {

/// Owns a file descriptor, most often that of memory which processes share. A failure fails the API call.
class SharedFile {
 public:
  explicit SharedFile(int descriptor = -1) : descriptor_(descriptor) {}
  SharedFile(SharedFile&& other) noexcept : descriptor_(other.release()) {}
  SharedFile& operator=(SharedFile&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~SharedFile();

  /// Zeros, which take no room until they are written.
  static SharedFile make(uint64_t size);

  explicit operator bool() const { return descriptor_ >= 0; }
  int get() const { return descriptor_; }
  int release() { return std::exchange(descriptor_, -1); }
  uint64_t size() const;
  void write(uint64_t offset, std::span<const std::byte> bytes) const;
  /// The mapping outlives the descriptor. `offset` need not be that of a page.
  std::shared_ptr<std::byte> map(uint64_t offset, uint64_t size) const;

 private:
  int descriptor_;
};

}  // namespace cudaemu::device
