#include "ocelot_like/device/capture.h"

#include <algorithm>

#include "ocelot_like/device/launch_attributes.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/thread_state.h"

namespace cudaemu::device {
namespace {

/// Whether all captured work leads to the stream that began the capture.
bool isJoined(const Capture& capture) {
  std::vector<Node*> unvisited = capture.graph->nodesOf(capture.streams[0]->capturedNodes);
  std::set<const Node*> reached;
  while (!unvisited.empty()) {
    const Node* node = unvisited.back();
    unvisited.pop_back();
    if (!reached.insert(node).second) continue;
    for (const Edge& edge : node->dependencies) unvisited.push_back(edge.from);
  }
  return std::ranges::all_of(capture.streams, [&](const auto& stream) {
    return std::ranges::all_of(capture.graph->nodesOf(stream->capturedNodes),
                               [&](const Node* node) { return reached.contains(node); });
  });
}

}  // namespace

void Capture::begin(Stream& stream, std::shared_ptr<Graph> graph, cudaStreamCaptureMode mode) {
  require(mode >= cudaStreamCaptureModeGlobal && mode <= cudaStreamCaptureModeRelaxed);
  require(stream.kind != Stream::Kind::Legacy, cudaErrorStreamCaptureUnsupported,
          "the legacy stream cannot be captured");
  require(!stream.capture && !isUnderWayInto(*graph), cudaErrorIllegalState, "a capture has begun already");
  stream.capture = std::make_shared<Capture>();
  stream.capturedNodes.clear();
  stream.earlyEdges.clear();
  Capture& capture = *stream.capture;
  capture.graph = std::move(graph);
  capture.streams = {share(stream)};
  capture.mode = mode;
  capture.thread = &thisThread();
  capture.id = ++state().capturesBegun;
  state().openCaptures.push_back(&capture);
}

std::shared_ptr<Graph> Capture::end(Stream& stream) {
  const std::shared_ptr<Capture> capture = stream.capture;
  require(capture != nullptr, cudaErrorIllegalState);
  if (capture->streams[0].get() != &stream) capture->invalidate(cudaErrorStreamCaptureUnmatched);
  for (const auto& member : capture->streams) member->capture.reset();
  std::erase(state().openCaptures, capture.get());
  require(capture->mode == cudaStreamCaptureModeRelaxed || capture->thread == &thisThread(),
          cudaErrorStreamCaptureWrongThread, "another thread began the capture");
  capture->requireValid();
  require(isJoined(*capture), cudaErrorStreamCaptureUnjoined, "the first stream has not waited for all the others");
  return capture->graph;
}

bool Capture::isUnderWayInto(const Graph& graph) {
  return std::ranges::any_of(state().openCaptures, [&](const Capture* each) { return each->graph.get() == &graph; });
}

void Capture::requireNoneForbids() {
  const ThreadState& thread = thisThread();
  if (thread.captureMode == cudaStreamCaptureModeRelaxed) return;
  for (Capture* capture : state().openCaptures) {
    const bool forbids = capture->thread == &thread ? capture->mode != cudaStreamCaptureModeRelaxed
                                                    : capture->mode == cudaStreamCaptureModeGlobal &&
                                                          thread.captureMode == cudaStreamCaptureModeGlobal;
    if (forbids) capture->invalidate(cudaErrorStreamCaptureUnsupported);
  }
}

void Capture::append(Stream& stream, Work work, const emulator::HostStack& site) {
  requireValid();
  const bool overlaps = overlapsPredecessor(work);
  if (auto* kernel = std::get_if<KernelWork>(&work)) inheritAttributes(kernel->shape.attributes, stream.attributes);
  Node& node = graph->add(std::move(work), site, stream.context, stream.capturedNodes);
  for (Edge& edge : node.dependencies) {
    if (!isKernel(edge.from->work) || !isKernel(node.work)) continue;
    if (const auto early = stream.earlyEdges.find(edge.from->handle()); early != stream.earlyEdges.end()) {
      edge.data = early->second;
    } else if (overlaps) {
      edge.data = kProgrammaticEdge;
    }
  }
  stream.capturedNodes = {node.handle()};
  stream.earlyEdges.clear();
}

void Capture::join(Stream& stream, const NodeHandles& nodes, const EarlyEdges& earlyEdges) {
  requireValid();
  if (stream.kind == Stream::Kind::Legacy) invalidate(cudaErrorStreamCaptureImplicit);
  if (!stream.capture) {
    stream.capture = shared_from_this();
    stream.capturedNodes.clear();
    streams.push_back(share(stream));
  }
  if (stream.capture.get() != this) {
    stream.capture->isInvalidated = true;
    invalidate(cudaErrorStreamCaptureMerge);
  }
  for (cudaGraphNode_t node : nodes) {
    const bool isNew = std::ranges::count(stream.capturedNodes, node) == 0;
    if (isNew) stream.capturedNodes.push_back(node);
    const auto early = earlyEdges.find(node);
    if (early == earlyEdges.end()) stream.earlyEdges.erase(node);
    if (early != earlyEdges.end() && isNew) stream.earlyEdges.insert(*early);
  }
}

void Capture::invalidate(cudaError_t error) {
  isInvalidated = true;
  fail(error, "a stream capture forbids it, and is invalid from then on");
}

}  // namespace cudaemu::device
