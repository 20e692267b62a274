// Streams, events, callbacks and stream capture.

#include <algorithm>
#include <utility>

#include "ocelot_like/api/runtime/undeclared.h"
#include "ocelot_like/device/capture.h"
#include "ocelot_like/device/host_findings.h"
#include "ocelot_like/device/launch_attributes.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/thread_state.h"

using namespace cudaemu::device;
using namespace cudaemu::api;

namespace {

std::shared_ptr<Event> eventOf(cudaEvent_t handle) {
  if (auto event = tryFind<Event>(handle)) return event;
  reportMisuse({.what = "is given an event that does not exist",
                .note = "It was never created, was destroyed, or did not survive a reset of its device."});
  fail(cudaErrorInvalidResourceHandle);
}

/// For the calls that look at an event from the host.
std::shared_ptr<Event> uncapturedEventOf(cudaEvent_t handle) {
  std::shared_ptr<Event> event = eventOf(handle);
  require(!event->isCaptured, event->capture.expired() ? cudaErrorInvalidValue : cudaErrorCapturedEvent);
  if (event->shared) catchUp(*event);
  return event;
}

/// For those that wait for it or query it, which also breaks captures.
std::shared_ptr<Event> waitableEventOf(cudaEvent_t handle) {
  if (const auto capture = eventOf(handle)->capture.lock()) capture->invalidate(cudaErrorCapturedEvent);
  Capture::requireNoneForbids();
  return uncapturedEventOf(handle);
}

/// For the queries that a stream does not answer while it is being captured.
std::shared_ptr<Stream> uncapturedStreamOf(cudaStream_t handle) {
  std::shared_ptr<Stream> stream = Stream::of(handle);
  stream->requireNoCapture();
  return stream;
}

void addCaptureDependencies(Stream& stream, std::span<const cudaGraphNode_t> nodes, const cudaGraphEdgeData* data) {
  EarlyEdges earlyEdges;
  for (size_t n = 0; data != nullptr && n < nodes.size(); ++n) {
    if (data[n].from_port != cudaGraphKernelNodePortDefault) earlyEdges[nodes[n]] = data[n];
  }
  stream.capture->join(stream, {nodes.begin(), nodes.end()}, earlyEdges);
}

void requireComplete(const Event& event) {
  require(!event.recorded || event.recorded->isComplete(), cudaErrorNotReady);
  waitFor(event.recorded);
  event.context.settle();
}

}  // namespace

