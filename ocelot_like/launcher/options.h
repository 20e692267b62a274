#pragma once

#include "ocelot_like/config/configuration.h"
#include "ocelot_like/launcher/commands.h"

namespace cudaemu::launcher {

struct Invocation {
  config::Loaded loaded;  ///< With the options applied.
  Arguments command;      ///< The program and its arguments, or the files.
  std::vector<std::pair<std::string, std::string>> given;

  Arguments valuesOf(std::string_view option) const;
};

enum class Operands : uint8_t {
  Command,  ///< Options end at `--`, or at the first word that is not one.
  Files,    ///< Options may lie among them.
};

Invocation parseOptions(const Arguments& arguments, Operands operands = Operands::Command);
std::string describeOptions();
/// The reports that the arguments ask for, as far as that can be told when they are at fault.
Arguments reportsAskedFor(const Arguments& arguments, Operands operands);

/// Runs the command with the library preloaded, merges the reports of its processes, and gives the exit status.
int supervise(config::Configuration configuration, const Arguments& command);

}  // namespace cudaemu::launcher
