#pragma once

#include "analysis/debugger/control/debugger.h"
#include "analysis/findings/collector.h"
#include "emulator/tool/tool.h"
#include "ocelot_like/config/configuration.h"

// The kernel debugger's place in the process.

namespace cudaemu::process {

/// Switches the debugger on if gdb's script asks for it, and turns off what would end a launch while it stands still.
void prepareForDebugger(config::Configuration& configuration);

/// At most once. It takes SIGINT if the program has left that alone.
std::unique_ptr<emulator::Tool> makeDebugger(const config::Configuration& configuration,
                                             analysis::Collector& collector);

/// Whether to print a finding. Where the debugger answers on stderr too, the first of the two to ask prints it.
bool isNews(const analysis::Finding& finding);

/// Null unless one was made.
analysis::debugger::Debugger* activeDebugger();

}  // namespace cudaemu::process
