#include "analysis/checks/races/screen/transcripts.h"

#include <cstring>

namespace cudaemu::analysis {

const Transcripts::Chapter* Transcripts::find(const Chapter& before, std::span<const emulator::Note> notes,
                                              bool isLast) {
  static_assert(std::has_unique_object_representations_v<emulator::Note>);
  const Chapter* chapter = before.firstAfter.load(std::memory_order_acquire);
  while (chapter != nullptr &&
         (chapter->notes.size() != notes.size() || chapter->isLast != isLast ||
          (!notes.empty() && std::memcmp(chapter->notes.data(), notes.data(), notes.size_bytes()) != 0)))
    chapter = chapter->sibling;
  return chapter;
}

bool Transcripts::hasRoomAfter(const Chapter& before) const {
  constexpr unsigned kMostSiblings = 16;
  unsigned count = 0;
  for (const Chapter* chapter = before.firstAfter; chapter != nullptr; chapter = chapter->sibling) ++count;
  return count < kMostSiblings && bytes_ < kMostBytes;
}

void Transcripts::add(const Chapter& before, std::vector<Notes> chapters) {
  const std::scoped_lock lock(mutex_);
  const Chapter* latest = &before;
  for (Notes& notes : chapters) {
    const bool isLast = &notes == &chapters.back();
    if (const Chapter* known = find(*latest, notes, isLast)) {  // Another worker was first.
      latest = known;
      continue;
    }
    bytes_ += sizeof(Chapter) + notes.size() * sizeof(emulator::Note);
    Chapter& added = chapters_.emplace_back();
    added.notes = std::move(notes);
    added.isLast = isLast;
    added.before = latest;
    added.sibling = latest->firstAfter;
    std::exchange(latest, &added)->firstAfter.store(&added, std::memory_order_release);
  }
}

}  // namespace cudaemu::analysis
