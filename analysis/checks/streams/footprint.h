#pragma once

#include <atomic>
#include <boost/container/small_vector.hpp>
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
  template <class T>
  using ByWord = boost::container::small_vector<T, kLineBytes / 64>;

  static uint32_t wordOf(uint64_t address) { return static_cast<uint32_t>(address / 64 % kWords); }
  /// `begin`, counted from address 0.
  uint64_t beginWord() const { return page * kWords + begin; }
  uint64_t endWord() const { return page * kWords + end; }
  uint64_t bitsAt(uint32_t word) const {
    if (word < begin || word >= end) return 0;
    return bits.empty() ? ~uint64_t{0} : bits[word - begin];
  }
  uint32_t siteAt(uint32_t word) const { return sites.empty() ? onlySite : sites[word - begin]; }
  /// Whether it has any of these bytes, which lie in one word. Workers may be marking it.
  bool touches(uint64_t address, unsigned size) const;
  // These take a patch of the same page.
  bool meets(const Patch& other) const;
  bool covers(const Patch& other) const;
  void remove(const Patch& other);
  /// As if its bytes had been marked first.
  void addEarlier(const Patch& earlier);

  /// Drops the empty words at both ends.
  void trim();
  /// Gives it bits and sites of its own for at least these words.
  void widen(uint32_t first, uint32_t last);

  uint64_t page = 0;  ///< The generic address over `kBytes`.
  Touch touch = Touch::Read;
  uint32_t begin = 0;  ///< In words of 64 bytes.
  uint32_t end = kWords;
  ByWord<uint64_t> bits{};   ///< Empty if all are set.
  ByWord<uint32_t> sites{};  ///< For each word, the last site to add to it.
  uint32_t onlySite = 0;     ///< In place of those, if they are empty.
};

/// All that an operation has touched of one allocation.
struct Touched {
  /// Pages must come in their order.
  void add(Patch patch);

  const emulator::Allocation* allocation;
  uint64_t serial;               ///< The allocation's.
  std::vector<Patch> patches{};  ///< By page, and then by touch.
};

/// The bytes of one allocation that one operation touches. Workers may mark it concurrently.
///
/// A page first gets small patches around what is touched, so that scattered accesses take little room. It gets a whole
/// one when those do not suffice. They are merged at the end.
class Footprint {
 public:
  explicit Footprint(const emulator::Allocation& memory);
  Footprint(Footprint&& other) noexcept;
  Footprint& operator=(Footprint&&) = delete;
  ~Footprint();

  void mark(Touch touch, uint64_t line, LineBytes bytes, uint32_t site) {
    const uint64_t word = 2 * line;
    Patch& patch = patchAt(word, touch);
    markWord(patch, word % Patch::kWords - patch.begin, static_cast<uint64_t>(bytes), site);
    markWord(patch, word % Patch::kWords - patch.begin + 1, static_cast<uint64_t>(bytes >> 64), site);
  }
  /// Quicker than `mark` for the commonest loads.
  void markDenseRead(uint64_t address, uint64_t size, uint32_t site) {
    for (const uint64_t end = address + size; address < end; address = address / 64 * 64 + 64) {
      Patch& patch = patchAt(address / 64, Touch::Read);
      const uint64_t bits = end - address >= 64 ? ~uint64_t{0} : (uint64_t{1} << (end - address)) - 1;
      markWord(patch, address / 64 % Patch::kWords - patch.begin, bits << address % 64, site);
    }
  }
  /// The bytes lie in one word.
  bool hasWritten(uint64_t address, unsigned size) const;
  /// Not for concurrent use.
  void markRange(Touch touch, uint64_t address, uint64_t size);
  /// It ends the marking.
  Touched take();
  /// Starts afresh, for another allocation that has the same record and place.
  void renew();
  uint64_t serial() const { return serial_.load(std::memory_order_acquire); }

  const emulator::Allocation* const allocation;

 private:
  struct Entry {
    bool holds(uint64_t word) const { return word % Patch::kWords - patch.begin < patch.end - patch.begin; }

    Patch patch;
    Entry* olderOfPage = nullptr;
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
  /// The word counts from address 0.
  Patch& patchAt(uint64_t word, Touch touch) {
    Entry* entry = entries_.find(slotOf(word / Patch::kWords, touch));
    return entry != nullptr && entry->holds(word) ? entry->patch : findOrAddPatch(word, touch);
  }
  Patch& findOrAddPatch(uint64_t word, Touch touch);
  void clear();
  bool isSweptInto(uint64_t page, Touch touch) const;
  /// Null if the page's newest entry is no longer `newest`.
  Entry* add(Patch patch, Entry* newest);

  std::atomic<uint64_t> serial_;  ///< The allocation's.
  uint64_t base_;
  uint64_t end_;
  PointerTable<Entry> entries_;           ///< The newest of each page and touch.
  std::atomic<Entry*> newest_ = nullptr;  ///< The list owns the entries.
};

/// For a number from `Patch::siteAt`. Valid while the kernel's image is.
emulator::Site siteAt(const emulator::Kernel& kernel, size_t position);

}  // namespace cudaemu::analysis
