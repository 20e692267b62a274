#pragma once

#include "analysis/checks/races/backlog.h"
#include "analysis/checks/races/lifetimes.h"
#include "analysis/checks/races/shared_shadow.h"
#include "analysis/checks/races/tensor_checker.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis {

/// What the checks of a cluster's blocks share.
struct ClusterState {
  ClusterState(const emulator::Launch& launch, LaunchFindings& kept) : findings(kept), lifetimes(launch, kept) {}

  LaunchFindings& findings;
  std::vector<TensorAccess> tensorAccesses;
  ClusterCausality causality;
  Lifetimes lifetimes;
  std::optional<SharedShadow> shadow;  ///< Unless there is no shared memory, or it is not checked.
};

bool hasSharedMemory(const emulator::Launch& launch);

/// One block's way into its cluster's shared memory. Where only barriers of the whole block matter, it can put accesses
/// off until the next, and then try a quick test of them all.
class SharedChecker {
 public:
  SharedChecker(const emulator::Launch& launch, const KernelFacts& facts, Causality& causality, CellChecker& checker,
                const RaceLog& log);

  void start(const emulator::BlockView& block, ClusterState& cluster);
  void end();
  void synchronise(const emulator::Synchronisation& event);

  void check(const emulator::Access& access);
  bool mayPutOff() const { return barriersEndAll_ && !isIntervalStarted_; }
  void putOff(const emulator::Access& access);
  bool hasPutOff() const { return !backlog_.accesses().empty(); }
  /// Checks what was put off, one by one.
  void catchUp();
  /// Tries the quick test on an interval of which nothing was put off. False if its accesses must be checked.
  bool passesAtOnce(std::span<const emulator::Access> interval) {
    return mayPutOff() && !hasPutOff() && cluster_->shadow->screen(interval);
  }
  /// All that follows is ordered after all so far.
  void closeInterval();

 private:
  void checkNow(const emulator::Access& access);
  void checkOwner(const emulator::Access& access, const Stamp& stamp);
  void checkMbarrier(const emulator::Synchronisation& event);

  const emulator::Launch& launch_;
  Causality& causality_;
  CellChecker& checker_;
  const RaceLog& log_;
  TensorChecker tensors_;
  const bool barriersEndAll_;  ///< No shared access can race with one on the other side of a barrier.
  const bool hasPeers_;
  const emulator::BlockView* block_ = nullptr;
  ClusterState* cluster_ = nullptr;
  Backlog backlog_;
  bool isIntervalStarted_ = false;
};

}  // namespace cudaemu::analysis
