#pragma once

#include <mutex>

#include "ocelot_like/device/context.h"
#include "ocelot_like/device/work.h"

namespace cudaemu::device {

struct Capture;
struct SharedEvent;

using NodeHandles = std::vector<cudaGraphNode_t>;
/// The captured kernels that a kernel after them may overlap, and how.
using EarlyEdges = std::map<cudaGraphNode_t, cudaGraphEdgeData>;

struct Event : Object {
  explicit Event(unsigned eventFlags, Context& owner = Context::current()) : context(owner), flags(eventFlags) {}

  Context& context;
  const unsigned flags;
  emulator::OperationPtr recorded;
  std::shared_ptr<SharedEvent> shared;         ///< If other processes have it too.
  std::optional<Overlap::Prerequisite> early;  ///< If a launch recorded it, to fire before that ends.
  // If it was last recorded in a stream that was being captured:
  bool isCaptured = false;  ///< Once the capture has ended, the event is of no use until it is recorded again.
  std::weak_ptr<Capture> capture;
  NodeHandles capturedNodes;
  EarlyEdges earlyEdges;
};

/// The latest `cuStreamWriteValue` to each word. A wait that one of them satisfies follows it.
struct StreamWrites {
  std::mutex mutex;
  std::map<const std::byte*, std::pair<uint64_t, emulator::OperationPtr>> latest;
};

/// Gives work its predecessors, or while it is being captured, its place in a graph.
class Stream : public Object {
 public:
  enum class Kind : uint8_t { Legacy, Blocking, NonBlocking };

  Stream(Context& owner, Kind which, int urgency = 0);
  ~Stream() override;

  /// Understands the default streams' handles. Fails with the sticky error, if there is one.
  static std::shared_ptr<Stream> of(cudaStream_t handle);

  /// Gives the work's last operation, or null if it was captured.
  emulator::OperationPtr enqueue(Work work);
  /// For operations that no graph can hold. `submit` gives the last of those that it submits.
  emulator::OperationPtr enqueueDirectly(const std::function<emulator::OperationPtr(Placement)>& submit);
  void record(const std::shared_ptr<Event>& event, bool isExternal = false);
  /// The event fires at the edge's port of the kernel just launched.
  void recordEarly(const std::shared_ptr<Event>& event, const cudaGraphEdgeData& edge);
  void waitForEvent(const std::shared_ptr<Event>& event, bool isExternal = false);
  /// For a wait, a query or an allocation. Fails if the stream is being captured, or if another capture forbids it.
  void requireUnaffectedByCaptures();
  void synchronize();
  /// Whether all of its work is complete. If so, the host has synchronised with it.
  bool query();
  /// Whether new work would start at once.
  bool isIdle() const;

  const emulator::OperationPtr& last() const { return last_; }
  bool isBlocking() const { return kind == Kind::Blocking; }
  /// Fails, and invalidates the capture, if the stream is being captured.
  void requireNoCapture();

  Context& context;
  const Kind kind;
  const int priority;
  const uint64_t id;
  LaunchAttributes attributes;
  std::shared_ptr<Capture> capture;
  NodeHandles capturedNodes;  ///< What the next captured node depends on.
  EarlyEdges earlyEdges;      ///< Among those.

 private:
  std::vector<emulator::OperationPtr> predecessors() const;
  Overlap overlapOfNext(bool overlapsLastKernel) const;
  void requireNoImplicitCapture();
  void throttle();

  emulator::OperationPtr last_;
  emulator::OperationPtr lastKernel_;  ///< Null if any work but its own events has followed it.
  std::optional<Overlap> overlap_;     ///< What stands for `last_`, after waits for events that fire early.
  emulator::OperationPtr milestone_;
  unsigned sinceMilestone_ = 0;
};

}  // namespace cudaemu::device
