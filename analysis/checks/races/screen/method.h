#pragma once

#include "analysis/checks/races/screen/sorting.h"
#include "analysis/checks/races/screen/transcripts.h"

namespace cudaemu::analysis {

/// Why a trial failed.
enum class Doubt : uint8_t {
  None,
  MeetingInWorker,  ///< Bytes of global memory were marked twice, by blocks of one worker.
  Meeting,          ///< Or by two workers, or as two sorts.
  SharedRace,
  UnwrittenShared,
  NoRepeats,  ///< Most blocks have transcripts of their own, and replaying one costs more than the exact check.
  Unfit,
  FalsePremise,  ///< Or any doubt of the emulator's, while it had loads to refuse.
  Emulator,      ///< A fault, an undefined value, a wait, or a call that cannot be undone.
};
const char* describe(Doubt doubt);

/// How a kernel is screened. It starts with the quickest, and each doubt that a slower one could settle moves it on.
struct Method {
  enum class Shared : uint8_t {
    Everything,  ///< All accesses go into the transcript, which then also shows the loads of unwritten bytes.
    Conflicts,   ///< Only those that could race do.
    Exact,       ///< The exact check watches shared memory, during the trial.
    Unchecked,
  };

  Shared shared = Shared::Everything;
  bool keepsOwners = false;
  bool partsConstants = false;
  bool takesPremises = true;  ///< See `emulator::Premise`.

  bool operator==(const Method&) const = default;
};

/// What the screen keeps of a kernel from launch to launch.
struct ScreenedKernel {
  ScreenedKernel(const emulator::Kernel& kernel, std::shared_ptr<const KernelNotes> known)
      : notes(std::move(known)), sorting(kernel, *notes) {
    if (sorting.hasHarmlessLookUps() || sorting.mayCallBuiltin()) method.shared = Method::Shared::Conflicts;
    if (sorting.hasClusterBarrier()) method.shared = Method::Shared::Exact;
  }

  /// Takes up a slower method, or else lets the next launches go untried.
  void learn(Doubt doubt, bool allowsEqualStores);

  const std::shared_ptr<const KernelNotes> notes;
  const Sorting sorting;
  Method method;
  bool hasJustPassed = false;
  unsigned failures = 0;
  uint64_t untried = 0;  ///< How many more launches go straight to the exact check.
  /// By the warps in a block, and by whether they show unwritten bytes.
  std::map<std::pair<unsigned, bool>, Transcripts> transcripts;
  size_t countedBytes = 0;  ///< Of those, towards the limit for all kernels.
};

}  // namespace cudaemu::analysis
