#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "analysis/debugger/control/debugger.h"

// What the debugger and the supervisors of its launches share.

namespace cudaemu::analysis::debugger {

/// What is kept from one launch of a kernel to the next.
struct KernelNotes {
  std::weak_ptr<emulator::Image> image;  ///< Once it is gone, another kernel may have the same address.
  bool isAttached = false;
  bool isStepped = false;       ///< From start to end, if there are checkers.
  bool dependsOnOrder = false;  ///< Its results could differ if several workers shared it.
  bool keepsRegisters = false;
  uint64_t stepsLeft = 0;  ///< It is stepped for this many more instructions, in case of a finding.
  std::optional<KernelMap> map{};

  /// By site: the breakpoints there, each with its level among the inlined calls.
  std::multimap<uint32_t, std::pair<unsigned, size_t>> targets{};
  unsigned lastResolved = 0;  ///< The number of the latest breakpoint that `targets` takes into account.
};

class Control;

struct Shared {
  Shared(Collector& findings, Debugger::Options chosen)
      : collector(findings), options(std::move(chosen)), session(options.session) {}

  bool isDetached() const { return session.requests.wish == Requests::Wish::Finish; }
  KernelMap& mapOf(const emulator::Kernel& kernel, KernelNotes& notes);
  /// Brings `notes.targets` up to date, and says whether any is enabled.
  bool resolveBreakpoints(const emulator::Kernel& kernel, KernelNotes& notes);
  void show(const Finding& finding) const;
  /// As `Session::converse`, but it ends the program if the user wishes that.
  Resume converse(Stop* stop);

  Collector& collector;
  const Debugger::Options options;

  std::recursive_mutex mutex;  ///< Guards what follows, and is held at the prompt.
  Session session;
  std::vector<Finding> unseen;  ///< Findings at which the debugger has yet to stop.
  std::set<const emulator::Operation*> running;
  std::condition_variable_any launchEnded;

  std::atomic<bool> hasUnseen = false;
  std::atomic<bool> isInterrupted = false;
  std::atomic<bool> isAtPrompt = false;
  std::atomic<bool> hasProgressed = false;
  std::atomic<Control*> stepping = nullptr;  ///< Set while a stepped warp executes an instruction.
};

/// Supervises one launch: it decides what is stepped and where that stops.
class Control : public emulator::LaunchObserver {
 public:
  /// With `isHostStep`, gdb has stepped into the launch and takes over again at its end.
  static std::unique_ptr<Control> make(Shared& shared, const emulator::Launch& launch, KernelNotes& notes,
                                       bool isHostStep);

  /// Stops at `shared.unseen`, within the instruction that a stepped warp is executing.
  virtual void stopAtFinding() = 0;
};

}  // namespace cudaemu::analysis::debugger
