#pragma once

#include "emulator/tool/tool.h"

// A launch may first run on *trial*: alone, and watched by a quick screen in place of its slow observers. If the screen
// has a doubt, or anything else is found, the screen undoes the launch and it runs again.
//
// The screen learns of accesses from notes, which compiled code writes without a call.

namespace cudaemu::emulator {

/// Lanes of one warp whose addresses are evenly spaced, or else listed.
struct alignas(32) Note {
  /// As a stride: the lanes' offsets fill the next `kListNotes` notes.
  static constexpr int32_t kListed = INT32_MIN;
  static constexpr size_t kListNotes = 4;
  // In global memory, these are the bits of `repeats`.
  static constexpr uint8_t kUpdates = 1;  ///< It is a load, and `step` is the site of a store to the same bytes.
  static constexpr uint8_t kBundles = 2;  ///< It stands for other sites too.

  uint64_t address;  ///< Generic. That of lane 0, whether or not it takes part.
  Mask lanes;
  int32_t stride;
  uint32_t site;
  uint32_t size;
  uint32_t step;    ///< From one repeat to the next. For an asynchronous access, its mbarrier.
  uint8_t repeats;  ///< How many more loads of shared memory it stands for.
  uint8_t sort;     ///< From the site's subscription.
  AccessKind kind : 4;
  Completion completion : 4;
  uint8_t warp;

  // Of global memory.
  bool reads() const { return kind == AccessKind::Load; }
  bool writes() const { return !reads() || (repeats & kUpdates) != 0; }

  uint64_t addressOf(unsigned lane) const {
    return address + (stride == kListed ? offsets()[lane] : static_cast<uint64_t>(int64_t{stride} * lane));
  }
  const uint32_t* offsets() const { return reinterpret_cast<const uint32_t*>(this + 1); }
  const Note* next() const { return this + 1 + (stride == kListed ? kListNotes : 0); }
};
static_assert(sizeof(Note) * Note::kListNotes == sizeof(PerLane<uint32_t>));

/// What one thread did to one aligned 64 bytes of global memory. Code that runs one thread at a time writes these.
struct alignas(32) WordNote {
  static constexpr unsigned kSortShift = 10;
  static constexpr unsigned kWordShift = kSortShift + 8;

  uint64_t key;                   ///< From the top: the address over 64, the sort, and the thread's place in its block.
  std::array<uint64_t, 2> bytes;  ///< Read, and written.
  std::array<uint32_t, 2> sites;  ///< The first to add to each.

  uint64_t address() const { return (key >> kWordShift) * 64; }
  uint8_t sort() const { return static_cast<uint8_t>(key >> kSortShift); }
  unsigned thread() const { return key % (1U << kSortShift); }
};

/// Has room past `limit` for the notes of one access.
template <class Entry>
struct Notebook {
  Entry* next;
  Entry* limit;
};

/// What compiled code uses of a block's screen.
struct Notebooks {
  static constexpr size_t kOpenWords = 64;

  Notebook<Note> global;
  Notebook<Note> shared;
  Notebook<WordNote> words;
  /// Recent notes, which a thread adds to as it comes back to their words.
  std::array<WordNote*, kOpenWords> openWords;
  uint64_t trial;  ///< See `Allocation::savedIn`.
};

/// The screen's observer of a block.
class BlockScreen : public BlockObserver {
 public:
  /// Before a write to global memory: saves what is there. If it could not be undone, this fails the trial and gives
  /// false, and the write must not be made.
  virtual bool prepare(const Note& write, const Allocation& memory) = 0;
  /// Before any access: prepares for it likewise, and notes it.
  virtual bool take(const Access& access) = 0;
  /// Likewise for a listed note that has been put at the global notebook's `next`.
  virtual bool takeListed(const Allocation& memory) = 0;
  /// Empties the notebooks that have reached their limits.
  virtual void makeRoom() = 0;
  /// Its worker turns to something else.
  virtual void rest() = 0;

  Notebooks notebooks{};
};

/// Its `observeBlocks` gives a BlockScreen. It hears `onEnd` only if it has passed the launch.
class Screen : public LaunchObserver {
 public:
  /// False if its tool has learnt since that another screen would do better, or none.
  virtual bool isCurrent() const = 0;
  /// Whether it finds the loads of shared bytes that nothing has stored, so that the engine need not.
  virtual bool findsUnwrittenShared() const = 0;
  /// The calling worker has found nothing more to run.
  virtual void onWorkerDone() = 0;
  /// Every block has ended. Gives whether the launch is certainly clean.
  virtual bool passes() = 0;
  /// Puts back all that the launch has written.
  virtual void undo() = 0;
};

struct Watch {
  Tool* tool;
  std::unique_ptr<LaunchObserver> observer;
};

/// Those who would watch a launch's trial.
struct Trial {
  std::vector<Watch> standIns;
  Screen* screen = nullptr;  ///< One of them. Without it there is no trial.
};

}  // namespace cudaemu::emulator