cudaError_t cudaDeviceGetStreamPriorityRange(int* leastPriority, int* greatestPriority) {
  return call([&] {
    setIfAsked(leastPriority, kLeastPriority);
    setIfAsked(greatestPriority, kGreatestPriority);
  });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned flags, int priority) {
  return call([&] {
    Context& context = Context::current();
    require(pStream != nullptr && flags <= cudaStreamNonBlocking);
    *pStream = std::make_shared<Stream>(context, flags == 0 ? Stream::Kind::Blocking : Stream::Kind::NonBlocking,
                                        std::clamp(priority, kGreatestPriority, kLeastPriority))
                   ->publish(&context);
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned flags) {
  return cudaStreamCreateWithPriority(pStream, flags, 0);
}

cudaError_t cudaStreamCreate(cudaStream_t* pStream) { return cudaStreamCreateWithPriority(pStream, 0, 0); }

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return call([&] {
    Stream::of(stream);
    find<Stream>(stream)->retire();
  });
}

cudaError_t cudaStreamGetPriority(cudaStream_t hStream, int* priority) {
  return call([&] { at(priority) = Stream::of(hStream)->attributes[cudaLaunchAttributePriority].priority; });
}

cudaError_t cudaStreamGetFlags(cudaStream_t hStream, unsigned* flags) {
  return call(
      [&] { at(flags) = uncapturedStreamOf(hStream)->kind == Stream::Kind::NonBlocking ? cudaStreamNonBlocking : 0; });
}

cudaError_t cudaStreamGetId(cudaStream_t hStream, unsigned long long* streamId) {
  return call([&] { at(streamId) = reinterpret_cast<uintptr_t>(uncapturedStreamOf(hStream)->handle().value); });
}

cudaError_t cudaStreamGetDevice(cudaStream_t hStream, int* device) {
  return call([&] { at(device) = uncapturedStreamOf(hStream)->context.device.ordinal; });
}

cudaError_t cudaStreamGetAttribute(cudaStream_t hStream, cudaStreamAttrID attr, cudaStreamAttrValue* value_out) {
  return call([&] {
    requireAttribute(kOfStream, attr);
    at(value_out) = valueIn(Stream::of(hStream)->attributes, attr);
  });
}

cudaError_t cudaStreamSetAttribute(cudaStream_t hStream, cudaStreamAttrID attr, const cudaStreamAttrValue* value) {
  return call([&] {
    requireAttribute(kOfStream, attr, at(value));
    cudaStreamAttrValue& kept = Stream::of(hStream)->attributes[attr];
    kept = at(value);
    if (attr == cudaLaunchAttributePriority)
      kept.priority = std::clamp(kept.priority, kGreatestPriority, kLeastPriority);
  });
}

cudaError_t cudaStreamCopyAttributes(cudaStream_t dst, cudaStream_t src) {
  return call([&] {
    require(&Stream::of(dst)->context == &Stream::of(src)->context);
    Stream::of(dst)->attributes = Stream::of(src)->attributes;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call([&] {
    if (!thisThread().contexts.empty()) Context::currentEvenIfFaulty().settle();
    const auto queue = Stream::of(stream);
    queue->requireUnaffectedByCaptures();
    queue->synchronize();
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return call([&] {
    const auto queue = Stream::of(stream);
    queue->requireUnaffectedByCaptures();
    require(queue->query(), cudaErrorNotReady);
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return call([&] {
    require(flags <= cudaEventWaitExternal);
    Stream::of(stream)->waitForEvent(eventOf(event), flags != 0);
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void* userData) {
  return call([&] {
    const auto queue = Stream::of(stream);
    queue->enqueue(hostFunction({fn, userData}, queue->context));
  });
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* userData, unsigned flags) {
  return call([&] {
    const auto queue = Stream::of(stream);
    require(callback != nullptr && flags == 0);
    queue->requireNoCapture();
    queue->enqueue(HostWork{[=, &context = queue->context] { callback(stream, context.stickyError(), userData); }});
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return call([&] {
    const bool lacksTiming = (flags & cudaEventDisableTiming) != 0;
    require(event != nullptr && flags < 2 * cudaEventInterprocess && (flags < cudaEventInterprocess || lacksTiming));
    *event = std::make_shared<Event>(flags)->publish(&Context::current());
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return call([&] { eventOf(event)->retire(); });
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return call([&] {
    require(flags <= cudaEventRecordExternal);
    Stream::of(stream)->record(eventOf(event), flags != 0);
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call([&] { Stream::of(stream)->record(eventOf(event)); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return call([&] { requireComplete(*waitableEventOf(event)); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call([&] {
    const auto found = waitableEventOf(event);
    waitFor(found->recorded);
    found->context.settle();
  });
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  return call([&] {
    const std::array events{uncapturedEventOf(start), uncapturedEventOf(end)};
    for (const auto& event : events)
      require(event->recorded && (event->flags & cudaEventDisableTiming) == 0, cudaErrorInvalidResourceHandle);
    require(&events[0]->context == &events[1]->context, cudaErrorInvalidResourceHandle);
    for (const auto& event : events) requireComplete(*event);
    at(ms) = static_cast<float>(events[1]->recorded->completionTime() - events[0]->recorded->completionTime()) / 1e6F;
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return call([&] { Capture::begin(*Stream::of(stream), std::make_shared<Graph>(), mode); });
}

cudaError_t cudaStreamBeginCaptureToGraph(cudaStream_t stream, cudaGraph_t graph, const cudaGraphNode_t* dependencies,
                                          const cudaGraphEdgeData* dependencyData, size_t numDependencies,
                                          cudaStreamCaptureMode mode) {
  return call([&] {
    const auto nodes = listOf(dependencies, numDependencies);
    const auto queue = Stream::of(stream);
    const auto target = find<Graph>(graph, cudaErrorInvalidValue);
    target->nodesOf(nodes);
    Capture::begin(*queue, target, mode);
    addCaptureDependencies(*queue, nodes, dependencyData);
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  return call([&] {
    setIfAsked(pGraph, nullptr);
    const std::shared_ptr<Graph> graph = Capture::end(*Stream::of(stream));
    if (pGraph != nullptr) *pGraph = graph->isEmbedded() ? graph->handle() : graph->publish();
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return call([&] {
    require(static_cast<unsigned>(at(mode)) <= cudaStreamCaptureModeRelaxed);
    std::swap(*mode, thisThread().captureMode);
  });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* captureStatus_out,
                                     unsigned long long* id_out, cudaGraph_t* graph_out,
                                     const cudaGraphNode_t** dependencies_out, const cudaGraphEdgeData** edgeData_out,
                                     size_t* numDependencies_out) {
  return call([&] {
    const auto queue = Stream::of(stream);
    at(captureStatus_out) = cudaStreamCaptureStatusNone;
    if (queue->kind == Stream::Kind::Legacy) {
      for (const Stream* other : queue->context.capturedStreams())
        require(!other->isBlocking(), cudaErrorStreamCaptureImplicit);
    }
    if (!queue->capture) return;
    Capture& capture = *queue->capture;
    *captureStatus_out = capture.isInvalidated ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
    require(dependencies_out != nullptr || edgeData_out == nullptr);
    capture.lentEdges.clear();
    for (cudaGraphNode_t node : queue->capturedNodes) {
      const auto early = queue->earlyEdges.find(node);
      const bool isPlain = early == queue->earlyEdges.end();
      require(isPlain || dependencies_out == nullptr || edgeData_out != nullptr, cudaErrorLossyQuery);
      capture.lentEdges.push_back(isPlain ? cudaGraphEdgeData{} : early->second);
    }
    setIfAsked(id_out, capture.id);
    setIfAsked(graph_out, capture.graph->handle());
    setIfAsked(dependencies_out, queue->capturedNodes.data());
    setIfAsked(edgeData_out, capture.lentEdges.data());
    setIfAsked(numDependencies_out, queue->capturedNodes.size());
  });
}

cudaError_t cudaStreamGetCaptureInfo_v2(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                                        cudaGraph_t* graph, const cudaGraphNode_t** dependencies, size_t* count) {
  return cudaStreamGetCaptureInfo(stream, status, id, graph, dependencies, nullptr, count);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* pCaptureStatus) {
  return cudaStreamGetCaptureInfo(stream, pCaptureStatus);
}

cudaError_t cudaStreamUpdateCaptureDependencies_v2(cudaStream_t stream, cudaGraphNode_t* dependencies,
                                                   const cudaGraphEdgeData* data, size_t count, unsigned flags) {
  return call([&] {
    const auto queue = Stream::of(stream);
    require(queue->capture != nullptr, cudaErrorIllegalState);
    require(flags <= cudaStreamSetCaptureDependencies);
    const auto given = listOf(dependencies, count);
    const NodeHandles nodes(given.begin(), given.end());
    queue->capture->graph->nodesOf(nodes);
    if (flags == cudaStreamSetCaptureDependencies) queue->capturedNodes.clear();
    addCaptureDependencies(*queue, nodes, data);
  });
}

cudaError_t cudaStreamUpdateCaptureDependencies_v1(cudaStream_t stream, cudaGraphNode_t* dependencies, size_t count,
                                                   unsigned flags) {
  return cudaStreamUpdateCaptureDependencies_v2(stream, dependencies, nullptr, count, flags);
}
