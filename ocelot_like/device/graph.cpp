#include "ocelot_like/device/graph.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "emulator/instructions/builtins/builtins.h"
#include "emulator/scheduling/scheduler.h"
#include "ocelot_like/device/deferred_work.h"
#include "ocelot_like/device/graph_rules.h"
#include "ocelot_like/device/graph_updates.h"
#include "ocelot_like/device/kernels.h"
#include "ocelot_like/device/launch_attributes.h"
#include "ocelot_like/device/memory.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/stream.h"

namespace cudaemu::device {
namespace {

using emulator::OperationPtr;

void setConditional(emulator::BuiltinCall& call) {
  const std::scoped_lock lock(state().mutex);
  for (const unsigned lane : emulator::LanesOf{call.lanes}) {
    const auto condition = tryFind<Condition>(call.argument<void*>(0, lane));
    if (!condition) {
      call.warp.report({.kind = emulator::FaultKind::Trap,
                        .site = call.op.site,
                        .lanes = emulator::laneBit(lane),
                        .detail = "cudaGraphSetConditional is given a handle that does not exist"});
      return;
    }
    condition->value = call.argument<unsigned>(1, lane);
  }
}

void embedGraphsOf(Node& node) {
  for (const auto& inner : graphsIn(node.work)) {
    inner->role = node.type() == cudaGraphNodeTypeConditional ? Graph::Role::Body : Graph::Role::Child;
    inner->parent = node.graph.weak_from_this();
  }
}

/// An edge of a graph with memory nodes may be what keeps a use within an allocation's life.
void requireReducible(const Graph& graph) {
  require(std::ranges::none_of(graph.nodes, &Node::isMemoryNode), cudaErrorNotSupported,
          "nothing can be removed from a graph that has memory nodes");
}

}  // namespace

std::span<std::shared_ptr<Graph>> graphsIn(Work& work) {
  if (auto* child = std::get_if<ChildWork>(&work)) return {&child->graph, 1};
  if (auto* conditional = std::get_if<ConditionalWork>(&work)) return conditional->bodies;
  return {};
}

cudaGraphNodeType Node::type() const {
  static constexpr std::array<cudaGraphNodeType, std::variant_size_v<Work>> kTypes{
      cudaGraphNodeTypeEmpty,       cudaGraphNodeTypeKernel,   cudaGraphNodeTypeMemcpy,  cudaGraphNodeTypeMemset,
      cudaGraphNodeTypeHost,        cudaGraphNodeTypeKernel,   cudaGraphNodeTypeGraph,   cudaGraphNodeTypeWaitEvent,
      cudaGraphNodeTypeEventRecord, cudaGraphNodeTypeMemAlloc, cudaGraphNodeTypeMemFree, cudaGraphNodeTypeConditional};
  return kTypes[work.index()];
}

bool Node::isMemoryNode() const { return type() == cudaGraphNodeTypeMemAlloc || type() == cudaGraphNodeTypeMemFree; }

bool Node::isUpdatableFromDevice() const {
  const auto* kernel = std::get_if<KernelWork>(&work);
  return kernel != nullptr && valueIn(kernel->shape.attributes, cudaLaunchAttributeDeviceUpdatableKernelNode)
                                      .deviceUpdatableKernelNode.deviceUpdatable != 0;
}

void Node::replace(Work fresh) {
  require(work.index() == fresh.index());
  if (auto* kernel = std::get_if<KernelWork>(&fresh))
    setAttributes(*kernel, std::get<KernelWork>(work).shape.attributes);
  requireNotEmpty(fresh);
  work = std::move(fresh);
  embedGraphsOf(*this);
}

UserObject::~UserObject() {
  std::vector<OperationPtr> running;
  for (Context* context : Context::all()) running.push_back(context->join());
  machine().scheduler.submit(
      std::make_shared<emulator::Callback>(emulator::Operation::Kind::HostFunction, emulator::HostStack{},
                                           [destroy = destroy_, pointer = pointer_] { destroy(pointer); }),
      running);
}

Node& Graph::add(Work work, const emulator::HostStack& site, Context& context,
                 std::span<const cudaGraphNode_t> dependencies) {
  const auto node = std::make_shared<Node>(*this, std::move(work), site, context);
  require(std::set(dependencies.begin(), dependencies.end()).size() == dependencies.size());
  for (Node* from : nodesOf(dependencies)) node->dependencies.push_back({from, {}});
  admit(*this, node->work);
  return insert(node);
}

Node& Graph::insert(std::shared_ptr<Node> node) {
  embedGraphsOf(*node);
  return *nodes.emplace_back(std::move(node));
}

void Graph::connect(Node& from, Node& to, cudaGraphEdgeData data) {
  require(&from.graph == this && &to.graph == this && &from != &to &&
          std::ranges::count(to.dependencies, &from, &Edge::from) == 0);
  requireValidEdge(from.work, to.work, data);
  to.dependencies.push_back({&from, data});
}

void Graph::disconnect(const Node& from, Node& to) {
  requireReducible(*this);
  require(&to.graph == this &&
          std::erase_if(to.dependencies, [&](const Edge& edge) { return edge.from == &from; }) != 0);
}

void Graph::remove(Node& node) {
  requireReducible(*this);
  require(!node.isUpdatableFromDevice(), cudaErrorNotSupported);
  for (const auto& other : nodes)
    std::erase_if(other->dependencies, [&](const Edge& edge) { return edge.from == &node; });
  std::erase(nodes, share(node));
}

std::vector<Node*> Graph::nodesOf(std::span<const cudaGraphNode_t> handles) const {
  std::vector<Node*> found;
  for (cudaGraphNode_t handle : handles)
    require(&found.emplace_back(device::find<Node>(handle, cudaErrorInvalidValue).get())->graph == this);
  return found;
}

Node* Graph::copyOf(const void* original) const {
  Node* found = nullptr;
  forEachNode([&](Node& node) {
    if (node.original == original && original != nullptr) found = &node;
  });
  return found;
}

std::shared_ptr<Graph> Graph::copy() const {
  auto clone = std::make_shared<Graph>();
  clone->conditions = conditions;
  clone->userObjects = userObjects;
  std::unordered_map<const Node*, Node*> twins;
  for (const auto& node : nodes) {
    Work work = node->work;
    for (std::shared_ptr<Graph>& inner : graphsIn(work)) inner = inner->copy();
    Node& twin = clone->insert(std::make_shared<Node>(*clone, std::move(work), node->site, node->context));
    twin.original = node->handle();
    twin.isEnabled = node->isEnabled;
    twins[node.get()] = &twin;
  }
  for (const auto& node : nodes) {
    for (const Edge& edge : node->dependencies)
      twins[node.get()]->dependencies.push_back({twins[edge.from], edge.data});
  }
  return clone;
}

void Graph::forEachNode(const std::function<void(Node&)>& visit) const {
  for (const auto& node : nodes) {
    visit(*node);
    for (const auto& inner : graphsIn(node->work)) inner->forEachNode(visit);
  }
}

bool Graph::hasNode(const std::function<bool(const Node&)>& test) const {
  bool found = false;
  forEachNode([&](const Node& node) { found = found || test(node); });
  return found;
}

bool Graph::isUnique() const {
  return !conditions.empty() || hasNode([](const Node& node) {
    return node.type() >= cudaGraphNodeTypeMemAlloc || node.isUpdatableFromDevice();
  });
}

std::vector<Node*> Graph::sorted() const {
  struct Progress {
    size_t placedDependencies = 0;
    std::vector<Node*> dependents;
  };
  std::unordered_map<const Node*, Progress> progress;
  std::vector<Node*> order;
  for (const auto& node : nodes) {
    if (node->dependencies.empty()) order.push_back(node.get());
    for (const Edge& edge : node->dependencies) progress[edge.from].dependents.push_back(node.get());
  }
  for (size_t n = 0; n < order.size(); ++n) {
    for (Node* next : progress[order[n]].dependents) {
      if (++progress[next].placedDependencies == next->dependencies.size()) order.push_back(next);
    }
  }
  return order;
}

OperationPtr Graph::submit(const Placement& placement, const emulator::HostStack* launch) const {
  state().hasConcurrency = true;
  const OperationPtr start = submitMarker(placement.predecessors, placement.stream);
  std::unordered_map<const Node*, OperationPtr> ends;
  std::vector<OperationPtr> all{start};
  for (const Node* node : sorted()) {
    Placement own{node->context, placement.stream, {}};
    for (const Edge& edge : node->dependencies) own.predecessors.push_back(ends[edge.from]);
    if (own.predecessors.empty()) own.predecessors.push_back(start);
    if (std::ranges::any_of(node->dependencies, [](const Edge& edge) { return edge.data.from_port != 0; })) {
      own.overlap = Overlap{{start}};
      for (const auto& [from, data] : node->dependencies) {
        if (data.from_port == cudaGraphKernelNodePortDefault) {
          own.overlap->ends.push_back(ends[from]);
        } else {
          own.overlap->prerequisites.push_back({ends[from], data.from_port == cudaGraphKernelNodePortProgrammatic});
        }
      }
    }
    emulator::HostStack site = node->site;
    site.graphLaunch = launch;
    all.push_back(ends[node] = node->isEnabled ? device::submit(node->work, site, std::move(own))
                                               : submitMarker(own.predecessors, own.stream));
  }
  return submitMarker(all, placement.stream);
}

OperationPtr submitConditional(const ConditionalWork& work, const emulator::HostStack& site,
                               const Placement& placement) {
  ConditionalWork launched = work;  // What the program changes from now on is for later launches.
  for (std::shared_ptr<Graph>& body : launched.bodies) body = body->copy();
  auto next = [launched = std::move(launched), &context = placement.context, stream = placement.stream,
               launch = site.graphLaunch, hasRun = false](const OperationPtr& latest) mutable -> OperationPtr {
    const unsigned value = launched.condition->value;
    const size_t chosen = launched.type == cudaGraphCondTypeSwitch ? value : value == 0 ? 1 : 0;
    const bool isOver = std::exchange(hasRun, true) && launched.type != cudaGraphCondTypeWhile;
    if (isOver || chosen >= launched.bodies.size() || context.stickyError() != cudaSuccess) return nullptr;
    return launched.bodies[chosen]->submit({context, stream, {latest}}, launch);
  };
  return submitDeferred(placement, site, std::move(next));
}

void addGraphBuiltins(emulator::Machine& machine) { machine.builtins["cudaGraphSetConditional"] = setConditional; }

void Executable::launch(cudaStream_t stream) {
  const std::shared_ptr<Graph> graph = graph_;
  const std::shared_ptr<Stream> queue = Stream::of(stream);
  std::vector<std::shared_ptr<Condition>> conditions;
  queue->requireNoCapture();
  std::set<const GraphMemory*> allocated;
  std::vector<const GraphMemory*> freed;
  graph->forEachNode([&](const Node& node) {
    if (const auto* work = std::get_if<AllocationWork>(&node.work)) {
      require(!work->memory->isOutstanding() || (flags & cudaGraphInstantiateFlagAutoFreeOnLaunch) != 0,
              cudaErrorInvalidValue, "memory that an earlier launch allocated has not been freed");
      allocated.insert(work->memory.get());
    }
    if (const auto* work = std::get_if<KernelWork>(&node.work))
      requireEnoughRegisters(*work);  // An update does not ask.
    if (const auto* work = std::get_if<FreeWork>(&node.work)) freed.push_back(work->memory.get());
    if (const auto* work = std::get_if<ConditionalWork>(&node.work)) conditions.push_back(work->condition);
  });
  for (const GraphMemory* memory : freed) {
    require(allocated.contains(memory) || memory->isOutstanding(), cudaErrorInvalidValue,
            "the graph would free memory that is not allocated");
  }
  const auto resetConditions = [conditions](const OperationPtr& /*latest*/) {
    for (const auto& condition : conditions) condition->value = condition->valueAtLaunch.value_or(condition->value);
    return OperationPtr();
  };
  const emulator::HostStack site = caller();
  const emulator::HostStack& kept = state().graphLaunches.try_emplace(site.returnAddresses, site).first->second;
  lastRun_ = queue->enqueueDirectly([&](Placement placement) {
    if (lastRun_) placement.predecessors.push_back(lastRun_);
    if (!conditions.empty()) placement.predecessors = {submitDeferred(placement, site, resetConditions)};
    return graph->submit(placement, &kept);
  });
}

cudaGraphExecUpdateResultInfo Executable::update(const Graph& source) {
  require(!graph_->hasNode(&Node::isUpdatableFromDevice) && !source.hasNode(&Node::isUpdatableFromDevice),
          cudaErrorNotSupported);
  std::shared_ptr<Graph> fresh = source.copy();
  const cudaGraphExecUpdateResultInfo outcome = takePlaceOf(*graph_, *fresh, flags);
  if (outcome.result != cudaGraphExecUpdateSuccess) return outcome;
  graph_ = std::move(fresh);
  byOriginal_.clear();
  return outcome;
}

Node& Executable::nodeFor(cudaGraphNode_t original) const {
  if (byOriginal_.empty()) graph_->forEachNode([&](Node& node) { byOriginal_[node.original] = &node; });
  const auto found = byOriginal_.find(original);
  require(original != nullptr && found != byOriginal_.end());
  return *found->second;
}

void Executable::replace(cudaGraphNode_t original, Work work) const {
  Node& node = nodeFor(original);
  require(node.work.index() == work.index());
  if (const auto* child = std::get_if<ChildWork>(&work)) {
    const Graph& old = *std::get<ChildWork>(node.work).graph;
    require(takePlaceOf(old, *child->graph, flags).result == cudaGraphExecUpdateSuccess,
            cudaErrorGraphExecUpdateFailure);
  }
  require(mayReplace(node.work, work), cudaErrorInvalidValue, "an executable graph does not allow that change");
  if (const auto* kernel = std::get_if<KernelWork>(&work)) requireEnoughRegisters(*kernel);
  if (!graphsIn(node.work).empty()) byOriginal_.clear();
  node.replace(std::move(work));
}

}  // namespace cudaemu::device
