#include "analysis/checks/races/screen/replay.h"

namespace cudaemu::analysis {
namespace {

using emulator::Note;
using emulator::Synchronisation;

constexpr int32_t kEventStride = Note::kListed + 1;

/// It has a Note's size, and its stride in the same place.
struct EventNote {
  uint64_t address;
  Mask lanes;
  int32_t stride;
  uint32_t site;
  uint32_t others;  ///< The warps that go on, or the lanes that have exited.
  uint32_t barrier;
  uint16_t warp;
  Synchronisation::Kind kind;
  bool wholeBlock;
};
static_assert(offsetof(EventNote, stride) == offsetof(Note, stride));

}  // namespace

Note noteOf(const Synchronisation& event) {
  return std::bit_cast<Note>(EventNote{event.address, event.lanes, kEventStride,
                                       event.site == nullptr ? ptx::kNone : event.site->id, event.warps | event.exited,
                                       event.barrier, static_cast<uint16_t>(event.warp), event.kind, event.wholeBlock});
}

Replay::Replay(const emulator::Launch& launch, const KernelNotes& kernel, bool findsUnwritten)
    : launch_(launch),
      kernel_(kernel),
      findsUnwritten_(findsUnwritten),
      bytes_(launch.kernel().shared().dynamicBegin() + launch.config().dynamicSharedBytes),
      log_(launch, kernel.traits, scratch_, false),
      cluster_(launch, findings_),
      causality_(kernel.facts, launch, common_),
      cells_(kernel.facts, causality_, log_),
      shared_(launch, kernel.facts, causality_, cells_, log_) {
  cluster_.shadow.emplace(launch, false);
  written_.grow(bytes_);
}

void Replay::start(const emulator::BlockView& block, std::span<const uint64_t> written) {
  shared_.start(block, cluster_);
  written_.clear();
  std::copy_n(written.begin(), std::min(written.size(), bytes_ / 64 + 1), written_.words());
  if (launch_.kernel().shared().usesReserved()) written_.fill(0, emulator::SharedLayout::kGranule, true);
}

void Replay::end() {
  shared_.closeInterval();
  shared_.end();
}

void Replay::play(std::span<const Note> notes) {
  for (const Note* note = notes.data(); note != notes.data() + notes.size(); note = note->next()) {
    followsBarrier_ = false;
    if (note->stride == kEventStride) {
      playEvent(*note);
    } else if (note->lanes != 0) {
      playAccess(*note);
    }
  }
}

void Replay::playEvent(const Note& note) {
  const auto event = std::bit_cast<EventNote>(note);
  const bool opens = event.kind == Synchronisation::Kind::BarrierOpen;
  followsBarrier_ = opens && event.wholeBlock;
  if (followsBarrier_) shared_.closeInterval();
  shared_.synchronise({.kind = event.kind,
                       .site = event.site == ptx::kNone ? nullptr : &launch_.program().sites[event.site],
                       .warp = event.warp,
                       .lanes = event.lanes,
                       .exited = opens ? 0 : event.others,
                       .barrier = event.barrier,
                       .warps = opens ? event.others : 0,
                       .wholeBlock = event.wholeBlock,
                       .address = event.address});
}

void Replay::playAccess(const Note& note) {
  using emulator::kWarpSize;
  const emulator::Site& site = launch_.program().sites[note.site];
  emulator::PerLane<uint32_t> spaced;
  uint64_t base = note.address;
  if (note.stride != Note::kListed) {  // Lane 0 may lie outside, and offsets have no sign.
    const unsigned lowest = note.stride >= 0 ? emulator::firstLane(note.lanes) : lastLane(note.lanes);
    base += static_cast<uint64_t>(int64_t{note.stride} * lowest);
    for (uint32_t lane = 0; lane < kWarpSize; ++lane)
      spaced[lane] = (lane - lowest) * static_cast<uint32_t>(note.stride);
  }
  emulator::Access access{
      &site,     nullptr,         nullptr,   base,      note.stride == Note::kListed ? note.offsets() : spaced.data(),
      nullptr,   note.lanes,      note.size, note.warp, emulator::Place::Shared,
      note.kind, note.completion, note.step};
  const bool isSolid = note.stride == static_cast<int32_t>(note.size) && isContiguous(note.lanes);
  const Mask starts = isSolid ? note.lanes & (0 - note.lanes) : note.lanes;
  const uint64_t length =
      isSolid ? uint64_t{note.size} * (lastLane(note.lanes) + 1 - emulator::firstLane(note.lanes)) : note.size;
  for (unsigned repeat = 0; repeat <= note.repeats; ++repeat) {
    for (const unsigned lane : emulator::LanesOf{findsUnwritten_ ? starts : 0}) {
      const uint64_t begin = access.address(lane) % emulator::kSharedLimit;
      if (note.kind == emulator::AccessKind::Store) {
        written_.fill(begin, length, true);
      } else if (written_.find(begin, begin + length, false) != begin + length) {
        hasReadUnwritten_ = true;
      }
    }
    // The quick test would not see that the swap of a narrow atomic meets its neighbours.
    if (!kernel_.facts.isHarmlessInShared[note.site])
      kernel_.facts.hasNarrowAtomics ? shared_.check(access) : shared_.putOff(access);
    access.base += static_cast<uint64_t>(int64_t{static_cast<int32_t>(note.step)});
  }
}

}  // namespace cudaemu::analysis
