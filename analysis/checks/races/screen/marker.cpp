#include "analysis/checks/races/screen/marker.h"

#include <numeric>

namespace cudaemu::analysis {
namespace {

using emulator::Note;

bool touchSameBytes(const Note& a, const Note& b) {
  return a.address == b.address && a.lanes == b.lanes && a.stride == b.stride && a.size == b.size && a.warp == b.warp &&
         a.sort == b.sort &&
         (a.stride != Note::kListed || std::equal(a.offsets(), a.offsets() + emulator::kWarpSize, b.offsets()));
}

}  // namespace

Marker::Marker(PagePool& pool) : pool_(pool) { recent_.fill(&nowhere_); }

void Marker::start(const Settings& settings) {
  settings_ = &settings;
  work_ = 0;
  hasClash_ = hasMetUnfit_ = false;
  owners_.closeBlock();
}

bool Marker::isOverwhelmed() const {
  constexpr size_t kMostForOwners = 1 << 30;
  return hasMetUnfit_ || pages_.size() * sizeof(MarkedPage) > settings_->freeBytes + work_ ||
         owners_.bytesInUse() > kMostForOwners;
}

PagePool::Pages Marker::takePages() {
  if (pages_.empty()) return {};
  pool_.giveBack(spare_);
  for (const MarkedPage* page : pages_)
    recent_[slotOf(MarkedPage::numberIn(page->key), page->sort().byte())] = &nowhere_;
  if (!byKey_.empty()) byKey_ = decltype(byKey_)();
  return std::exchange(pages_, {});
}

MarkedPage& Marker::findPage(uint64_t address, uint8_t sort) {
  const MarkedPage::Key key = MarkedPage::keyOf(address, sort);
  MarkedPage*& recent = recent_[slotOf(address / Patch::kBytes, sort)];
  // Only those that have lost their place among the recent ones need be in the map.
  if (recent != &nowhere_) {
    byKey_.try_emplace(recent->key, recent);
    if (const auto found = byKey_.find(key); found != byKey_.end()) return *(recent = found->second);
  }
  if (spare_.empty()) pool_.take(spare_);
  MarkedPage& page = *(recent = pages_.emplace_back(spare_.back()));
  spare_.pop_back();
  page.start(key, settings_->memory->nearOwned(address));
  page.rank = static_cast<uint32_t>(pages_.size());
  hasMetUnfit_ |=
      page.allocation == nullptr || !page.allocation->firstMappings.empty() || page.sort().kind == Sort::Kind::Unfit;
  page.exclusive = settings_->findsRaces && !page.sort().mayMeet(page.sort()) ? UINT64_MAX : 0;
  page.hasOwners = settings_->keepsOwners && page.sort().kind == Sort::Kind::Weak &&
                   (!settings_->writable || std::ranges::count(*settings_->writable, page.allocation) != 0);
  if (page.hasOwners && !page.owned) page.owned = std::make_unique<std::array<uint32_t, Patch::kWords>>();
  return page;
}

/// Marks the bytes of notes. It is a local variable, so that its fields can stay in registers.
template <bool KeepsOwners>
class Marker::Pen {
 public:
  explicit Pen(Marker& marker) : marker_(marker), firstAlike_(marker.settings_->firstAlike) {}

  [[gnu::always_inline]] void mark(const emulator::WordNote& note) {
    const Marks marks{note.bytes[kReads], note.bytes[kWrites]};
    sites_ = SitePair{firstAlike_[note.sites[kWrites]]} << 32 | firstAlike_[note.sites[kReads]];
    halves_ = halvesOf(marks);
    markWord(marker_.pageOf(note.address(), note.sort()), note.address(), marks, rivalsOf(marks),
             Owner::one(note.thread()));
  }

