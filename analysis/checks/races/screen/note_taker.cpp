#include "analysis/checks/races/screen/note_taker.h"

#include "analysis/checks/races/global_shadow.h"

namespace cudaemu::analysis {

using emulator::Access;
using emulator::Note;
using emulator::Premise;

namespace {

/// Completes a listed note, or spaces it if it can. Equal accesses give equal bytes, whatever their idle lanes hold.
const Note& complete(Note& note, const uint32_t* offsets) {
  const unsigned first = emulator::firstLane(note.lanes);
  const Mask others = note.lanes & (note.lanes - 1);
  const unsigned second = others == 0 ? first + 1 : emulator::firstLane(others);
  // A lone lane is most likely part of a dense row, with whose note this one may then be folded.
  int64_t stride = others == 0 ? note.size : int64_t{offsets[second]} - offsets[first];
  if (second != first + 1) stride /= second - first;
  const auto step = static_cast<uint32_t>(stride);
  const unsigned last = lastLane(note.lanes);
  if (std::abs(stride) < 1 << 26 && offsets[last] == offsets[first] + stride * (last - first) &&
      (note.lanes & ~lanesAt(offsets, offsets[first] - first * step, step)) == 0) {
    note.address += offsets[first] - static_cast<uint64_t>(stride * first);
    note.stride = static_cast<int32_t>(stride);
    return note;
  }
  auto* listed = reinterpret_cast<uint32_t*>(&note + 1);
  if (offsets != listed) std::copy_n(offsets, emulator::kWarpSize, listed);
  for (const unsigned lane : emulator::LanesOf{~note.lanes}) listed[lane] = 0;
  return note;
}

/// Puts a note where the notebook's next belongs.
const Note& draft(const emulator::Notebook<Note>& notebook, const Access& access, uint8_t sort) {
  *notebook.next = Note{access.base,
                        access.lanes,
                        Note::kListed,
                        access.site->id,
                        access.size,
                        access.mbarrier,
                        0,
                        sort,
                        access.kind,
                        access.completion,
                        static_cast<uint8_t>(access.warp)};
  return complete(*notebook.next, access.offsets);
}

void advance(emulator::Notebook<Note>& notebook, const Note& note) { notebook.next += note.next() - &note; }

}  // namespace

NoteTaker::NoteTaker(LaunchScreen& launch) : launch_(launch) {
  notebooks = {{global_.data(), &global_[kGlobalNotes]},
               {shared_.data(), &shared_[kSharedNotes]},
               {words_.data(), &words_[kWordNotes]},
               {},
               launch.number()};
  closeWords();
}

Desk& NoteTaker::desk() { return desk_ != nullptr ? *desk_ : *(desk_ = &launch_.takeDesk()); }

void NoteTaker::onStart(const emulator::BlockView& block) {
  block_ = &block;
  known_ = launch_.transcripts == nullptr ? nullptr : &launch_.transcripts->beginning();
  isReplaying_ = false;
}

void NoteTaker::onEnd(const emulator::BlockView& /*block*/) {
  markGlobal();
  if (desk_ != nullptr) desk_->marker.closeBlock();
  if (desk_ != nullptr && desk_->marker.holdsMuch()) launch_.handIn(*desk_);
  if (known_ != nullptr) endChapter(true);
  ++blocksEnded_;
  if (isReplaying_ && !isKept_ && 4 * ++transcriptsLost_ > blocksEnded_) launch_.noteLostTranscripts(blocksEnded_);
  block_ = nullptr;
}

void NoteTaker::rest() {
  if (block_ != nullptr) markGlobal();
  const bool needsOwners = block_ != nullptr && launch_.method.keepsOwners;
  if (desk_ != nullptr && !needsOwners) launch_.leaveDesk(*std::exchange(desk_, nullptr));
}

void NoteTaker::onSynchronise(const emulator::BlockView& block, const emulator::Synchronisation& event) {
  using enum emulator::Synchronisation::Kind;
  if (event.kind == TensorMapRead) {
    if (const emulator::Allocation* memory = block.launch.device().machine.memory.holding(event.address))
      keep(draft(notebooks.global, tensorMapReadOf(event, *memory), Sort{Sort::Kind::Apart}.byte()), *memory);
  }
  const bool isBarrier = event.kind == BarrierOpen && event.wholeBlock;
  if (isBarrier && launch_.method.keepsOwners) {
    markGlobal();
    if (desk_ != nullptr) desk_->marker.closeInterval();
  }
  if (known_ != nullptr) new (notebooks.shared.next++) Note(noteOf(event));  // A copy would stall.
  // Chapters that end where threads synchronise come round again with a loop, and at a barrier the block may rest.
  if (notebooks.shared.next >= &shared_[kSharedNotes / 2] || (isBarrier && owesBarrier_)) {
    endChapter(false);
    owesBarrier_ = !isBarrier;
  }
  makeRoom();
}

bool NoteTaker::prepare(const Note& write, const emulator::Allocation& memory) {
  // The host could act on a strong write at once, and a second mapping would save the same bytes again.
  if (memory.kind == emulator::MemoryKind::Registered || memory.isShared || !memory.firstMappings.empty() ||
      (isHostVisible(memory.kind) && launch_.launch.program().sites[write.site].isStrong())) {
    launch_.doubt(Doubt::Unfit);
    return false;
  }
  if (launch_.isInput(memory)) {
    launch_.doubt(Doubt::FalsePremise);
    return false;
  }
  memory.premise == Premise::NeverRead ? UndoLog::waive(write, memory, notebooks.trial)
                                       : desk().undoLog.save(write, memory, notebooks.trial);
  return true;
}

bool NoteTaker::keep(const Note& note, const emulator::Allocation& memory) {
  if (note.writes() && !prepare(note, memory)) return false;
  const Premise spares = Sort::of(note.sort).isStrong() ? Premise::OnlyStrong : Premise::NeverWritten;
  if (memory.premise.load(std::memory_order_relaxed) == spares) return true;
  if (note.stride == Note::kListed) desk().marker.expect(note);
  advance(notebooks.global, note);
  makeRoom();
  return true;
}

bool NoteTaker::take(const Access& access) {
  if (access.lanes == 0 || access.size == 0) return true;
  const uint8_t sort = access.site->sorts[static_cast<size_t>(access.place)];
  if (access.place == emulator::Place::Global) return keep(draft(notebooks.global, access, sort), *access.allocation);
  advance(notebooks.shared, draft(notebooks.shared, access, sort));
  makeRoom();
  return true;
}

bool NoteTaker::takeListed(const emulator::Allocation& memory) {
  return keep(complete(*notebooks.global.next, notebooks.global.next->offsets()), memory);
}

void NoteTaker::makeRoom() {
  if (notebooks.global.next >= notebooks.global.limit || notebooks.words.next >= notebooks.words.limit) markGlobal();
  if (notebooks.shared.next >= notebooks.shared.limit) endChapter(false);
}

void NoteTaker::closeWords() { notebooks.openWords.fill(&noWord_); }

void NoteTaker::markGlobal() {
  const std::span notes(global_.data(), std::exchange(notebooks.global.next, global_.data()));
  const std::span words(words_.data(), std::exchange(notebooks.words.next, words_.data()));
  if (notes.empty() && words.empty()) return;
  if (!words.empty()) closeWords();
  if (const UsedLoads& used = launch_.kernel.notes->usedLoads; used.leavesOutAny()) {
    for (Note* note = notes.data(); note != notes.data() + notes.size(); note += note->next() - note) {
      if (note->repeats == 0) note->lanes &= used.lanesOf(note->site, note->warp);
    }
  }
  Marker& marker = desk().marker;
  if (!notes.empty()) marker.take(notes);
  if (!words.empty()) marker.take(words);
  if (marker.isOverwhelmed()) launch_.doubt(Doubt::Unfit);
  if (marker.hasClash()) launch_.doubt(Doubt::MeetingInWorker);
}

void NoteTaker::endChapter(bool isLast) {
  const std::span notes(shared_.data(), std::exchange(notebooks.shared.next, shared_.data()));
  owesBarrier_ = !isLast;
  if (known_ == nullptr || launch_.launch.mustStop()) return;
  if (desk_ != nullptr) desk_->marker.countWork(notes.size_bytes());
  if (!isReplaying_) {
    if (const Transcripts::Chapter* next = Transcripts::find(*known_, notes, isLast))
      return void(known_ = next->sequel != nullptr ? next->sequel : next);
    startReplay();
  }
  replay_->play(notes);
  const bool rests = !isLast && ++chaptersPlayed_ >= kFewestBeforeRest && launch_.kernel.sorting.restsAtBarriers() &&
                     replay_->isAtRest();
  const Transcripts::Chapter* sequel = rests ? launch_.transcripts->rootFor(replay_->written()) : nullptr;
  const bool endsReplay = isLast || sequel != nullptr;
  if (endsReplay) replay_->end();
  if (replay_->hasFinding()) return launch_.doubt(Doubt::SharedRace);
  if (replay_->hasReadUnwritten()) return launch_.doubt(Doubt::UnwrittenShared);
  const std::optional<Transcripts::Notes> kept = isKept_ ? launch_.transcripts->keep(notes) : std::nullopt;
  isKept_ = kept && fresh_.size() < Transcripts::kMostBytes / 2 / sizeof(Transcripts::Chapter);
  if (isKept_) fresh_.push_back(*kept);
  if (isKept_ && endsReplay) launch_.transcripts->add(*known_, fresh_, sequel);
  if (sequel == nullptr) return;
  known_ = sequel;
  isReplaying_ = false;
}

void NoteTaker::startReplay() {
  if (!replay_)
    replay_ = std::make_unique<Replay>(launch_.launch, *launch_.kernel.notes, launch_.findsUnwrittenShared());
  isReplaying_ = true;
  isKept_ = launch_.transcripts->hasRoomAfter(*known_);
  fresh_.clear();
  std::vector<const Transcripts::Chapter*> chapters;
  const Transcripts::Chapter* root = known_;
  for (; root->before != nullptr; root = root->before) chapters.push_back(root);
  replay_->start(*block_, root->written);
  chaptersPlayed_ = chapters.size();
  for (const Transcripts::Chapter* chapter : chapters | std::views::reverse) replay_->play(chapter->notes);
}

}  // namespace cudaemu::analysis
