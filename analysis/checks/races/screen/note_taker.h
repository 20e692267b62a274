#pragma once

#include "analysis/checks/races/screen/launch_screen.h"
#include "analysis/checks/races/screen/replay.h"

namespace cudaemu::analysis {

/// Takes a block's notes: those of global memory to a desk's marker, and those of shared memory to the transcripts.
class NoteTaker final : public emulator::BlockScreen {
 public:
  explicit NoteTaker(LaunchScreen& launch);

  void onStart(const emulator::BlockView& block) override;
  void onEnd(const emulator::BlockView& block) override;
  void onSynchronise(const emulator::BlockView& block, const emulator::Synchronisation& event) override;

  bool prepare(const emulator::Note& write, const emulator::Allocation& memory) override;
  bool take(const emulator::Access& access) override;
  bool takeListed(const emulator::Allocation& memory) override;
  void makeRoom() override;
  void rest() override;

 private:
  // Each is small enough to stay in the cache.
  static constexpr size_t kGlobalNotes = 640;
  static constexpr size_t kSharedNotes = 384;
  static constexpr size_t kWordNotes = 256;
  static constexpr size_t kSlack = 8;
  static constexpr size_t kFewestBeforeRest = 32;  ///< Chapters.

  Desk& desk();
  bool keep(const emulator::Note& note, const emulator::Allocation& memory);
  void markGlobal();
  void closeWords();
  void endChapter(bool isLast);
  void startReplay();

  LaunchScreen& launch_;
  Desk* desk_ = nullptr;
  const emulator::BlockView* block_ = nullptr;  ///< Null between blocks.

  const Transcripts::Chapter* known_ = nullptr;  ///< How far the block has gone like a clean one.
  bool owesBarrier_ = false;                     ///< The latest chapter ended elsewhere than at one.
  std::unique_ptr<Replay> replay_;
  uint64_t blocksEnded_ = 0;
  uint64_t transcriptsLost_ = 0;
  bool isReplaying_ = false;
  size_t chaptersPlayed_ = 0;              ///< From the latest root.
  std::vector<Transcripts::Notes> fresh_;  ///< The chapters since.
  bool isKept_ = false;                    ///< There is room for them.

  emulator::WordNote noWord_{};
  std::array<emulator::Note, kGlobalNotes + kSlack> global_;
  std::array<emulator::Note, kSharedNotes + kSlack> shared_;
  std::array<emulator::WordNote, kWordNotes + kSlack> words_;
};

}  // namespace cudaemu::analysis
