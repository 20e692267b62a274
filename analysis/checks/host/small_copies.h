#pragma once

#include "analysis/checks/host/watched_pages.h"

namespace cudaemu::analysis {

/// A copy or memset of up to 8 bytes may set a flag, or bring a result. It is a flag if the host *polls* it: the same
/// instruction reads it again, with no submission or wait in between. A first read that found the new value would end
/// the poll unseen, so it is shown the old one, as on a GPU it could be. The order's lock guards it.
class SmallCopies {
 public:
  explicit SmallCopies(HostHistory& history) : history_(history) {}

  void add(const OrderedOperationPtr& step, const Reach& reach);
  void forget(HostRange range);
  /// Whether the access reads such bytes in flight, and they are not known to be a flag.
  bool isInDoubt(const emulator::HostAccess& access);
  /// Keeps such a read until it is known what it is, or else sets `isInTightLoop` to whether it polls. `isAlone` says
  /// that neither the device nor another thread runs.
  bool holdBack(emulator::HostAccess& access, bool isAlone);
  /// The reads that were held back were no polls.
  void settle();
  /// A poll may ask after its stream in each round, and so end before its second read.
  void excuse() { held_.clear(); }

 private:
  struct Target {
    HostRange range;
    OrderedOperationPtr step;
    uint64_t before = 0;
    unsigned looks = 0;
    bool isFlag = false;
  };

  Target* targetOf(HostRange range);

  HostHistory& history_;
  std::map<uint64_t, Target> targets_;
  std::vector<emulator::HostAccess> held_;
};

}  // namespace cudaemu::analysis
