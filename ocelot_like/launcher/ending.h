#pragma once

#include "ocelot_like/launcher/system.h"
#include "ocelot_like/run/process_table.h"

namespace cudaemu::launcher {

/// Once the program has ended, waits a while for what it left running. Gives the reasons why the ways in which the
/// processes ended leave the run incomplete. After a signal, it ends those that still use CUDA.
std::vector<std::string> settleEnding(const config::Configuration& configuration, const Ending& ending,
                                      const run::ProcessTable& table, const Orphans& orphans);

}  // namespace cudaemu::launcher
