#pragma once

#include <functional>

#include "emulator/tool/memory.h"
#include "emulator/tool/screen.h"

namespace cudaemu::analysis {

/// Gives each allocation its `savedIn`. Thread-safe, as it is called with the address space locked.
class SavedUnits {
 public:
  void add(emulator::Allocation& allocation);

 private:
  struct Free {
    void operator()(void* stamps) const { std::free(stamps); }
  };

  /// A running launch may use those of freed memory, so they last as long as the allocation's record.
  std::map<const emulator::Allocation*, std::unique_ptr<std::atomic<uint64_t>, Free>> stamps_;
};

/// One worker's copies of what a trial's writes replace. Each unit is saved once, by the first worker to come to it.
class UndoLog {
 public:
  /// Trials have even numbers that rise.
  void save(const emulator::Note& write, const emulator::Allocation& allocation, uint64_t trial);
  /// Under `Premise::NeverRead` nothing is saved, so its writes need no more preparing.
  static void waive(const emulator::Note& write, const emulator::Allocation& allocation, uint64_t trial);
  /// The host may have written beside the launch, so this puts back only the bytes of each aligned 64 that
  /// `writtenAt(allocation, offset)` gives.
  void restore(const std::function<uint64_t(const emulator::Allocation&, uint64_t)>& writtenAt) const;
  /// It keeps up to so many bytes of room.
  void clear(size_t keptBytes);

 private:
  static constexpr uint64_t kUnit = emulator::kSavedUnitBytes;
  using Bits = std::array<uint64_t, kUnit / 64>;
  struct alignas(64) Copy {
    std::array<std::byte, kUnit> bytes;
  };
  using Chunk = std::array<Copy, 256>;

  struct Saved {
    const emulator::Allocation* allocation;
    uint64_t offset;
    const Copy* copy;  ///< Null if it was all zeros, and none of it was written.
    uint32_t bits;     ///< Its place in `bits_`, unless all of it was written.
  };
  static constexpr uint32_t kAllWritten = UINT32_MAX;

  /// How many of an allocation's first units have been seen to be saved.
  struct Prefix {
    const emulator::Allocation* allocation = nullptr;
    uint64_t units = 0;
  };

  bool isWhollySaved(const emulator::Allocation& allocation, uint64_t trial);
  void saveUnit(const emulator::Allocation& allocation, uint64_t unit, uint64_t trial);
  void copy(const emulator::Allocation& allocation, uint64_t offset);

  std::vector<Saved> saved_;
  std::vector<Bits> bits_;
  std::vector<std::unique_ptr<Chunk>> chunks_;
  size_t copies_ = 0;
  std::array<Prefix, 8> prefixes_;
};

}  // namespace cudaemu::analysis
