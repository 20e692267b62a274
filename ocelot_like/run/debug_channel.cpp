#include "ocelot_like/run/debug_channel.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "ocelot_like/config/configuration.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/loader/elf_file.h"
#include "ocelot_like/run/environment.h"
#include "ptx/ir/error.h"
#include "ptx/parser/parser.h"

namespace cudaemu::run {
namespace {

/// Shell scripts use the descriptors below this as they like.
constexpr int kFirstDescriptor = 100;

std::string pathOf(int process, int descriptor) { return fmt::format("/proc/{}/fd/{}", process, descriptor); }

/// A process between the launcher and this one may have closed the descriptor, as Python's `subprocess` does.
int recover(int launcher, int descriptor, int mode) {
  struct stat own{};
  struct stat original{};
  const std::string path = pathOf(launcher, descriptor);
  const bool isIntact = fstat(descriptor, &own) == 0 && stat(path.c_str(), &original) == 0 &&
                        own.st_dev == original.st_dev && own.st_ino == original.st_ino;
  return isIntact ? descriptor : ::open(path.c_str(), mode | O_CLOEXEC | O_NOCTTY);
}

/// What cannot be read is left out; a launch will say what is wrong with it.
analysis::debugger::Modules readProgram(const std::string& path) {
  analysis::debugger::Modules modules;
  try {
    std::string file = config::readFile(path);
    for (const std::string& text :
         file.starts_with(ELFMAG) ? loader::ptxInFile(std::move(file)) : std::vector<std::string>{}) {
      if (!loader::isDeviceRuntime(text)) modules.push_back(std::make_shared<const ptx::Module>(ptx::parse(text)));
    }
  } catch (const config::Error&) {
  } catch (const ptx::Error&) {
  }
  return modules;
}

}  // namespace

DebugChannel DebugChannel::open() {
  const int input = fcntl(STDIN_FILENO, F_DUPFD, kFirstDescriptor);
  const int output = fcntl(STDOUT_FILENO, F_DUPFD, kFirstDescriptor);
  const int requests = memfd_create("requests", MFD_CLOEXEC);
  const int history = memfd_create("history", MFD_CLOEXEC);
  if (input < 0 || output < 0 || requests < 0 || history < 0)
    throw config::Error("the debugger needs an open stdin and stdout");
  setenv(kDebugChannelVariable, fmt::format("{} {} {} {} {}", getpid(), input, output, requests, history).c_str(), 1);
  return inherit();
}

DebugChannel DebugChannel::inherit() {
  const char* text = std::getenv(kDebugChannelVariable);
  if (text == nullptr) text = runVariable(kDebugChannelVariable);
  int launcher = 0;
  int input = 0;
  int output = 0;
  int requests = 0;
  int history = 0;
  if (text == nullptr || std::sscanf(text, "%d %d %d %d %d", &launcher, &input, &output, &requests, &history) != 5)
    return {};
  return {recover(launcher, input, O_RDONLY), recover(launcher, output, O_WRONLY | O_APPEND),
          pathOf(launcher, requests), pathOf(launcher, history)};
}

analysis::debugger::Session::Options DebugChannel::sessionOptions(const std::filesystem::path& libraryFolder,
                                                                  std::string program) const {
  return {{input, output, libraryFolder / "cudaemu/editor.so", historyFile},
          [path = std::move(program)] { return readProgram(path); },
          agendaFile};
}

}  // namespace cudaemu::run
