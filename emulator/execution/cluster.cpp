#include "emulator/execution/cluster.h"

#include <algorithm>
#include <utility>

#include "emulator/execution/grid.h"
#include "emulator/execution/pacer.h"
#include "emulator/host/float_mode.h"

namespace cudaemu::emulator {

Cluster::Cluster(Grid& launch) : grid_(launch) {
  for (unsigned rank = 0; rank < launch.config().cluster.volume(); ++rank)
    blockViews_.push_back(&blocks_.emplace_back(launch, *this, rank));
  arrived_.resize(blocks_.size() * launch.warpsPerBlock());
}

void Cluster::pace(std::shared_ptr<Pacer> pacer) {
  if (pacer == pacer_) return;
  if (pacer_) pacer_->completeAll();
  pacer_ = std::move(pacer);
  for (Block& block : blocks_) block.pace(pacer_.get());
}

void Cluster::start(uint64_t number) {
  const Dim3 shape = grid_.config().cluster;
  number_ = number;
  index_ = grid_.clusterGrid().locate(number);
  for (Block& block : blocks_) {
    const Dim3 within = shape.locate(block.rank);
    block.start(index_.x * shape.x + within.x, index_.y * shape.y + within.y, index_.z * shape.z + within.z);
  }
}

void Cluster::arrive(Warp& warp) {
  arrived_[placeOf(warp)] |= warp.active;
  hasArrivals_ = true;
  if (arrived(warp) == warp.alive()) openIfComplete();
}

void Cluster::openIfComplete() {
  for (const Block& block : blocks_) {
    if (std::ranges::any_of(block.warps(), [&](const Warp& warp) { return (warp.alive() & ~arrived(warp)) != 0; }))
      return;
  }
  std::ranges::fill(arrived_, 0);
  hasArrivals_ = false;
  noteProgress();
  for (Block& block : blocks_) {
    block.drainLog(false);
    for (Warp& warp : block.warps()) warp.release(Block::kClusterBarrier);
  }
  const auto live = std::ranges::find_if(blocks_, &Block::liveWarps);
  if (live != blocks_.end())
    live->announce({.kind = Synchronisation::Kind::ClusterOpen}, grid_.program().synchronisationWatchers);
}

Outcome Cluster::runRound() {
  if (pacer_ && pacer_->isSpent()) pace(nullptr);
  if (pacer_ && pacer_->beginRound(*this)) noteProgress();
  Outcome outcome = Outcome::Done;
  for (Block& block : blocks_) {
    if (block.run() != Outcome::Done) outcome = Outcome::Waiting;
    if (blocks_.size() > 1) block.drainLog(false);
  }
  return outcome;
}

Outcome Cluster::run() {
  // A pipeline within the cluster keeps its worker, and so its cache, but not for ever.
  constexpr unsigned kMostRounds = 4096;
  if (const auto flags = std::exchange(floatFlags_, std::nullopt)) setFloatFlags(*flags);
  Outcome outcome = runRound();
  for (unsigned round = 1; std::exchange(progressed_, false) && round < kMostRounds; ++round) {
    if (outcome != Outcome::Done && !grid_.mustStop()) outcome = runRound();
  }
  if (outcome == Outcome::Done || grid_.mustStop()) return outcome;
  floatFlags_ = floatFlags();
  const auto canRun = [](const Block& block) {
    return std::ranges::any_of(block.warps(), [](const Warp& warp) {
      return warp.status() == Warp::Status::Ready || warp.status() == Warp::Status::Yielded;
    });
  };
  if (std::ranges::none_of(blocks_, canRun)) {
    reportStall(FaultKind::Deadlock);
  } else if (grid_.isOverdue()) {
    reportStall(FaultKind::Timeout);
  }
  return Outcome::Waiting;
}

void Cluster::end() {
  for (Block& block : blocks_) block.end();
}

void Cluster::rest() {
  for (Block& block : blocks_) {
    if (block.screen != nullptr) block.screen->rest();
  }
}

const Warp& Cluster::firstWarp() const {
  const Block& block = *std::ranges::find_if(blocks_, &Block::liveWarps);
  return block.warps()[firstLane(block.liveWarps())];
}

void Cluster::reportStall(FaultKind kind) {
  const Warp& warp = firstWarp();
  const Split& split = warp.splits().front();
  grid_.report(warp, {.kind = kind, .site = &split.site(), .lanes = split.lanes});
  if (const auto& tell = grid_.device().machine.onLongWait; tell && !grid_.hasFailedTrial()) tell(warp, true);
}

}  // namespace cudaemu::emulator