  [[gnu::always_inline]] void mark(const Note& note) {
    const bool reads = note.reads();
    const bool writes = note.writes();
    ways_ = Marks{reads ? UINT64_MAX : 0, writes ? UINT64_MAX : 0};
    rivalWays_ = Marks{writes ? UINT64_MAX : 0, UINT64_MAX};
    sites_ = SitePair{firstAlike_[reads && writes ? note.step : note.site]} << 32 | firstAlike_[note.site];
    halves_ = (reads ? SitePair{UINT32_MAX} : 0) | (writes ? SitePair{UINT32_MAX} << 32 : 0);
    sort_ = note.sort;
    const uint32_t size = note.size;
    const auto stride = static_cast<uint32_t>(note.stride);
    const bool readsOverlap = !KeepsOwners && !writes && stride < size;
    if (stride == size || readsOverlap) return markRuns<true>(note);
    if (stride > size && stride < 64) return markRuns<false>(note);
    if (stride != 0 || writes) return markLanes(note);
    const bool isAlone = (note.lanes & (note.lanes - 1)) == 0;
    markRange<true>(note.address, note.address + size, 1, 1,
                    isAlone ? Owner::one(threadOf(note, emulator::firstLane(note.lanes))) : Owner::crowd());
  }

  bool hasClash() const { return bytesIn(clashes_) != 0; }

 private:
  static unsigned threadOf(const Note& note, unsigned lane) { return note.warp * emulator::kWarpSize + lane; }

  [[gnu::always_inline]] void markWord(MarkedPage& page, uint64_t address, Marks marks, Marks rivals, Owner owner) {
    if (KeepsOwners && page.hasOwners) {
      if (!marker_.owners_.claim(page, address, marks, owner)) clashes_ = ~Marks{};
      rivals = Marks{};
    }
    clashes_ |= page.mark(Patch::wordOf(address), marks, sites_, halves_) & rivals & page.exclusive;
  }
  [[gnu::always_inline]] void markBytes(MarkedPage& page, uint64_t address, uint64_t bytes, Owner owner) {
    markWord(page, address, ways_ & bytes, rivalWays_ & bytes, owner);
  }

  /// Marks elements from `begin` to `end`.
  template <bool IsDense>
  [[gnu::always_inline]] void markRange(uint64_t begin, uint64_t end, uint32_t size, uint32_t stride, Owner owner) {
    uint64_t pattern = UINT64_MAX;
    uint64_t element = 0;
    const uint32_t phase = begin % 64;
    uint32_t slip = 0;
    uint32_t next = 0;  // Where the next word's first element begins.
    if constexpr (!IsDense) {
      pattern = element = (uint64_t{1} << size) - 1;
      for (uint32_t length = stride; length < 64; length *= 2) pattern |= pattern << length;
      slip = stride - 64 % stride;
      next = (phase + slip) % stride;
    }
    MarkedPage* page = &marker_.pageOf(begin, sort_);
    uint64_t bytes = pattern << phase;
    for (const uint64_t last = (end - 1) / 64; begin / 64 != last;) {
      markBytes(*page, begin, bytes, owner);
      begin = begin / 64 * 64 + 64;
      if (begin % Patch::kBytes == 0) page = &marker_.pageOf(begin, sort_);
      bytes = pattern << next;
      if constexpr (!IsDense) {
        bytes |= element >> (stride - next);
        next += next + slip >= stride ? slip - stride : slip;
      }
    }
    markBytes(*page, begin, bytes & UINT64_MAX >> (0 - end) % 64, owner);
  }

  /// Each run of adjacent lanes is one range.
  template <bool IsDense>
  [[gnu::always_inline]] void markRuns(const Note& note) {
    const auto stride = static_cast<uint32_t>(note.stride);
    const Owner owner = Owner::row(note.address, threadOf(note, 0), stride, note.size);
    for (uint64_t rest = note.lanes; rest != 0;) {
      const auto first = static_cast<unsigned>(std::countr_zero(rest));
      const auto end = static_cast<unsigned>(std::countr_zero(rest + (rest & (0 - rest))));
      markRange<IsDense>(note.address + uint64_t{first} * stride, note.address + uint64_t{end - 1} * stride + note.size,
                         note.size, stride, owner);
      rest &= UINT64_MAX << end;
    }
  }

