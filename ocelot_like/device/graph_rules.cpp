#include "ocelot_like/device/graph_rules.h"

#include <algorithm>
#include <unordered_set>

#include "ocelot_like/device/kernels.h"
#include "ocelot_like/device/memory.h"

namespace cudaemu::device {
namespace {

/// The nodes that the device can run without the host's help.
constexpr std::array kInDeviceGraphs{cudaGraphNodeTypeKernel, cudaGraphNodeTypeMemcpy, cudaGraphNodeTypeMemset,
                                     cudaGraphNodeTypeGraph};
constexpr std::array kAlsoInBodies{cudaGraphNodeTypeEmpty, cudaGraphNodeTypeConditional};

bool isOwnedAtOrAbove(const Graph& graph, const std::shared_ptr<Condition>& condition) {
  const auto parent = std::static_pointer_cast<Graph>(graph.parent.lock());
  return std::ranges::count(graph.conditions, condition) != 0 || (parent && isOwnedAtOrAbove(*parent, condition));
}

void admitFree(const void* graph, GraphMemory& memory) {
  std::set<const void*>& freeing = memory.freeingGraphs;
  const bool isFreed = graph == memory.allocatingGraph
                           ? !freeing.empty()
                           : freeing.contains(graph) || freeing.contains(memory.allocatingGraph);
  require(!isFreed, cudaErrorInvalidValue, "another node frees that memory");
  freeing.insert(graph);
}

class Inspection {
 public:
  explicit Inspection(cudaGraphInstantiateParams& parameters)
      : parameters_(parameters), isForDevice_((parameters.flags & cudaGraphInstantiateFlagDeviceLaunch) != 0) {}

  void inspect(const Graph& graph, bool isInBody) {
    if (const std::vector<Node*> order = graph.sorted(); order.size() != graph.nodes.size()) {
      const std::unordered_set<const Node*> placed(order.begin(), order.end());
      const auto stuck =
          std::ranges::find_if(graph.nodes, [&](const auto& node) { return !placed.contains(node.get()); });
      refuse(cudaGraphInstantiateInvalidStructure, isInBody ? nullptr : stuck->get(), "the graph has a cycle");
    }
    for (const auto& condition : graph.conditions) {
      if (condition->user.expired())
        refuse(cudaGraphInstantiateConditionalHandleUnused, nullptr, "no node uses one of its conditional handles");
    }
    for (const auto& node : graph.nodes) {
      if (isForDevice_ || isInBody) requireRunsOnDevice(*node);
      if (const auto* kernel = std::get_if<KernelWork>(&node->work)) requireEnoughRegisters(*kernel);
      for (const auto& inner : graphsIn(node->work)) inspect(*inner, isInBody || inner->role == Graph::Role::Body);
    }
  }

 private:
  [[noreturn]] void refuse(cudaGraphInstantiateResult result, Node* node, const char* why) {
    parameters_.result_out = result;
    parameters_.errNode_out = node == nullptr ? Handle{} : node->handle();
    fail(cudaErrorInvalidValue, why);
  }

  void requireRunsOnDevice(Node& node) {
    constexpr auto kUnsupported = cudaGraphInstantiateNodeOperationNotSupported;
    if (std::ranges::count(kInDeviceGraphs, node.type()) == 0 &&
        (isForDevice_ || std::ranges::count(kAlsoInBodies, node.type()) == 0))
      refuse(kUnsupported, &node, "a conditional body or a graph for the device has a node that needs the host");
    if (const auto* kernel = std::get_if<KernelWork>(&node.work); kernel != nullptr && kernel->kernel->launchesChildren)
      refuse(kUnsupported, &node, "a kernel in a conditional body or a graph for the device launches kernels");
    const auto* copy = std::get_if<CopyWork>(&node.work);
    if (copy == nullptr) return;
    if (copy->asked.srcArray != nullptr || copy->asked.dstArray != nullptr)
      refuse(kUnsupported, &node, "a conditional body or a graph for the device copies an array");
    if (copy->to.allocation == nullptr || copy->from.allocation == nullptr) {
      refuse(isForDevice_ ? kUnsupported : cudaGraphInstantiateMultipleDevicesNotSupported, &node,
             "a conditional body or a graph for the device copies pageable memory");
    }
  }

  cudaGraphInstantiateParams& parameters_;
  bool isForDevice_;
};

}  // namespace

void requireNotEmpty(const Work& work) {
  const auto* copy = std::get_if<CopyWork>(&work);
  const auto* fill = std::get_if<FillWork>(&work);
  require((copy == nullptr || copy->box.volume() != 0) && (fill == nullptr || fill->box.volume() != 0),
          cudaErrorInvalidValue, "a node cannot copy or set 0 bytes");
}

void requireValidEdge(const Work& from, const Work& to, const cudaGraphEdgeData& data) {
  const auto is = [&](const cudaGraphEdgeData& kind) {
    return data.from_port == kind.from_port && data.to_port == kind.to_port && data.type == kind.type;
  };
  const bool isProgrammatic = is(kProgrammaticEdge) || is(kProgrammaticStartEdge);
  require(is({}) || (isKernel(from) && (is(kLaunchCompletionEdge) || (isProgrammatic && isKernel(to)))),
          cudaErrorInvalidValue, "such nodes cannot have an edge with that data");
}

void admit(Graph& graph, const Work& work) {
  requireNotEmpty(work);
  if (std::holds_alternative<AllocationWork>(work) || std::holds_alternative<FreeWork>(work))
    require(graph.role != Graph::Role::Child, cudaErrorNotSupported, "a child graph cannot gain memory nodes");
  if (const auto* allocation = std::get_if<AllocationWork>(&work)) allocation->memory->allocatingGraph = graph.handle();
  if (const auto* free = std::get_if<FreeWork>(&work)) admitFree(graph.handle(), *free->memory);
  if (const auto* conditional = std::get_if<ConditionalWork>(&work)) {
    require(conditional->condition->user.expired() && isOwnedAtOrAbove(graph, conditional->condition),
            cudaErrorInvalidValue, "the conditional handle is another node's or another graph's");
    conditional->condition->user = conditional->bodies[0];
  }
}

void requireInstantiable(const Graph& graph, cudaGraphInstantiateParams& parameters) {
  const unsigned long long flags = parameters.flags;
  require(flags < 2 * cudaGraphInstantiateFlagUseNodePriority);
  require(!graph.isEmbedded(), cudaErrorNotSupported, "the graph is a part of another");
  require(graph.instance.expired() || !graph.isUnique(), cudaErrorNotSupported,
          "a graph with memory nodes or conditional nodes can have only one executable graph at a time");
  Inspection(parameters).inspect(graph, false);
  if ((flags & cudaGraphInstantiateFlagDeviceLaunch) == 0) return;
  require((flags & cudaGraphInstantiateFlagAutoFreeOnLaunch) == 0 &&
          graph.hasNode([](const Node& node) { return node.type() != cudaGraphNodeTypeGraph; }));
}

}  // namespace cudaemu::device
