#include "analysis/checks/races/shared_checker.h"

#include <utility>

#include "analysis/checks/races/race_log.h"

namespace cudaemu::analysis {

using emulator::Access;
using emulator::Synchronisation;

bool hasSharedMemory(const emulator::Launch& launch) {
  const emulator::SharedLayout& layout = launch.kernel().shared();
  return layout.staticBytes() + launch.config().dynamicSharedBytes != 0 || layout.usesReserved();
}

SharedChecker::SharedChecker(const emulator::Launch& launch, const KernelFacts& facts, Causality& causality,
                             CellChecker& checker, const RaceLog& log)
    : launch_(launch),
      causality_(causality),
      checker_(checker),
      log_(log),
      tensors_(launch, causality),
      barriersEndAll_(!facts.usesClusters && !facts.isAsynchronous && launch.config().cluster.volume() == 1),
      hasPeers_(launch.config().cluster.volume() > 1) {}

void SharedChecker::start(const emulator::BlockView& block, ClusterState& cluster) {
  block_ = &block;
  cluster_ = &cluster;
  if (block.rank == 0) {
    cluster.causality.clear();
    cluster.lifetimes.start();
    cluster.tensorAccesses.clear();
    if (cluster.shadow) cluster.shadow->start();
  }
  causality_.start(block, cluster.causality);
  tensors_.start(block, cluster.tensorAccesses, cluster.findings);
}

void SharedChecker::end() {
  // A block of a launch that has failed did not choose when to end.
  if (hasPeers_ && block_->liveWarps() == 0 && !launch_.mustStop()) cluster_->lifetimes.end(causality_);
  causality_.end();
  checker_.flush();
}

void SharedChecker::synchronise(const Synchronisation& event) {
  using enum Synchronisation::Kind;
  catchUp();  // What was put off must be checked before the order among threads changes.
  tensors_.endUsedLoads(event);
  if (event.kind == TensorMemory && cluster_->shadow) return tensors_.check(event);
  // The store of an `MbarrierRelease` stands for it.
  const bool usesMbarrier = event.kind >= MbarrierInit && event.kind <= MbarrierWait && event.kind != MbarrierRelease;
  if (event.site != nullptr && cluster_->shadow && usesMbarrier) checkMbarrier(event);
  causality_.synchronise(event);
}

void SharedChecker::check(const Access& access) {
  if (cluster_->shadow) return checkNow(access);
  causality_.access(access);
}

void SharedChecker::putOff(const Access& access) {
  if (!mayPutOff()) return checkNow(access);
  backlog_.append(access);
  if (backlog_.isFull()) catchUp();
}

void SharedChecker::catchUp() {
  for (const Access& access : backlog_.accesses()) checkNow(access);
  backlog_.clear();
}

void SharedChecker::closeInterval() {
  if (hasPutOff() && mayPutOff() && cluster_->shadow->screen(backlog_.accesses())) backlog_.clear();
  catchUp();
  if (barriersEndAll_ && std::exchange(isIntervalStarted_, false)) cluster_->shadow->forget();
}

void SharedChecker::checkNow(const Access& access) {
  isIntervalStarted_ = true;
  const Stamp stamp = causality_.access(access);
  if (hasPeers_) checkOwner(access, stamp);
  cluster_->shadow->check(*block_, access, checker_.recordOf(access, stamp), checker_);
}

void SharedChecker::checkOwner(const Access& access, const Stamp& stamp) {
  const Traits traits = log_.traitsOf(*access.site);
  const uint64_t address = access.address(emulator::firstLane(access.lanes));
  if (causality_.ownerOf(address) == stamp.block) {
    if (traits.purpose == Purpose::Poll) cluster_->lifetimes.poll(stamp.block);
    return;
  }
  const DevicePoint point{access.site, access.path, block_->index(),
                          access.warp * emulator::kWarpSize + emulator::firstLane(access.lanes)};
  const bool isStrongWrite = access.site->isStrong() && access.kind != emulator::AccessKind::Load;
  cluster_->lifetimes.reach(causality_, {address, stamp, access.lanes, point, isStrongWrite});
}

void SharedChecker::checkMbarrier(const Synchronisation& event) {
  const DevicePoint point{event.site, event.path, block_->index(),
                          event.warp * emulator::kWarpSize + emulator::firstLane(event.lanes)};
  const Lifetimes::Use use{event.barrier, causality_.now(event.warp), event.lanes, point};
  if (causality_.ownerOf(event.barrier) != use.stamp.block) cluster_->lifetimes.reach(causality_, use);
  event.kind == Synchronisation::Kind::MbarrierInit ? cluster_->lifetimes.initialiseMbarrier(causality_, use)
                                                    : cluster_->lifetimes.useMbarrier(causality_, use);
}

}  // namespace cudaemu::analysis
