// How a Grid puts its launch on trial, and what follows from the verdict. See `emulator/tool/screen.h`.

#include <algorithm>

#include "emulator/execution/cluster.h"
#include "emulator/execution/decode.h"
#include "emulator/execution/grid.h"
#include "emulator/host/clock.h"
#include "emulator/scheduling/scheduler.h"

namespace cudaemu::emulator {

void Grid::castObservers() {
  using Role = LaunchObserver::Role;
  // Those that joined an earlier trial go back to their places.
  for (size_t n = 0; n < observers_.size(); ++n) {
    const auto own = std::ranges::find(watches_, watchers_[n], &Watch::tool);
    if (own != watches_.end()) own->observer = std::move(observers_[n]);
  }
  observers_.clear();
  watchers_.clear();

  Trial trial;
  std::vector<std::pair<Role, size_t>> roles;  // Each with the number of stand-ins so far.
  for (const Watch& watch : watches_) {
    const Role role = watch.observer->roleIn(trial);
    roles.emplace_back(role, trial.standIns.size());
  }
  screen_ = std::ranges::count(roles, Role::Forbids, &std::pair<Role, size_t>::first) == 0 ? trial.screen : nullptr;
  const auto add = [&](Watch& watch) {
    watchers_.push_back(watch.tool);
    observers_.push_back(std::move(watch.observer));
  };
  for (size_t n = 0, standIn = 0; n < watches_.size(); ++n) {
    if (screen_ == nullptr || roles[n].first == Role::Joins) add(watches_[n]);
    while (screen_ != nullptr && standIn < roles[n].second) add(trial.standIns[standIn++]);
  }
  program_ = programFor(kernel_, watchers_);
}

bool Grid::beginsAgain() {
  if (screen_ == nullptr) return false;
  for (const auto& cluster : clusters_) cluster->end();
  if (screen_->passes()) {
    if (!heldText_.empty()) device_.print(heldText_);
    return false;
  }
  screen_->undo();
  for (const auto& observer : observers_) observer->onUndo();
  heldText_.clear();
  hasFailedTrial_ = false;
  clearRun();
  castObservers();
  return true;
}

void Grid::print(std::string_view text) {
  constexpr size_t kMostHeld = 1 << 20;
  if (screen_ == nullptr) return device_.print(text);
  const std::scoped_lock lock(mutex_);
  if ((heldText_ += text).size() > kMostHeld) failTrial();
}

/// The launch may be waiting for work that its trial keeps from running. If it cannot poll it is more likely just long.
bool Grid::holdsOthersUp() {
  constexpr int64_t kPatience = 50'000'000;
  const int64_t time = steadyNanoseconds();
  if (std::exchange(endedAtLastLook_, ended_) != ended_ || !device_.machine.scheduler.hasOtherWork(*this))
    holdingSince_ = time;
  return time - holdingSince_ > (program_->polls ? 1 : 40) * kPatience;
}

}  // namespace cudaemu::emulator
