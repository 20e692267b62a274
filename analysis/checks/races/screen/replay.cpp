#include "analysis/checks/races/screen/replay.h"

namespace cudaemu::analysis {
namespace {

using emulator::Note;
using emulator::Synchronisation;

constexpr int32_t kEventStride = Note::kListed + 1;

}  // namespace

/// Its size holds the warps that go on or the lanes that have exited, its step the barrier, its repeats the kind, and
/// its sort whether the whole block waited.
Note noteOf(const Synchronisation& event) {
  return {.address = event.address,
          .lanes = event.lanes,
          .stride = kEventStride,
          .site = event.site == nullptr ? ptx::kNone : event.site->id,
          .size = event.warps | event.exited,
          .step = event.barrier,
          .repeats = static_cast<uint8_t>(event.kind),
          .sort = static_cast<uint8_t>(event.wholeBlock),
          .kind = {},
          .completion = {},
          .warp = static_cast<uint8_t>(event.warp)};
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
  const auto kind = static_cast<Synchronisation::Kind>(note.repeats);
  const bool opens = kind == Synchronisation::Kind::BarrierOpen;
  const bool wholeBlock = note.sort != 0;
  followsBarrier_ = opens && wholeBlock;
  if (followsBarrier_) shared_.closeInterval();
  shared_.synchronise({.kind = kind,
                       .site = note.site == ptx::kNone ? nullptr : &launch_.program().sites[note.site],
                       .warp = note.warp,
                       .lanes = note.lanes,
                       .exited = opens ? 0 : note.size,
                       .barrier = note.step,
                       .warps = opens ? note.size : 0,
                       .wholeBlock = wholeBlock,
                       .address = note.address});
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
