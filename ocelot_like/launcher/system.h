#pragma once

#include <filesystem>
#include <functional>
#include <set>

#include "ocelot_like/launcher/commands.h"

// The launcher's dealings with the operating system.

namespace cudaemu::launcher {

std::filesystem::path launcherPath();
/// Holds libcudaemu.so, and in `cudaemu/` the names that it stands in for.
std::filesystem::path libraryFolder();
/// As `posix_spawnp` would. A name that is not on the path stays as it is.
std::string findProgram(const std::string& name);
/// The nvcc on the path, or else in its usual place. In the build folder, that is where the build found it.
std::string findNvcc();

struct Ending {
  int status;  ///< As a shell would give it.
  int signal;  ///< 0 unless one ended the program.
  bool hasStarted = true;
  pid_t process = 0;
  int interruption = 0;     ///< The last signal that asked the launcher to end.
  unsigned interrupts = 0;  ///< How many of those were SIGINT.
  bool isOutOfTime = false;
};

struct Streams {
  int input = 0;
  bool isSilent = false;  ///< What the program prints is thrown away.
};

/// Passes on the signals that ask the launcher to end, so that it outlives the program. `meanwhile` is called a few
/// times a second, with what is known so far.
Ending spawnAndWait(Arguments command, const std::function<void(const Ending&)>& meanwhile = {}, Streams streams = {});

/// A signal that has asked the launcher to end since the program did, or 0.
int takeInterruption();

/// The processes that outlive their parents, of which the launcher becomes the parent.
class Orphans {
 public:
  Orphans();

  /// Those that still run, once the program has ended.
  std::vector<pid_t> running() const;

 private:
  std::vector<pid_t> strangers_;  ///< A shell may have started children before it became the launcher.
};

/// What a command prints on stdout. Empty if it cannot run.
std::string outputOf(Arguments command);
/// Becomes the command. Throws config::Error if it cannot.
[[noreturn]] void execute(Arguments command);

}  // namespace cudaemu::launcher
