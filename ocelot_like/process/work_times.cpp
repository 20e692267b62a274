#include "ocelot_like/process/work_times.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <cmath>
#include <ranges>
#include <utility>

#include "analysis/common/names.h"
#include "analysis/findings/text.h"
#include "emulator/scheduling/computation.h"
#include "ocelot_like/process/reporter.h"
#include "ocelot_like/run/outcome.h"
#include "ocelot_like/run/time_limit.h"

namespace cudaemu::process {
namespace {

using emulator::Launch;
using emulator::Operation;

const Launch* asLaunch(const Operation* operation) {
  return operation != nullptr && operation->kind == Operation::Kind::Launch ? static_cast<const Launch*>(operation)
                                                                            : nullptr;
}

const emulator::Computation* asComputation(const Operation& operation) {
  return operation.kind == Operation::Kind::Task ? dynamic_cast<const emulator::Computation*>(&operation) : nullptr;
}

/// On a GPU, a library's work is a kernel too.
bool countsAsLaunch(const Operation& operation) {
  const emulator::Computation* computation = asComputation(operation);
  return computation != nullptr ? computation->countsAsLaunch : operation.kind == Operation::Kind::Launch;
}

std::string_view symbolOf(const Operation& operation) {
  if (const Launch* launch = asLaunch(&operation)) return launch->kernel().name();
  if (asComputation(operation) != nullptr && operation.caller.call != nullptr) return operation.caller.call;
  const bool isTransfer = operation.kind == Operation::Kind::Copy || operation.kind == Operation::Kind::Fill;
  return isTransfer ? "copies and memsets" : "other work in streams";
}

std::string shownName(const std::string& symbol) {
  constexpr size_t kLongestName = 60;
  if (symbol.find(' ') != std::string::npos) return symbol;
  return analysis::clipped(analysis::withShortNames(analysis::functionName(symbol) + "()"), kLongestName);
}

size_t hashOfShape(const emulator::LaunchConfig& config) {
  size_t hash = 0;
  for (const emulator::Dim3 size : {config.grid, config.block})
    boost::hash_combine(hash, std::tuple(size.x, size.y, size.z));
  return hash;
}

size_t hashOfArguments(const emulator::LaunchConfig& config) {
  return hashOfShape(config) ^ std::hash<std::string_view>()(
                                   {reinterpret_cast<const char*>(config.parameters.data()), config.parameters.size()});
}

std::string roughly(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", seconds);
  return seconds < 6000 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.0f} h", seconds / 3600);
}

}  // namespace

WorkTimes::Entry& WorkTimes::entryOf(const Operation& operation) {
  const std::string_view symbol = symbolOf(operation);
  const auto found = entries_.find(symbol);
  return found != entries_.end() ? found->second : entries_[std::string(symbol)];
}

void WorkTimes::onSubmit(Operation& operation, std::span<const emulator::OperationPtr> /*predecessors*/) {
  if (operation.kind == Operation::Kind::Marker) return;
  const std::scoped_lock lock(mutex_);
  if (open_++ == 0) chargedUntil_ = run::secondsSoFar();
  if (!countsAsLaunch(operation)) return;
  ++entryOf(operation).queued;
  ++queued_;
}

void WorkTimes::onComplete(Operation& operation) {
  constexpr size_t kMostArguments = 4096;
  if (operation.kind == Operation::Kind::Marker) return;
  std::unique_lock lock(mutex_);
  Entry& entry = entryOf(operation);
  const double now = run::secondsSoFar();
  const double seconds = now - std::exchange(chargedUntil_, now);
  entry.seconds += seconds;
  --open_;
  if (!countsAsLaunch(operation)) return;
  --entry.queued;
  --queued_;
  const Launch* launch = asLaunch(&operation);
  if (launch != nullptr && launch->runs() == 0) return;
  ++entry.launches;
  entry.secondsSince += seconds;
  entry.lastSeconds = seconds;
  entry.lastShape = launch == nullptr || launch->runs() > 1 ? 0 : hashOfShape(launch->config());
  const size_t hash = launch == nullptr ? 0 : hashOfArguments(launch->config());
  if (launch == nullptr || !entry.arguments.contains(hash)) {
    if (entry.arguments.size() < kMostArguments) entry.arguments.insert(hash);
    entry.lastWithNewArguments = entry.launches;
    entry.secondsSince = 0;
  }
  lock.unlock();
  reporter_.countLaunch();
}

