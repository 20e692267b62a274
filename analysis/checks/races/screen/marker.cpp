#include "analysis/checks/races/screen/marker.h"

#include <numeric>

namespace cudaemu::analysis {
namespace {

using emulator::Note;

/// Whether each lane of `later` touches the bytes that it does in `earlier`.
bool repeatsBytesOf(const Note& later, const Note& earlier) {
  return later.address == earlier.address && (later.lanes & ~earlier.lanes) == 0 && later.stride == earlier.stride &&
         later.size == earlier.size && later.warp == earlier.warp && later.sort == earlier.sort &&
         (later.stride != Note::kListed ||
          std::equal(later.offsets(), later.offsets() + emulator::kWarpSize, earlier.offsets()));
}

bool hasAlignedElements(const Note& listed) {
  const uint32_t offsets = std::reduce(listed.offsets(), listed.offsets() + emulator::kWarpSize, 0U, std::bit_or());
  return listed.size <= 32 && (listed.size & (listed.size - 1)) == 0 &&
         ((listed.address | offsets) & (listed.size - 1)) == 0;
}

/// By the logarithm of a stride and by eight lanes: the lanes' bits, that far apart.
constexpr auto kSpreadLanes = [] {
  std::array<std::array<uint64_t, 256>, 6> table{};
  for (unsigned shift = 0; shift < table.size(); ++shift) {
    for (unsigned lanes = 0; lanes < 256; ++lanes) {
      for (unsigned lane = 0; lane < 8 && lane << shift < 64; ++lane)
        table[shift][lanes] |= uint64_t{lanes >> lane & 1} << (lane << shift);
    }
  }
  return table;
}();

/// Calls `visit(bytes)` for each word from that of lane 0 on, however the lanes are scattered. Their elements lie
/// `1 << shift` apart. The last word has what an unaligned row spills over.
template <class Visit>
[[gnu::always_inline]] inline void forEachWordOfRow(const Note& note, unsigned shift, uint32_t size, Visit visit) {
  const unsigned lanesPerWord = std::min(64U >> shift, emulator::kWarpSize);
  const unsigned phase = note.address % 64;
  const Mask lanes = note.lanes;
  uint64_t spilt = 0;
#pragma GCC unroll 4
  for (unsigned first = 0; first < emulator::kWarpSize; first += lanesPerWord) {
    uint64_t starts = 0;
#pragma GCC unroll 4
    for (unsigned lane = 0; lane < lanesPerWord; lane += 8)
      starts |= kSpreadLanes[shift][lanes >> (first + lane) & 255] << (lane << shift);
    const uint64_t elements = (starts << size) - starts;
    visit(elements << phase | std::exchange(spilt, elements >> 1 >> (63 - phase)));
  }
  visit(spilt);
}

}  // namespace

Marker::Marker(PagePool& pool) : pool_(pool) { recent_.fill(&nowhere_); }

void Marker::start(const Settings& settings) {
  settings_ = &settings;
  work_ = blocks_ = 0;
  hasClash_ = hasMetUnfit_ = false;
  owners_.closeBlock();
}

bool Marker::isOverwhelmed() const {
  constexpr size_t kMostForOwners = 1 << 30;
  // The first blocks of a permutation make all the pages, which the later ones fill.
  const uint64_t expectedWork =
      work_ / (blocks_ + 1) * std::clamp<uint64_t>(settings_->blocks, blocks_ + 1, UINT32_MAX);
  return hasMetUnfit_ || pages_.size() * sizeof(MarkedPage) > settings_->freeBytes + expectedWork ||
         owners_.bytesInUse() > kMostForOwners;
}

bool Marker::holdsMuch() const {
  constexpr size_t kMostHeld = 64 << 20;
  const size_t bytes = pages_.size() * sizeof(MarkedPage);
  return bytes > kMostHeld && work_ > 8 * bytes;  // It may have to make them all again.
}

PagePool::Pages Marker::takePages() {
  if (pages_.empty()) return {};
  work_ = blocks_ = 0;
  pool_.giveBack(spare_);
  for (const MarkedPage* page : pages_)
    recent_[slotOf(MarkedPage::numberIn(page->key), page->sort().byte())] = &nowhere_;
  if (!byKey_.empty()) byKey_ = decltype(byKey_)();
  return std::exchange(pages_, {});
}

std::vector<Sieve> Marker::takeSieves() {
  std::erase_if(sieves_, [](const Sieve& sieve) { return !sieve.isOpen(); });
  return std::exchange(sieves_, {});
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
  const emulator::Allocation* memory = settings_->memory->nearOwned(address);
  page.start(key, memory, memory == nullptr || !memory->isPrivate() || !*settings_->isSolitary);
  page.rank = static_cast<uint32_t>(pages_.size());
  hasMetUnfit_ |=
      page.allocation == nullptr || !page.allocation->firstMappings.empty() || page.sort().kind == Sort::Kind::Unfit;
  page.exclusive = isExclusive(page.sort()) ? UINT64_MAX : 0;
  page.hasOwners = settings_->keepsOwners && page.sort().kind == Sort::Kind::Weak &&
                   (!settings_->writable || std::ranges::count(*settings_->writable, page.allocation) != 0);
  if (page.hasOwners && !page.owned) page.owned = std::make_unique<std::array<uint32_t, Patch::kWords>>();
  return page;
}

[[gnu::always_inline]] inline Marker::Stroke Marker::strokeOf(const Note& note) const {
  const uint64_t reads = note.reads() ? UINT64_MAX : 0;
  const uint64_t writes = note.writes() ? UINT64_MAX : 0;
  const uint32_t* alike = settings_->firstAlike;
  return {Marks{reads, writes}, SitePair{alike[(reads & writes) != 0 ? note.step : note.site]} << 32 | alike[note.site],
          writes << 32 | reads >> 32};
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

  /// Gives whether it met a rival.
  [[gnu::noinline]] static bool draw(Marker& marker, const Note& note) {
    Pen pen(marker);
    pen.mark(note);
    return pen.hasClash();
  }

  bool hasClash() const { return bytesIn(clashes_) != 0; }

 private:
  [[gnu::always_inline]] void mark(const Note& note) {
    const bool writes = note.writes();
    const Stroke stroke = marker_.strokeOf(note);
    ways_ = stroke.ways;
    rivalWays_ = rivalsOf(ways_);
    sites_ = stroke.sites;
    halves_ = stroke.halves;
    sort_ = note.sort;
    const uint32_t size = note.size;
    const auto stride = static_cast<uint32_t>(note.stride);
    const bool readsOverlap = !KeepsOwners && !writes && stride < size;
    const Mask runStarts = note.lanes & ~(note.lanes << 1);
    if ((runStarts & (runStarts - 1)) != 0 && size <= stride && stride <= 32 && (stride & (stride - 1)) == 0)
      return markMasked(note);
    if (stride == size || readsOverlap) return markRuns<true>(note);
    if (stride > size && stride < 64) return markRuns<false>(note);
    if (stride != 0 || writes) return markLanes(note);
    const bool isAlone = (note.lanes & (note.lanes - 1)) == 0;
    markRange<true>(note.address, note.address + size, 1, 1,
                    isAlone ? Owner::one(threadOf(note, emulator::firstLane(note.lanes))) : Owner::crowd());
  }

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

  [[gnu::always_inline]] void markMasked(const Note& note) {
    const auto stride = static_cast<uint32_t>(note.stride);
    const Owner owner = Owner::row(note.address, threadOf(note, 0), stride, note.size);
    uint64_t word = note.address / 64 * 64;
    forEachWordOfRow(note, static_cast<unsigned>(std::countr_zero(stride)), note.size,
                     [&](uint64_t bytes) __attribute__((always_inline)) {
                       if (bytes != 0)
                         markBytes(marker_.pageOf(word + static_cast<unsigned>(std::countr_zero(bytes)), sort_), word,
                                   bytes, owner);
                       word += 64;
                     });
  }

  [[gnu::always_inline]] void markLanes(const Note& note) {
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

/// Joins a note to an earlier one in which its lanes have the same bytes, as for the load and the store of
/// `if (x < a[i]) a[i] = x`. Between barriers the order of accesses does not bear on whether they race.
[[gnu::always_inline]] inline void Marker::fold(Note* notes, Note& note, unsigned hashBits) {
  const bool isListed = note.stride == Note::kListed;
  const uint64_t key = isListed ? note.addressOf(emulator::firstLane(note.lanes)) : note.address;
  uint32_t& latest = noteByHash_[(key + note.warp) * 0x9e3779b97f4a7c15 >> (64 - hashBits)];
  Note* earlier = latest >= notesTaken_ ? notes + (latest - notesTaken_) : nullptr;
  if (earlier == nullptr || !repeatsBytesOf(note, *earlier) || Sort::of(note.sort).kind != Sort::Kind::Weak) {
    latest = notesTaken_ + static_cast<uint32_t>(&note - notes);
    if (!isListed) prefetch(note.addressOf(emulator::firstLane(note.lanes)), note.sort);
    return;
  }
  if ((earlier->reads() || !note.reads()) && (earlier->writes() || !note.writes())) return void(note.lanes = 0);
  const auto writerIn = [](const Note& write) { return write.reads() ? write.step : write.site; };
  const uint32_t writer = writerIn(note.writes() ? note : *earlier);
  const uint32_t reader = note.reads() ? note.site : earlier->site;
  // The lanes in common both read and write. Any others stay in the earlier note.
  const bool areAll = note.lanes == earlier->lanes;
  (areAll ? note : *earlier).lanes &= ~note.lanes;
  Note& update = areAll ? *earlier : note;
  update.site = reader;
  update.step = writer;
  update.kind = emulator::AccessKind::Load;
  update.repeats = Note::kUpdates;
}

/// Nearly all the notes of a simple kernel are of rows, mostly of whole words, and nearly all those of a scatter are of
/// single elements. These three take such notes if no other sites have marked their pages. `Pen` is their plain twin.
[[gnu::always_inline]] inline bool Marker::markWholeWords(const Note& note, Stroke stroke) {
  const uint64_t bytes = uint64_t{note.size} * emulator::kWarpSize;
  if (note.lanes != emulator::kAllLanes || (note.address | bytes) % 64 != 0 ||
      note.address % Patch::kBytes + bytes > Patch::kBytes)
    return false;
  MarkedPage& page = pageOf(note.address, note.sort);
  if (!page.hasOnly(stroke.sites, stroke.halves) || page.hasOwners) return false;
  Marks before{};
  for (Marks& word : page.words(Patch::wordOf(note.address), bytes / 64))
    before |= std::exchange(word, word | stroke.ways);
  hasClash_ |= (bytesIn(before & rivalsOf(stroke.ways)) & page.exclusive) != 0;
  return true;
}

template <uint32_t Size>
[[gnu::noinline]] bool Marker::markRow(const Note& note, Stroke stroke) {
  constexpr uint32_t kWords = Size * emulator::kWarpSize / 64 + 1;
  if (Patch::wordOf(note.address) + kWords > Patch::kWords) return false;
  MarkedPage& page = pageOf(note.addressOf(emulator::firstLane(note.lanes)), note.sort);
  if (!page.hasOnly(stroke.sites, stroke.halves) || page.hasOwners) return false;
  Marks* word = page.words(Patch::wordOf(note.address), kWords).data();
  Marks before{};
  forEachWordOfRow(note, std::countr_zero(Size), Size, [&](uint64_t bytes) __attribute__((always_inline)) {
    before |= *word & bytes;
    *word++ |= stroke.ways & bytes;
  });
  hasClash_ |= (bytesIn(before & rivalsOf(stroke.ways)) & page.exclusive) != 0;
  return true;
}

/// Gives the lanes that it has left.
template <bool Reads, bool Writes>
[[gnu::noinline]] Mask Marker::markElements(const Note& note, Stroke stroke) {
  const uint32_t* offsets = note.offsets();
  const uint64_t base = note.address;
  const uint8_t sort = note.sort;
  const uint64_t element = (uint64_t{1} << note.size) - 1;
  uint64_t clashes = 0;
  Mask rest = note.lanes;
  for (; rest != 0; rest &= rest - 1) {
    const uint64_t address = base + offsets[emulator::firstLane(rest)];
    MarkedPage& page = *recent_[slotOf(address / Patch::kBytes, sort)];
    if (page.key != MarkedPage::keyOf(address, sort) || !page.hasOnly(stroke.sites, stroke.halves)) break;
    Marks& word = page.words(Patch::wordOf(address), 1)[0];
    const uint64_t bytes = element << address % 64;
    clashes |= ((Writes ? word[kReads] : 0) | word[kWrites]) & bytes;
    if constexpr (Reads) word[kReads] |= bytes;
    if constexpr (Writes) word[kWrites] |= bytes;
  }
  hasClash_ |= clashes != 0 && isExclusive(Sort::of(sort));
  return rest;
}

/// Gives false if no open sieve has taken the note.
bool Marker::sift(const Note& note, SitePair sites) {
  constexpr size_t kMostSieves = 8;
  const auto suited = std::ranges::find_if(sieves_, [&](const Sieve& sieve) { return sieve.suits(note, sites); });
  if (suited != sieves_.end()) {
    if (suited->offer(1 + settings_->blocks / (8 * blocks_ + 8)))
      hasClash_ |= suited->add(note) && settings_->findsRaces;
    return suited->isOpen();
  }
  if (sieves_.size() == kMostSieves) return false;
  // A block of the heap may be freed, and its place be another's.
  const emulator::Allocation* memory = settings_->memory->nearOwned(note.addressOf(emulator::firstLane(note.lanes)));
  if (memory != nullptr && memory->kind != emulator::MemoryKind::Heap) sieves_.emplace_back(*memory, note, sites);
  return false;
}

/// Takes what it marks out of the note's lanes.
[[gnu::always_inline]] inline void Marker::markQuickly(Note& note) {
  const Stroke stroke = strokeOf(note);
  if (static_cast<uint32_t>(note.stride) == note.size) {
    if (markWholeWords(note, stroke) || (note.size == 4 && markRow<4>(note, stroke)) ||
        (note.size == 8 && markRow<8>(note, stroke)))
      note.lanes = 0;
  } else if (note.stride == Note::kListed && !settings_->keepsOwners && hasAlignedElements(note)) {
    note.lanes = sift(note, stroke.sites & stroke.halves) ? 0
                 : !note.writes()                         ? markElements<true, false>(note, stroke)
                 : note.reads()                           ? markElements<true, true>(note, stroke)
                                                          : markElements<false, true>(note, stroke);
  }
}

[[gnu::always_inline]] inline void Marker::mark(Note& note) {
  markQuickly(note);
  if (note.lanes != 0)
    hasClash_ |= settings_->keepsOwners ? Pen<true>::draw(*this, note) : Pen<false>::draw(*this, note);
}

void Marker::expect(const Note& listed) const {
  if (std::ranges::any_of(sieves_, &Sieve::isOpen)) return;
  for (const uint32_t offset : std::span(listed.offsets(), emulator::kWarpSize))
    prefetch(listed.address + offset, listed.sort);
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
  // A few notes need only a few lines of the table.
  const auto hashBits = static_cast<unsigned>(std::bit_width(std::min(8 * notes.size(), noteByHash_.size() - 1)));
  forEach([&](Note& note) __attribute__((always_inline)) { fold(notes.data(), note, hashBits); });
  notesTaken_ += static_cast<uint32_t>(notes.size());
  forEach([&](Note& note) __attribute__((always_inline)) { mark(note); });
  work_ += notes.size() * 128;
}

void Marker::take(const Sieve& sieve) {
  sieve.forEachNote([&](Note note) { mark(note); });
}

/// Neighbouring threads mostly share a word. Their notes become one, unless they meet or their owners matter.
std::span<emulator::WordNote> Marker::join(std::span<emulator::WordNote> notes) const {
  using emulator::WordNote;
  if (settings_->keepsOwners) return notes;
  WordNote* last = notes.data();
  for (const WordNote& note : notes.subspan(1)) {
    const uint64_t earlier = last->bytes[kReads] | last->bytes[kWrites];
    if ((note.key ^ last->key) >> WordNote::kSortShift == 0 && note.sites == last->sites &&
        (earlier & (note.bytes[kReads] | note.bytes[kWrites])) == 0) {
      last->bytes[kReads] |= note.bytes[kReads];
      last->bytes[kWrites] |= note.bytes[kWrites];
    } else {
      *++last = note;
    }
  }
  return {notes.data(), last + 1};
}

void Marker::take(std::span<emulator::WordNote> notes) {
  work_ += notes.size() * 16;
  notes = join(notes);
  for (const emulator::WordNote& note : notes) prefetch(note.address(), note.sort());
  const auto markAll = [&](auto pen) {
    for (const emulator::WordNote& note : notes) pen.mark(note);
    return pen.hasClash();
  };
  hasClash_ |= settings_->keepsOwners ? markAll(Pen<true>(*this)) : markAll(Pen<false>(*this));
}

}  // namespace cudaemu::analysis
