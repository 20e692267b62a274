#pragma once

#include <atomic>
#include <vector>

#include "analysis/shadow/lines.h"
#include "analysis/shadow/pointer_table.h"
#include "emulator/tool/code.h"

namespace cudaemu::analysis {

/// A strong one has device scope, or else system scope. To other operations, any narrower scope is as good as none.
enum class Touch : uint8_t { Read, Write, StrongRead, StrongWrite, SystemRead, SystemWrite };
inline constexpr std::array kTouches{Touch::Read,        Touch::Write,      Touch::StrongRead,
                                     Touch::StrongWrite, Touch::SystemRead, Touch::SystemWrite};
inline constexpr std::array kWritingTouches{Touch::Write, Touch::StrongWrite, Touch::SystemWrite};

constexpr Touch touchOf(bool writes, bool isStrong, ptx::Scope scope) {
  const int strength = !isStrong || scope < ptx::Scope::Gpu ? 0 : scope == ptx::Scope::Gpu ? 1 : 2;
  return static_cast<Touch>(2 * strength + (writes ? 1 : 0));
}
constexpr bool isWrite(Touch touch) { return static_cast<int>(touch) % 2 != 0; }
constexpr bool isStrong(Touch touch) { return touch >= Touch::StrongRead; }
constexpr bool isSystemWide(Touch touch) { return touch >= Touch::SystemRead; }

/// The bytes of one aligned page that an operation touched in one way.
struct Patch {
  static constexpr uint64_t kBytes = 32 << 10;
  static constexpr uint32_t kWords = kBytes / 64;

  static uint32_t wordOf(uint64_t address) { return static_cast<uint32_t>(address / 64 % kWords); }
  /// `begin`, counted from address 0.
  uint64_t beginWord() const { return page * kWords + begin; }
  uint64_t endWord() const { return page * kWords + end; }
  uint64_t bitsAt(uint32_t word) const {
    if (word < begin || word >= end) return 0;
    return bits.empty() ? ~uint64_t{0} : bits[word - begin];
  }
  uint32_t siteAt(uint32_t word) const { return sites.empty() ? 0 : sites[word - begin]; }
  /// Whether it has so few bytes, and so close together, that they could be one flag.
  bool isOneScalar() const { return end - begin == 1 && std::popcount(bitsAt(begin)) <= 8; }
  /// Whether it has any of these bytes, which lie in one word. Workers may be marking it.
  bool touches(uint64_t address, unsigned size) const;
  /// Drops the empty words at both ends.
  void trim();

  uint64_t page = 0;  ///< The generic address over `kBytes`.
  Touch touch = Touch::Read;
  uint32_t begin = 0;  ///< In words of 64 bytes.
  uint32_t end = kWords;
  std::vector<uint64_t> bits{};   ///< Empty if all are set.
  std::vector<uint32_t> sites{};  ///< For each word, the last site to add to it.
};

/// The bytes of one allocation that one operation touches. Workers may mark it concurrently.
class Footprint {
 public:
  explicit Footprint(const emulator::Allocation& memory);
  Footprint(Footprint&& other) noexcept;
  Footprint& operator=(Footprint&&) = delete;
  ~Footprint();

  void mark(Touch touch, uint64_t line, LineBytes bytes, uint32_t site) {
    const uint64_t word = 2 * line;
    Patch& patch = patchOf(word / Patch::kWords, touch);
    markWord(patch, word % Patch::kWords - patch.begin, static_cast<uint64_t>(bytes), site);
    markWord(patch, word % Patch::kWords - patch.begin + 1, static_cast<uint64_t>(bytes >> 64), site);
  }
  /// Quicker than `mark` for the commonest loads.
  void markDenseRead(uint64_t address, uint64_t size, uint32_t site) {
    for (const uint64_t end = address + size; address < end; address = address / 64 * 64 + 64) {
      Patch& patch = patchOf(address / Patch::kBytes, Touch::Read);
      const uint64_t bits = end - address >= 64 ? ~uint64_t{0} : (uint64_t{1} << (end - address)) - 1;
      markWord(patch, address / 64 % Patch::kWords - patch.begin, bits << address % 64, site);
    }
  }
  /// The bytes lie in one word.
  bool hasWritten(uint64_t address, unsigned size) const;
  /// Not for concurrent use.
  void markRange(Touch touch, uint64_t address, uint64_t size);
  /// In the order of their pages. It ends the marking.
  std::vector<Patch> takePatches();
  /// Starts afresh, for another allocation that has the same record and place.
  void renew();
  uint64_t serial() const { return serial_.load(std::memory_order_acquire); }

  const emulator::Allocation* const allocation;

 private:
  struct Entry {
    Patch patch;
    Entry* older = nullptr;
  };

  [[gnu::always_inline]] static void markWord(Patch& patch, uint64_t index, uint64_t bits, uint32_t site) {
    if (bits == 0) return;
    const std::atomic_ref word(patch.bits[index]);
    if ((bits & ~word.load(std::memory_order_relaxed)) == 0) return;
    std::atomic_ref(patch.sites[index]).store(site, std::memory_order_relaxed);
    if (bits == ~uint64_t{0}) return word.store(bits, std::memory_order_relaxed);
    word.fetch_or(bits, std::memory_order_relaxed);
  }
  uint64_t slotOf(uint64_t page, Touch touch) const {
    return (page - base_ / Patch::kBytes) * kTouches.size() + static_cast<unsigned>(touch);
  }
  Patch& patchOf(uint64_t page, Touch touch) {
    Patch* patch = patches_[slotOf(page, touch)].load(std::memory_order_acquire);
    return patch != nullptr ? *patch : addBlank(page, touch);
  }
  Patch& addBlank(uint64_t page, Touch touch);
  /// Gives the other if another worker was first.
  Patch& add(Patch patch);

  std::atomic<uint64_t> serial_;  ///< The allocation's.
  uint64_t base_;
  uint64_t end_;
  PointerTable<Patch> patches_;
  std::atomic<Entry*> newest_ = nullptr;  ///< The list owns the patches.
};

/// For a number from `Patch::siteAt`. Valid while the kernel's image is.
emulator::Site siteAt(const emulator::Kernel& kernel, size_t position);

}  // namespace cudaemu::analysis