/// For all that is queued. Until a launch shows its own pace, only one like it can tell. If it begins again after its
/// trial, it has a new pace.
std::optional<double> WorkTimes::secondsLeft(const Launch& running) {
  const double now = run::secondsSoFar();
  const double share = running.shareDone();
  if (const std::pair run{running.serial, running.runs()}; std::exchange(watched_, run) != run)
    std::tie(watchedSince_, shareAtFirst_) = std::pair(now, share);
  const Entry& own = entryOf(running);
  const auto meanOf = [](const Entry& entry) { return entry.seconds / static_cast<double>(entry.launches); };
  const double taken = now - chargedUntil_;
  double left = 0;
  if (share > shareAtFirst_) {
    left = (now - watchedSince_) / (share - shareAtFirst_) * (1 - share);
  } else if (running.runs() == 1 && own.lastShape == hashOfShape(running.config()) && taken < own.lastSeconds) {
    left = own.lastSeconds - taken;
  } else {
    return std::nullopt;
  }
  const double whole = taken + left;
  for (const auto& [symbol, entry] : entries_) {
    const uint64_t waiting = entry.queued - (&entry == &own ? 1 : 0);
    if (waiting == 0) continue;
    if (entry.launches == 0 && &entry != &own) return std::nullopt;
    left += static_cast<double>(waiting) * (&entry == &own ? whole : meanOf(entry));
  }
  return left;
}

std::string WorkTimes::describeActivity(const Operation* running) {
  const Launch* launch = asLaunch(running);
  const std::scoped_lock lock(mutex_);
  if (launch == nullptr || entryOf(*launch).queued == 0) return {};
  std::string text = shownName(launch->kernel().name());
  // Blocks are counted in batches, so a share of 0 says nothing of how far they are.
  const double percent = 100 * launch->shareDone();
  if (percent >= 1) {
    text += fmt::format(" at {:.0f}% of its blocks", std::floor(percent));
  } else {
    text += " for " + roughly(run::secondsSoFar() - chargedUntil_);
  }
  if (launch->runs() > 1) text += ", begun again for a closer check";
  if (queued_ > 1) text += fmt::format(", {} more queued", queued_ - 1);
  if (const std::optional<double> left = secondsLeft(*launch); left && *left >= 2)
    text += fmt::format(", about {} left for {}", roughly(*left), queued_ > 1 ? "these" : "it");
  return text;
}

std::string WorkTimes::account(const Operation* running) {
  constexpr size_t kMostRows = 6;
  const std::string activity = describeActivity(running);
  const std::scoped_lock lock(mutex_);
  const double total = run::secondsSoFar();
  const Entry* current = running == nullptr ? nullptr : &entryOf(*running);
  std::vector<std::pair<double, std::string>> rows;
  double onHost = total;
  for (const auto& [symbol, entry] : entries_) {
    const double seconds = entry.seconds + (&entry == current ? total - chargedUntil_ : 0);
    const std::string launches =
        entry.launches == 0 ? "" : ", " + analysis::counted(entry.launches, "launch", "launches");
    rows.emplace_back(seconds, shownName(symbol) + launches);
    onHost -= seconds;
  }
  rows.emplace_back(onHost, "the host, with the device idle");
  std::ranges::sort(rows, std::greater());
  std::string text = run::lineOf(fmt::format("where the {:.1f} s went:", total));
  for (const auto& [seconds, what] : rows | std::views::take(kMostRows)) {
    if (seconds >= total / 200)
      text += fmt::format("  {:7.1f} s {:3.0f}%  {}\n", seconds, 100 * seconds / total, analysis::printable(what));
  }
  return activity.empty() ? text : text + fmt::format("  It was running {}.\n", analysis::printable(activity));
}

std::string WorkTimes::adviseOnRepeats(double leastSeconds) {
  constexpr uint64_t kFewestRepeats = 10;
  const std::scoped_lock lock(mutex_);
  const decltype(entries_)::value_type* worst = nullptr;
  double seconds = 0;
  uint64_t kept = 0;
  for (const auto& each : entries_) {
    const Entry& entry = each.second;
    if (entry.launches - entry.lastWithNewArguments < kFewestRepeats) continue;
    seconds += entry.secondsSince;
    kept = std::max(kept, entry.lastWithNewArguments);
    if (worst == nullptr || entry.secondsSince > worst->second.secondsSince) worst = &each;
  }
  if (worst == nullptr || seconds < leastSeconds) return {};
  return fmt::format(
      "note: {} has run {} more times with arguments that it had before, and such repeats have taken {:.1f} s so far. "
      "--check-launches {} would save checking them, but miss a bug that needs their data",
      shownName(worst->first), worst->second.launches - worst->second.lastWithNewArguments, seconds, kept);
}

}  // namespace cudaemu::process
