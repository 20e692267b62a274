#pragma once

#include "ocelot_like/device/graph.h"
#include "ocelot_like/device/stream.h"

namespace cudaemu::device {

struct ThreadState;

/// Streams whose work goes into a graph instead of running.
struct Capture : std::enable_shared_from_this<Capture> {
  static void begin(Stream& stream, std::shared_ptr<Graph> graph, cudaStreamCaptureMode mode);
  static std::shared_ptr<Graph> end(Stream& stream);
  static bool isUnderWayInto(const Graph& graph);
  /// For calls such as cudaMalloc, whose effect a graph would miss. Fails if a capture's mode forbids them.
  static void requireNoneForbids();

  void append(Stream& stream, Work work, const emulator::HostStack& site);
  /// Makes `stream` part of the capture, and its later work depend on `nodes`.
  void join(Stream& stream, const NodeHandles& nodes, const EarlyEdges& earlyEdges);
  void requireValid() const { require(!isInvalidated, cudaErrorStreamCaptureInvalidated); }
  [[noreturn]] void invalidate(cudaError_t error);

  std::shared_ptr<Graph> graph;
  std::vector<std::shared_ptr<Stream>> streams;  ///< The first began it.
  cudaStreamCaptureMode mode{};
  const ThreadState* thread = nullptr;
  uint64_t id = 0;
  bool isInvalidated = false;
  std::vector<cudaGraphEdgeData> lentEdges;  ///< Lent to the program by a query.
};

}  // namespace cudaemu::device
