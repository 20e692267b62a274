#include "ocelot_like/device/stream.h"

#include <algorithm>
#include <utility>

#include "ocelot_like/device/capture.h"
#include "ocelot_like/device/host_findings.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/thread_state.h"

namespace cudaemu::device {
namespace {

using emulator::OperationPtr;

/// A stream takes at least this many calls, and at most twice as many, before the next blocks. A GPU takes about 1,000.
constexpr unsigned kQueueDepth = 2048;

}  // namespace

Stream::Stream(Context& owner, Kind which, int urgency)
    : context(owner), kind(which), priority(urgency), id(which == Kind::Legacy ? 0 : ++state().streamsMade) {
  attributes[cudaLaunchAttributePriority].priority = priority;
  if (kind != Kind::Legacy || ++state().legacyStreamsMade > 1) state().hasConcurrency = true;
}

Stream::~Stream() { context.remove(*this); }

std::shared_ptr<Stream> Stream::of(cudaStream_t handle) {
  Context::requireUsable();
  if (auto stream = handle == nullptr ? nullptr : tryFind<Stream>(handle)) return stream;
  Context& current = Context::current();
  if (handle == nullptr) handle = thisThread().call.isPerThread ? cudaStreamPerThread : cudaStreamLegacy;
  if (handle == cudaStreamLegacy) return share(current.legacyStream());
  if (handle == cudaStreamPerThread) {
    std::shared_ptr<Stream>& own = thisThread().streams[&current];
    if (!own) own = std::make_shared<Stream>(current, Kind::Blocking);
    return own;
  }
  reportMisuse({.what = "is given a stream that does not exist",
                .note = "It was never created, was destroyed, or did not survive a reset of its device."});
  fail(cudaErrorInvalidResourceHandle);
}

std::vector<OperationPtr> Stream::predecessors() const {
  std::vector<OperationPtr> operations;
  if (last_) operations.push_back(last_);
  if (kind == Kind::Legacy) context.addBlockingWork(operations);
  const OperationPtr& legacy = context.legacyStream().last_;
  if (isBlocking() && legacy && (!last_ || legacy->serial > last_->serial)) operations.push_back(legacy);
  return operations;
}

Overlap Stream::overlapOfNext(bool overlapsLastKernel) const {
  Overlap overlap{predecessors()};
  if (overlap_) {
    std::erase(overlap.ends, last_);
    overlap.ends.insert(overlap.ends.end(), overlap_->ends.begin(), overlap_->ends.end());
    overlap.prerequisites = overlap_->prerequisites;
  } else if (overlapsLastKernel && lastKernel_) {
    std::erase(overlap.ends, last_);
    overlap.prerequisites.push_back({lastKernel_, true});
  }
  return overlap;
}

OperationPtr Stream::enqueue(Work work) {
  const emulator::HostStack site = caller();
  if (capture) {
    capture->append(*this, std::move(work), site);
    return nullptr;
  }
  OperationPtr end = enqueueDirectly([&](Placement placement) {
    if (overlap_ || (lastKernel_ && overlapsPredecessor(work))) placement.overlap = overlapOfNext(true);
    return submit(work, site, std::move(placement));
  });
  if (isKernel(work) && end == last_) lastKernel_ = end;
  return end;
}

OperationPtr Stream::enqueueDirectly(const std::function<OperationPtr(Placement)>& submit) {
  requireNoCapture();
  requireNoImplicitCapture();
  throttle();
  const OperationPtr before = last_;
  OperationPtr end = submit({context, id, predecessors()});
  // Deferred work may wait as it is submitted, which lets another thread use the stream.
  context.noteWork(*this, std::exchange(last_, last_ == before ? end : submitMarker(std::array{last_, end}, id)));
  lastKernel_.reset();
  overlap_.reset();
  return end;
}

void Stream::throttle() {
  if (++sinceMilestone_ < kQueueDepth) return;
  sinceMilestone_ = 0;
  waitQuietlyFor(std::exchange(milestone_, last_));
}

void Stream::record(const std::shared_ptr<Event>& event, bool isExternal) {
  require(&event->context == &context, cudaErrorInvalidResourceHandle,
          "the event and the stream belong to different devices or contexts");
  require(capture || !isExternal, cudaErrorIllegalState);
  if (capture && !isExternal) {
    capture->requireValid();
    event->isCaptured = true;
    event->capture = capture;
    event->capturedNodes = capturedNodes;
    event->earlyEdges.clear();
    return;
  }
  event->isCaptured = false;
  event->capture.reset();
  if (capture) return void(enqueue(EventRecord{event}));
  enqueueDirectly([&](Placement placement) { return submit(EventRecord{event}, {}, std::move(placement)); });
  if (event->shared) shareRecord(*event);
}

void Stream::recordEarly(const std::shared_ptr<Event>& event, const cudaGraphEdgeData& edge) {
  const OperationPtr kernel = lastKernel_;
  record(event);
  if (capture) {
    for (cudaGraphNode_t node : capturedNodes) event->earlyEdges[node] = edge;
  } else if (kernel) {
    event->early = {lastKernel_ = kernel, edge.from_port == cudaGraphKernelNodePortProgrammatic};
  }
}

void Stream::waitForEvent(const std::shared_ptr<Event>& event, bool isExternal) {
  require(capture || !isExternal, cudaErrorIllegalState);
  if (const auto source = event->capture.lock(); source && !isExternal)
    return source->join(*this, event->capturedNodes, event->earlyEdges);
  if (event->isCaptured && event->capture.expired()) {
    if (capture) capture->isInvalidated = true;
    fail(cudaErrorInvalidValue, "the event was last recorded in a capture that has ended");
  }
  if (!capture) {
    if (event->shared) catchUp(*event);
    std::optional<Overlap> overlap;
    if (overlap_ || event->early) {
      overlap = overlapOfNext(false);
      event->early ? overlap->prerequisites.push_back(*event->early) : overlap->ends.push_back(event->recorded);
    }
    enqueueDirectly([&](Placement placement) { return submit(EventWait{event}, {}, std::move(placement)); });
    overlap_ = std::move(overlap);
  } else if (isExternal) {
    enqueue(EventWait{event});
  } else if (event->recorded) {
    capture->invalidate(cudaErrorStreamCaptureIsolation);
  }
}

void Stream::requireUnaffectedByCaptures() {
  requireNoCapture();
  requireNoImplicitCapture();
  Capture::requireNoneForbids();
}

void Stream::synchronize() {
  requireNoCapture();
  requireNoImplicitCapture();
  for (const OperationPtr& operation : kind == Kind::Legacy ? predecessors() : std::vector{last_}) waitFor(operation);
  context.settle();
}

bool Stream::query() {
  if (kind == Kind::Legacy ? !isIdle() : last_ && !last_->isComplete()) return false;
  synchronize();
  return true;
}

bool Stream::isIdle() const { return std::ranges::all_of(predecessors(), &emulator::Operation::isComplete); }

void Stream::requireNoCapture() {
  if (capture) capture->invalidate(cudaErrorStreamCaptureUnsupported);
}

void Stream::requireNoImplicitCapture() {
  if (kind != Kind::Legacy) return;
  for (const Stream* other : context.capturedStreams()) {
    if (other->isBlocking()) other->capture->invalidate(cudaErrorStreamCaptureImplicit);
  }
}

}  // namespace cudaemu::device
