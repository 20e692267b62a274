#pragma once

#include <optional>
#include <variant>

#include "emulator/scheduling/transfers.h"
#include "ocelot_like/device/object.h"
#include "ocelot_like/process/heap_leases.h"

// Descriptions of device work, already validated. A stream turns one into operations at once; a graph keeps it.

namespace cudaemu::device {

class Graph;
struct Condition;
struct Event;
struct GraphMemory;
struct LoadedKernel;

using LaunchAttributes = std::map<cudaLaunchAttributeID, cudaLaunchAttributeValue>;

struct LaunchShape {
  static LaunchShape of(const cudaLaunchConfig_t& config);

  dim3 grid;
  dim3 block;
  size_t sharedBytes = 0;
  LaunchAttributes attributes{};
};

struct KernelWork {
  std::shared_ptr<LoadedKernel> kernel;
  const void* function;  ///< As the program named it.
  LaunchShape shape;
  std::vector<std::byte> parameters;
};

struct CopyWork {
  emulator::Strided to;
  emulator::Strided from;
  emulator::Box box;
  cudaMemcpy3DParms asked{};
  std::shared_ptr<void> staging{};
  emulator::Copy::Pageable pageable = emulator::Copy::Pageable::InStreamOrder;
  /// On the pageable destination and source, for as long as they are to be used in stream order.
  std::array<std::shared_ptr<process::HeapLease>, 2> leases{};
};

struct FillWork {
  emulator::Strided to;
  emulator::Box box;
  cudaMemsetParams asked;
};

struct HostWork {
  std::function<void()> body;
  cudaHostNodeParams asked{};
};

/// A call that is skipped if the context has an error by then.
HostWork hostFunction(cudaHostNodeParams asked, const Context& context);

/// A library's stand-in for a kernel.
struct LibraryWork {
  std::function<emulator::OperationPtr(const emulator::HostStack&)> make;
};

struct ChildWork {
  std::shared_ptr<Graph> graph;
};

struct NoWork {};

struct EventWait {
  std::shared_ptr<Event> event;
};

struct EventRecord {
  std::shared_ptr<Event> event;
};

struct AllocationWork {
  std::shared_ptr<GraphMemory> memory;
};

struct FreeWork {
  std::shared_ptr<GraphMemory> memory;
};

struct ConditionalWork {
  std::shared_ptr<Condition> condition;
  cudaGraphConditionalNodeType type;
  std::vector<std::shared_ptr<Graph>> bodies;
};

using Work = std::variant<NoWork, KernelWork, CopyWork, FillWork, HostWork, LibraryWork, ChildWork, EventWait,
                          EventRecord, AllocationWork, FreeWork, ConditionalWork>;

/// What a kernel that may start early follows in place of its predecessors, until it waits for them.
struct Overlap {
  struct Prerequisite {
    emulator::OperationPtr kernel;
    bool needsTrigger;  ///< Otherwise its blocks need only have started.
  };

  std::vector<emulator::OperationPtr> ends;
  std::vector<Prerequisite> prerequisites{};
};

/// Whether the work is a kernel that may overlap the kernel before it in its stream.
bool overlapsPredecessor(const Work& work);
/// On a GPU, a library's work is a kernel too.
bool isKernel(const Work& work);

// The data of the edges on which one kernel may overlap another.
inline constexpr cudaGraphEdgeData kProgrammaticEdge{
    cudaGraphKernelNodePortProgrammatic, 0, cudaGraphDependencyTypeProgrammatic, {}};
inline constexpr cudaGraphEdgeData kProgrammaticStartEdge{
    cudaGraphKernelNodePortLaunchCompletion, 0, cudaGraphDependencyTypeProgrammatic, {}};
inline constexpr cudaGraphEdgeData kLaunchCompletionEdge{
    cudaGraphKernelNodePortLaunchCompletion, 0, cudaGraphDependencyTypeDefault, {}};

/// Where work runs, and what it follows.
struct Placement {
  Context& context;
  uint64_t stream;
  std::vector<emulator::OperationPtr> predecessors;
  std::optional<Overlap> overlap{};  ///< Only a kernel heeds it.

  emulator::OperationPtr submit(emulator::OperationPtr operation) const;
};

/// Gives the operation whose completion is the work's.
emulator::OperationPtr submit(const Work& work, const emulator::HostStack& site, Placement placement);

}  // namespace cudaemu::device
