#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "ocelot_like/launcher/options.h"
#include "ocelot_like/run/outcome.h"
#include "ocelot_like/run/stale_reports.h"

namespace cudaemu::launcher {
namespace {

struct Command {
  std::string_view name;
  std::string_view usage;
  std::string_view help;
  int (*perform)(const Arguments&);
  std::optional<Operands> reportsOn{};  ///< If it writes reports.
};

// clang-format off
constexpr Command kCommands[] = {
    {"run", "[OPTIONS] [--] PROGRAM [ARGS]", "run a program and its children on the emulator", run, Operands::Command},
    {"debug", "[OPTIONS] [--] PROGRAM [ARGS]", "the same, under the kernel debugger", debug, Operands::Command},
    {"ptx", "[--kernels | --cfg] FILE", "print the PTX in a file, its kernels, or its control flow", showPtx},
    {"trace", "DIR [--launch|--block|--warp N]", "check a trace folder and print its summary, or one warp", showTrace},
    {"nvcc", "ARGS", "run nvcc so that it keeps PTX and line information", compile},
    {"build", "[OPTIONS] [--] COMMAND", "run a Make or CMake build with nvcc wrapped in that way", build, Operands::Command},
    {"doctor", "[PROGRAM]", "check the installation, or whether a program can run", doctor},
    {"report", "IN.json... [--report OUT]", "merge reports, and print or convert them", mergeReports, Operands::Files},
    {"config", "[OPTIONS]", "print the configuration in force, and where it came from", showConfiguration},
};
// clang-format on

void printHelp(FILE* stream) {
  fmt::print(stream, "cudaemu runs CUDA programs on the CPU, and finds their races and memory bugs.\n\nCommands:\n");
  for (const Command& command : kCommands)
    fmt::print(stream, "  cudaemu {:40}{}\n", fmt::format("{} {}", command.name, command.usage), command.help);
  fmt::print(stream, "\n{}", describeOptions());
}

int dispatch(const Arguments& words) {
  if (words.empty() || words[0] == "--help" || words[0] == "-h" || words[0] == "help") {
    printHelp(words.empty() ? stderr : stdout);
    return words.empty() ? config::kBadUsageStatus : 0;
  }
  if (words[0] == "--version") {
    fmt::print("cudaemu {}\n", CUDAEMU_VERSION);
    return 0;
  }
  const Command* command = std::ranges::find(kCommands, words[0], &Command::name);
  if (command == std::end(kCommands))
    throw config::Error(fmt::format("there is no command '{}'; see cudaemu --help", words[0]));
  if (words.size() == 2 && (words[1] == "--help" || words[1] == "-h") && command->name != "nvcc") {
    printHelp(stdout);
    return 0;
  }
  const Arguments arguments(words.begin() + 1, words.end());
  const auto start = std::filesystem::file_time_type::clock::now();
  try {
    return command->perform(arguments);
  } catch (const std::exception& error) {
    if (command->reportsOn)
      run::replaceStaleReports(reportsAskedFor(arguments, *command->reportsOn), error.what(), start);
    throw;
  }
}

}  // namespace
}  // namespace cudaemu::launcher

int main(int argc, char** argv) {
  try {
    return cudaemu::launcher::dispatch({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    cudaemu::run::say(error.what());
    return cudaemu::config::kBadUsageStatus;
  }
}
