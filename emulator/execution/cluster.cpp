#include "emulator/execution/cluster.h"

#include <algorithm>

#include "emulator/execution/launch.h"

namespace cudaemu::emulator {

Cluster::Cluster(Launch& launch) : launch_(launch) {
  for (unsigned rank = 0; rank < launch.config().cluster.volume(); ++rank) blocks_.emplace_back(launch, *this, rank);
}

void Cluster::start(uint64_t number) {
  const Dim3 shape = launch_.config().cluster;
  number_ = number;
  index_ = launch_.clusterGrid().locate(number);
  for (Block& block : blocks_) {
    const Dim3 within = shape.locate(block.rank);
    block.start({index_.x * shape.x + within.x, index_.y * shape.y + within.y, index_.z * shape.z + within.z});
  }
}

Outcome Cluster::run() {
  Outcome outcome = Outcome::Done;
  for (Block& block : blocks_) {
    if (block.run() != Outcome::Done) outcome = Outcome::Waiting;
    if (blocks_.size() > 1) block.drainLog(false);
  }
  if (outcome == Outcome::Done || launch_.mustStop()) return outcome;
  const auto canRun = [](const Block& block) {
    return std::ranges::any_of(block.warps(), [](const Warp& warp) {
      return warp.status() == Warp::Status::Ready || warp.status() == Warp::Status::Yielded;
    });
  };
  if (std::ranges::none_of(blocks_, canRun)) {
    reportStall(FaultKind::Deadlock);
  } else if (launch_.isOverdue()) {
    reportStall(FaultKind::Timeout);
  }
  return Outcome::Waiting;
}

void Cluster::end() {
  for (Block& block : blocks_) block.end();
}

void Cluster::reportStall(FaultKind kind) {
  for (Block& block : blocks_) {
    if (block.liveWarps() == 0) continue;
    const Warp& warp = block.warps()[firstLane(block.liveWarps())];
    const Split& split = warp.splits().front();
    const bool isParked = split.state != Split::State::Ready && split.state != Split::State::Yielded;
    return launch_.report(warp, {.kind = kind, .site = split.op[isParked ? -1 : 0].site, .lanes = split.lanes});
  }
}

}  // namespace cudaemu::emulator
