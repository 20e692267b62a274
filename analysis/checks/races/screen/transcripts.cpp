#include "analysis/checks/races/screen/transcripts.h"

namespace cudaemu::analysis {
namespace {

constexpr unsigned kMostSiblings = 16;
/// Warps take their turns in an order that changes from barrier to barrier.
constexpr unsigned kMostAfterRest = 256;

unsigned countAfter(const Transcripts::Chapter& before) {
  unsigned count = 0;
  for (const auto* chapter = before.firstAfter.load(); chapter != nullptr; chapter = chapter->sibling) ++count;
  return count;
}

std::string_view bytesOf(Transcripts::Notes notes) {
  static_assert(std::has_unique_object_representations_v<emulator::Note>);
  return {reinterpret_cast<const char*>(notes.data()), notes.size_bytes()};
}

}  // namespace

const Transcripts::Chapter* Transcripts::find(const Chapter& before, Notes notes, bool isLast) {
  const Chapter* chapter = before.firstAfter.load(std::memory_order_acquire);
  while (chapter != nullptr && (chapter->isLast != isLast || bytesOf(chapter->notes) != bytesOf(notes)))
    chapter = chapter->sibling;
  return chapter;
}

std::optional<Transcripts::Notes> Transcripts::keep(Notes notes) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = knownTexts_.find(bytesOf(notes)); known != knownTexts_.end())
    return Notes(reinterpret_cast<const emulator::Note*>(known->data()), notes.size());
  if (bytes_ >= kMostBytes) return std::nullopt;
  bytes_ += notes.size_bytes();
  const Notes copy = texts_.emplace_back(notes.begin(), notes.end());
  knownTexts_.insert(bytesOf(copy));
  return copy;
}

bool Transcripts::hasRoomAfter(const Chapter& before) const {
  const bool isRest = before.before == nullptr && &before != &beginning_;
  return countAfter(before) < (isRest ? kMostAfterRest : kMostSiblings) && bytes_ < kMostBytes;
}

/// Text that never repeats would fill a root, so half of its room is left for the blocks that already come there.
const Transcripts::Chapter* Transcripts::rootFor(std::span<const uint64_t> written) {
  const std::scoped_lock lock(mutex_);
  if (bytes_ >= kMostBytes) return nullptr;
  const auto [root, isNew] = roots_.try_emplace({written.begin(), written.end()});
  if (isNew) {
    bytes_ += written.size_bytes();
    root->second.written = root->first;
  }
  return countAfter(root->second) < kMostAfterRest / 2 ? &root->second : nullptr;
}

void Transcripts::add(const Chapter& before, std::span<const Notes> chapters, const Chapter* sequel) {
  const std::scoped_lock lock(mutex_);
  const Chapter* latest = &before;
  for (const Notes& notes : chapters) {
    const bool isLast = &notes == &chapters.back() && sequel == nullptr;
    if (const Chapter* known = find(*latest, notes, isLast)) {  // Another worker was first.
      latest = known;
      continue;
    }
    bytes_ += sizeof(Chapter);
    Chapter& added = chapters_.emplace_back();
    added.notes = notes;
    added.isLast = isLast;
    added.before = latest;
    added.sequel = &notes == &chapters.back() ? sequel : nullptr;
    added.sibling = latest->firstAfter;
    std::exchange(latest, &added)->firstAfter.store(&added, std::memory_order_release);
  }
}

}  // namespace cudaemu::analysis
