#include "ocelot_like/launcher/ending.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <thread>

#include "analysis/findings/text.h"
#include "ocelot_like/loader/elf_file.h"
#include "ocelot_like/run/outcome.h"
#include "ocelot_like/run/process_status.h"
#include "ocelot_like/run/time_limit.h"

namespace cudaemu::launcher {
namespace {

using namespace std::chrono_literals;
using run::ProcessStatus;
using Request = run::ProcessTable::Request;

/// For whatever is left running, and then for what may yet use CUDA.
constexpr auto kShortWait = 2s;
constexpr auto kLongWait = 8s;
/// For a process that has been asked to end.
constexpr auto kLastWords = 4s;

bool await(std::chrono::milliseconds patience, const std::function<bool()>& condition) {
  for (const auto end = std::chrono::steady_clock::now() + patience; !condition(); std::this_thread::sleep_for(10ms)) {
    if (std::chrono::steady_clock::now() >= end) return false;
  }
  return true;
}

/// Those that have called CUDA, and those whose program has device code.
size_t countCudaProcesses(const run::ProcessTable& table, const Orphans& orphans) {
  const std::vector<pid_t> members = table.members();
  std::set<pid_t> found(members.begin(), members.end());
  for (std::vector<pid_t> open = orphans.running(); !open.empty();) {
    const pid_t process = open.back();
    open.pop_back();
    if (loader::ElfFile(fmt::format("/proc/{}/exe", process).c_str()).hasDeviceCode()) found.insert(process);
    std::ranges::copy(ProcessStatus::of(process).children(), std::back_inserter(open));
  }
  return found.size();
}

bool hasWorkLeft(const Orphans& orphans) {
  return std::ranges::any_of(orphans.running(),
                             [](pid_t process) { return ProcessStatus::of(process).goesOnByItself(); });
}

/// No one can know whether a process will ever use CUDA. One that only waits for input, as a server does, is taken not
/// to. Gives whether all have ended or come to rest, unless it sets `signal` to one that cut the wait short.
bool awaitLeftovers(const run::ProcessTable& table, const Orphans& orphans, int& signal) {
  const auto isInterrupted = [&] { return (signal = takeInterruption()) != 0; };
  if (await(kShortWait, [&] { return isInterrupted() || (orphans.running().empty() && table.members().empty()); }))
    return true;
  int restingLooks = 0;  // One look may fall between a script's commands.
  return await(kLongWait, [&] {
    const bool rests = !hasWorkLeft(orphans) && countCudaProcesses(table, orphans) == 0;
    restingLooks = rests ? restingLooks + 1 : 0;
    return isInterrupted() || restingLooks == 5;
  });
}

void endMembers(const run::ProcessTable& table, std::chrono::milliseconds patience) {
  await(patience, [&] { return table.members().empty(); });
  for (const pid_t process : table.members()) kill(process, SIGKILL);
  await(kShortWait, [&] { return table.members().empty(); });
}

/// The children of each that ends become orphans in turn.
void endOrphans(const Orphans& orphans) {
  await(kShortWait, [&] {
    const std::vector<pid_t> running = orphans.running();
    for (const pid_t process : running) kill(process, SIGKILL);
    return running.empty();
  });
}

}  // namespace

void Stopper::look(const Ending& soFar) {
  if (configuration_.debug) return;
  isOutOfTime_ = run::isOutOfTime(configuration_);
  if (isOutOfTime_ || soFar.interrupts > 1) {
    table_.ask(isOutOfTime_ ? Request::TimeUp : Request::Interrupt);
    const bool endsItself = std::ranges::count(table_.members(), soFar.process) != 0;
    if (looksSinceStop_++ == 0 && !endsItself) kill(soFar.process, SIGTERM);
    if (looksSinceStop_ > kLastWords / run::kPollInterval) kill(soFar.process, SIGKILL);
  } else if (soFar.interruption != 0) {
    // Those that the signal ends give their account anyway.
    if (++looksSinceInterrupt_ == 2) table_.ask(Request::Account);
    if (looksSinceInterrupt_ == kShortWait / run::kPollInterval && soFar.interrupts != 0)
      run::say("the program handles Ctrl-C itself, and still runs; press it again to end the run now");
  }
}

Ending Stopper::amend(Ending ending) const {
  ending.isOutOfTime = isOutOfTime_;
  if (isOutOfTime_) ending.status = ending.signal = 0;
  return ending;
}

std::vector<std::string> settleEnding(const config::Configuration& configuration, const Ending& ending,
                                      const run::ProcessTable& table, const Orphans& orphans) {
  if (ending.isOutOfTime) {
    table.ask(Request::TimeUp);
    endMembers(table, kLastWords);
    endOrphans(orphans);
    return {run::describeTimeLimit(configuration)};
  }
  int signal = ending.signal != 0 ? ending.signal : ending.interruption;
  // At the debugger's prompt, an interrupt only stops the kernel.
  if (configuration.debug && ending.signal == 0 && signal == SIGINT) signal = 0;
  const bool isAtRest = signal == 0 && awaitLeftovers(table, orphans, signal);
  if (signal != 0) {
    if (ending.interruption != 0) table.ask(Request::Interrupt);
    endMembers(table, ending.interruption != 0 ? kLastWords : 2 * run::kPollInterval);
    return {fmt::format("{}: the program was {} by signal {} ({})", analysis::kUnfinished,
                        ending.signal != 0 ? "ended" : "interrupted", signal, strsignal(signal))};
  }
  const size_t left = countCudaProcesses(table, orphans);
  // The debugger says so itself when it ends a launch.
  std::vector<std::string> reasons = configuration.debug ? std::vector<std::string>{} : table.losses();
  if (left != 0) {
    reasons.push_back(
        fmt::format("the program ended before {} that it started, whose later findings are lost; wait for them",
                    analysis::counted(left, "CUDA process", "CUDA processes")));
  } else if (!isAtRest) {
    reasons.emplace_back(
        "the program left a process at work in the background, which may yet use CUDA; wait for it, or end it");
  } else if (const size_t others = orphans.running().size(); others != 0 && !configuration.quiet) {
    run::say(fmt::format("note: the program left {} running, whose later findings cannot change the exit status",
                         analysis::counted(others, "process", "processes")));
  }
  return reasons;
}

}  // namespace cudaemu::launcher
