#include "ocelot_like/process/host_watch.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "analysis/checks/sync/deadlock.h"
#include "analysis/common/names.h"
#include "analysis/findings/text.h"
#include "emulator/host/signals_blocked.h"
#include "emulator/tool/views.h"
#include "ocelot_like/process/exit.h"
#include "ocelot_like/process/reporter.h"
#include "ocelot_like/run/outcome.h"
#include "ocelot_like/run/terminal.h"

namespace cudaemu::process {
namespace {

using emulator::HostActivity;
using namespace std::chrono_literals;

constexpr auto kLookInterval = 50ms;
constexpr auto kLongestSilence = 3s;

std::string linesOf(const std::vector<analysis::FindingSite>& sites) {
  std::string text;
  for (const analysis::FindingSite& site : sites) {
    const analysis::StackFrame frame = analysis::shownFrame(site);
    std::string line =
        site.thread ? fmt::format("thread {} {}", analysis::toText(*site.thread), site.action) : site.action;
    if (!frame.file.empty()) line += " at " + analysis::placeOf(frame);
    if (!frame.function.empty()) line += fmt::format(" in {}()", frame.function);
    text += fmt::format("  {}\n", analysis::printable(analysis::withShortNames(line)));
  }
  return text;
}

}  // namespace

HostWatch::HostWatch(const config::Configuration& configuration, Reporter& reporter, emulator::Machine& machine)
    : patience_(std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(
          configuration.hostPatience > 0 ? std::min(configuration.hostPatience, 1e8) : 1e8))),
      reporter_(reporter),
      scheduler_(machine.scheduler) {
  if (configuration.debug) return;  // There the user holds things up, and can look.
  machine.onLongWait = std::bind_front(&HostWatch::noteWait, this);
  scheduler_.onStall = [this] {
    const std::scoped_lock lock(mutex_);
    start();
  };
}

void HostWatch::start() try {
  if (stops_ || isWatching_.exchange(true)) return;
  wake_.notify_one();
  if (thread_.joinable()) return;
  const emulator::SignalsBlocked blocked;
  thread_ = std::thread([this] { run(); });
} catch (const std::system_error&) {  // The next turn of the wait tries again.
  isWatching_ = false;
}

void HostWatch::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stops_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void HostWatch::noteQuery(const emulator::HostStack& caller) {
  const std::scoped_lock lock(mutex_);
  threads_[emulator::thisThread()].noteQuery(caller);
}

void HostWatch::keepSilent() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(describedEra_, scheduler_.era()) != describedEra_) deviceText_.clear();
}

void HostWatch::noteWait(const emulator::WarpView& warp, bool isDeadlocked) {
  const std::scoped_lock lock(mutex_);
  if (isDeadlocked) {
    hasDeadlocked_ = true;
    start();
  } else if (std::exchange(describedEra_, scheduler_.era()) != describedEra_ || deviceText_.empty()) {
    deviceText_ = fmt::format("{}() is still waiting, and no work on the device can end its wait\n{}",
                              analysis::printable(analysis::functionName(warp.launch().kernel().name())),
                              linesOf(analysis::whereThreadsWait(warp)));
  }
}

void HostWatch::run() {
  emulator::beginOwnThread(emulator::kPeriodicThread);
  for (std::unique_lock lock(mutex_); !stops_;) {
    wake_.wait(lock, [&] { return stops_ || isWatching_; });
    if (wake_.wait_for(lock, kLookInterval, [&] { return stops_; })) return;
    try {
      lookOnce();
    } catch (const std::bad_alloc&) {  // The next round tries again.
    }
  }
}

void HostWatch::lookOnce() {
  const bool isStalled = scheduler_.isStalled();
  if (!isStalled && !hasDeadlocked_) {
    isWatching_ = hasGivenUp_ = false;
    return;
  }
  if (std::exchange(era_, scheduler_.era()) != era_) {
    since_ = Clock::now();
    threads_.clear();
  }
  const Clock::duration patience =
      hasGivenUp_ && !isStalled ? std::min<Clock::duration>(patience_, kLongestSilence) : patience_;
  const Clock::duration waited = Clock::now() - since_;
  std::vector<HostActivity> activities;
  for (const emulator::ThreadId thread : emulator::programThreads()) {
    threads_[thread].look(thread);
    activities.push_back(threads_[thread].activity(patience / 2));
  }
  if (isStalled && waited > kLongestSilence) tell(activities);
  if (waited < patience) return;
  if (activities.empty() || std::ranges::any_of(activities, &HostActivity::mayHelp)) {
    hasDeadlocked_ = false;
  } else if (isStalled) {
    scheduler_.giveUpOnHost(era_, std::move(activities));
    hasGivenUp_ = true;
  } else {
    endProgram(activities);
  }
  era_ = 0;
}

void HostWatch::tell(const std::vector<HostActivity>& threads) {
  const std::string text = describedEra_ == era_
                               ? deviceText_
                               : "a stream is still waiting for a value, which no work on the device can write\n";
  if (!text.empty() && told_.insert(text).second)
    run::print("cudaemu: note: " + text + linesOf(analysis::whereHostIs(threads)));
}

void HostWatch::endProgram(const std::vector<HostActivity>& threads) {
  run::print("cudaemu: the program ends here, as it still waits for a kernel that was ended\n" +
             linesOf(analysis::whereHostIs(threads)));
  reporter_.abandonProgram("the program was ended while it waited for a kernel that could not finish");
}

}  // namespace cudaemu::process
