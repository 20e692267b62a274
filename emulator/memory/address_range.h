#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace cudaemu::emulator {

/// Hands out spans of one fixed range of the process's addresses, which it claims in chunks. Not thread-safe.
class AddressRange {
 public:
  AddressRange(uint64_t begin, uint64_t end, bool hostVisible)
      : next_(begin), claimed_(begin), end_(end), hostVisible_(hostVisible) {}
  AddressRange(const AddressRange&) = delete;
  AddressRange& operator=(const AddressRange&) = delete;
  ~AddressRange();

  /// The start of a span, or 0 if there is no room.
  uint64_t take(uint64_t size);
  void giveBack(uint64_t start, uint64_t size) { spare_[size].push_back(start); }

 private:
  bool claim(uint64_t size);

  uint64_t next_;
  uint64_t claimed_;
  uint64_t end_;
  bool hostVisible_;
  std::map<uint64_t, std::vector<uint64_t>> spare_;
  std::vector<std::pair<void*, uint64_t>> chunks_;
};

}  // namespace cudaemu::emulator
