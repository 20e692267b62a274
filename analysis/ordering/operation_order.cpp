#include "analysis/ordering/operation_order.h"

#include "emulator/tool/launch.h"

namespace cudaemu::analysis {
namespace {

using emulator::Operation;

template <class Task>
bool is(const Operation& operation) {
  return operation.kind == Operation::Kind::Task && dynamic_cast<const Task*>(&operation) != nullptr;
}

}  // namespace

void OperationOrder::onSubmit(Operation& operation, std::span<const emulator::OperationPtr> predecessors) {
  const std::scoped_lock lock(mutex);
  const bool isFromDevice = emulator::DeviceWork::isSubmitting();
  auto step = std::make_shared<OrderedOperation>(OrderedOperation{
      isFromDevice ? Clock() : host_, {}, operation.kind, operation.stream, operation.serial, operation.caller, {}});
  step->isFromDevice = isFromDevice;
  if (const auto* copy = dynamic_cast<const emulator::Copy*>(&operation))
    step->isPageableUpload = copy->pageable == emulator::Copy::Pageable::Upload;
  if (!isFromDevice) step->clock.join(hostCalls_);
  if (const auto* launch = dynamic_cast<const emulator::Launch*>(&operation)) {
    step->image = launch->kernel().image().weak_from_this();
    step->kernel = &launch->kernel();
  }
  for (const emulator::OperationPtr& predecessor : predecessors) {
    if (!predecessor || !predecessor->note) continue;
    OrderedOperationPtr before = stepOf(*predecessor);
    step->clock.join(before->clock);
    if (&predecessor == predecessors.data()) step->link = before->link;
    if (!before->isSettled) step->unsettled.push_back(std::move(before));
  }
  step->isSettled =
      step->unsettled.empty() && !is<emulator::ValueWait>(operation) && !is<emulator::DeviceWork>(operation);
  operation.note = step;
  if (operation.kind == Operation::Kind::HostFunction) ++unfinishedHostCalls_;
  if (operation.kind == Operation::Kind::Marker) return;
  // A `DeviceWork` touches nothing itself, and leaves its predecessor's chain to the work that it submits.
  if (!is<emulator::DeviceWork>(operation)) chains_.add(*step);
  if (auto* call = dynamic_cast<emulator::HostCall*>(&operation)) watchForStart(*call);
}

/// A host function may signal a host thread by any means, so whatever the host does from its start may follow it.
void OperationOrder::watchForStart(emulator::HostCall& call) {
  call.onBegin = [this, &call] {
    rightOfWay.giveWay();
    const std::scoped_lock lock(mutex);
    stepOf(call)->addTo(hostCalls_);
  };
}

void OperationOrder::onComplete(Operation& operation) {
  const std::scoped_lock lock(mutex);
  OrderedOperation& step = *stepOf(operation);
  step.settle();
  if (operation.kind == Operation::Kind::HostFunction) --unfinishedHostCalls_;
  if (operation.kind != Operation::Kind::Task) return;
  if (const auto* wait = dynamic_cast<const emulator::ValueWait*>(&operation); wait != nullptr && wait->mayFollowHost) {
    step.clock.join(host_);
    step.clock.join(hostCalls_);
  }
  if (const auto* work = dynamic_cast<const emulator::DeviceWork*>(&operation); work != nullptr && work->latest())
    stepOf(*work->latest())->addTo(step.clock);
}

Clock OperationOrder::knownToHost() const {
  Clock known = host_;
  known.join(hostCalls_);
  return known;
}

/// A host function could start a thread, so the threads are counted only once none is left.
void OperationOrder::foreseeHostWait(const Operation& operation, bool (*isOnlyThread)()) {
  const std::scoped_lock lock(mutex);
  awaited_ = unfinishedHostCalls_ == 0 && isOnlyThread() ? stepOf(operation) : nullptr;
}

void OperationOrder::onHostWait(const Operation& operation) {
  const std::scoped_lock lock(mutex);
  if (operation.note) host_.join(stepOf(operation)->clock);
}

}  // namespace cudaemu::analysis
