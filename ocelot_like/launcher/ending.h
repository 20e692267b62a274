#pragma once

#include "ocelot_like/launcher/system.h"
#include "ocelot_like/run/process_table.h"

namespace cudaemu::launcher {

/// Ends a program that is out of time, or that goes on after a second Ctrl-C. Processes that use CUDA are asked to end
/// themselves, so that they can say their last words.
class Stopper {
 public:
  Stopper(const config::Configuration& configuration, const run::ProcessTable& table)
      : configuration_(configuration), table_(table) {}

  /// Called a few times a second.
  void look(const Ending& soFar);
  /// A program that was out of time has no status of its own.
  Ending amend(Ending ending) const;

 private:
  const config::Configuration& configuration_;
  const run::ProcessTable& table_;
  bool isOutOfTime_ = false;
  unsigned looksSinceInterrupt_ = 0;
  unsigned looksSinceStop_ = 0;
};

/// Once the program has ended, waits a while for what it left running. Gives the reasons why the ways in which the
/// processes ended leave the run incomplete. After a signal or the time limit, it ends those that still use CUDA.
std::vector<std::string> settleEnding(const config::Configuration& configuration, const Ending& ending,
                                      const run::ProcessTable& table, const Orphans& orphans);

}  // namespace cudaemu::launcher
