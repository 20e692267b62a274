#pragma once

#include <filesystem>

#include "ocelot_like/launcher/commands.h"

// The launcher's dealings with the operating system.

namespace cudaemu::launcher {

std::filesystem::path launcherPath();
/// Holds libcudaemu.so, and in `cudaemu/` the names that it stands in for.
std::filesystem::path libraryFolder();
/// The nvcc on the path, or else in its usual place. In the build folder, that is where the build found it.
std::string findNvcc();

struct Ending {
  int status;  ///< As a shell would give it.
  int signal;  ///< 0 unless one ended the program.
  bool hasStarted = true;
};

/// Passes on the signals that ask the launcher to end, so that it outlives the program.
Ending spawnAndWait(Arguments command);
/// What a command prints on stdout. Empty if it cannot run.
std::string outputOf(Arguments command);
/// Becomes the command. Throws config::Error if it cannot.
[[noreturn]] void execute(Arguments command);

}  // namespace cudaemu::launcher