  [[gnu::always_inline]] void markLanes(const Note& note) {
    const bool isElement = note.size <= 32 && (note.size & (note.size - 1)) == 0;
    const uint64_t base = note.address;
    const uint32_t* offsets = note.offsets();
    const auto isAligned = [&] {
      return ((base | std::reduce(offsets, offsets + emulator::kWarpSize, 0U, std::bit_or())) & (note.size - 1)) == 0;
    };
    if (isElement && note.stride == Note::kListed && isAligned()) {
      const uint64_t element = (uint64_t{1} << note.size) - 1;
      for (const unsigned lane : emulator::LanesOf{note.lanes}) {
        const uint64_t address = base + offsets[lane];
        markBytes(marker_.pageOf(address, sort_), address, element << address % 64, Owner::one(threadOf(note, lane)));
      }
      return;
    }
    for (const unsigned lane : emulator::LanesOf{note.lanes}) {
      const uint64_t address = note.addressOf(lane);
      markRange<true>(address, address + note.size, 1, 1, Owner::one(threadOf(note, lane)));
    }
  }

  Marker& marker_;
  const uint32_t* firstAlike_;
  Marks clashes_{};
  Marks ways_{};  ///< Each half is all ones or none.
  Marks rivalWays_{};
  SitePair sites_ = 0;
  SitePair halves_ = 0;
  uint8_t sort_ = 0;
};

/// Joins a note to an earlier one of the same bytes by the same lanes, as for the load and the store of `a[i] += x`.
/// Between barriers the order of accesses does not bear on whether they race.
[[gnu::always_inline]] inline void Marker::fold(Note* notes, Note& note) {
  const uint64_t first = note.addressOf(emulator::firstLane(note.lanes));
  uint32_t& latest = noteByHash_[(first + note.warp) * 0x9e3779b97f4a7c15 >> 54];
  Note* earlier = latest >= notesTaken_ ? notes + (latest - notesTaken_) : nullptr;
  if (earlier == nullptr || !touchSameBytes(*earlier, note) || Sort::of(note.sort).kind != Sort::Kind::Weak) {
    latest = notesTaken_ + static_cast<uint32_t>(&note - notes);
    return;
  }
  note.lanes = 0;
  const bool adds = (note.reads() && !earlier->reads()) || (note.writes() && !earlier->writes());
  if (!adds) return;
  const uint32_t writer = !note.writes() ? earlier->site : note.reads() ? note.step : note.site;
  if (note.reads()) earlier->site = note.site;
  earlier->step = writer;
  earlier->kind = emulator::AccessKind::Load;
  earlier->repeats = Note::kUpdates;
}

[[gnu::always_inline]] inline void Marker::prefetch(const Note& note) const {
  if (note.lanes == 0) return;
  if (note.stride != Note::kListed) return prefetch(note.addressOf(emulator::firstLane(note.lanes)), note.sort);
  for (const uint32_t offset : std::span(note.offsets(), emulator::kWarpSize)) prefetch(note.address + offset, note.sort);
}

void Marker::take(std::span<Note> notes) {
  const auto forEach = [&](auto visit) __attribute__((always_inline)) {
    for (Note *note = notes.data(), *end = note + notes.size(); note != end; note += note->next() - note) {
      if (note->lanes != 0) visit(*note);
    }
  };
  if (notesTaken_ == 0 || notesTaken_ > INT32_MAX) {
    noteByHash_.fill(0);
    notesTaken_ = 1;
  }
  forEach([&](Note& note) __attribute__((always_inline)) { fold(notes.data(), note); });
  notesTaken_ += static_cast<uint32_t>(notes.size());
  const auto markAll = [&](auto pen) {
    constexpr ptrdiff_t kLead = 10;  // With more, a scatter's marks would push the pages' heads out of the cache.
    const Note* ahead = notes.data();
    forEach([&](const Note& note) __attribute__((always_inline)) {
      for (; ahead - &note < kLead && ahead != std::to_address(notes.end()); ahead = ahead->next()) prefetch(*ahead);
      pen.mark(note);
    });
    return pen.hasClash();
  };
  hasClash_ |= settings_->keepsOwners ? markAll(Pen<true>(*this)) : markAll(Pen<false>(*this));
  work_ += notes.size() * 128;
}

void Marker::take(std::span<const emulator::WordNote> notes) {
  for (const emulator::WordNote& note : notes) prefetch(note.address(), note.sort());
  const auto markAll = [&](auto pen) {
    for (const emulator::WordNote& note : notes) pen.mark(note);
    return pen.hasClash();
  };
  hasClash_ |= settings_->keepsOwners ? markAll(Pen<true>(*this)) : markAll(Pen<false>(*this));
  work_ += notes.size() * 16;
}

}  // namespace cudaemu::analysis
