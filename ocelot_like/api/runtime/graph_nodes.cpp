// The kinds of graph node: adding them, and getting and setting their parameters.

#include "ocelot_like/api/runtime/graph_nodes.h"

#include "ocelot_like/api/runtime/undeclared.h"
#include "ocelot_like/device/copies.h"
#include "ocelot_like/device/graph_rules.h"
#include "ocelot_like/device/kernels.h"
#include "ocelot_like/device/launch_attributes.h"
#include "ocelot_like/device/memory.h"
#include "ocelot_like/device/state.h"

using namespace cudaemu::device;
using namespace cudaemu::api;
using namespace cudaemu::runtime;

namespace {

Node& add(cudaGraphNode_t* handle, cudaGraph_t graph, const cudaGraphNode_t* dependencies, size_t count, Work work) {
  require(handle != nullptr);
  Node& node = graphOf(graph)->add(std::move(work), caller(), Context::current(), listOf(dependencies, count));
  *handle = node.handle();
  return node;
}

template <class Kind>
Kind& workOf(cudaGraphNode_t node) {
  return at(std::get_if<Kind>(&nodeOf(node).work));
}

std::shared_ptr<Event> nodeEventOf(cudaEvent_t handle) { return find<Event>(handle, cudaErrorInvalidValue); }

template <class Parameters>
KernelWork kernelWork(const Parameters& p) {
  return prepareLaunch(LoadedKernel::of(p.func), p.func, {p.gridDim, p.blockDim, p.sharedMemBytes}, p.kernelParams,
                       p.extra);
}

template <class Parameters>
FillWork fillWork(const Parameters& p) {
  return prepareFill({p.dst, p.pitch}, {p.width * p.elementSize, p.height}, p.value, p.elementSize);
}

ChildWork childWork(cudaGraph_t handle, bool takesOwnership = false) {
  const std::shared_ptr<Graph> graph = graphOf(handle);
  require(takesOwnership || !graph->isUnique(), cudaErrorNotSupported);
  if (!takesOwnership) return {graph->copy()};
  require(!graph->isEmbedded());
  require(!graph->hasNode([](const Node& node) { return node.type() == cudaGraphNodeTypeConditional; }),
          cudaErrorNotSupported, "a child graph cannot have conditional nodes");
  graph->disown();
  return {graph};
}

template <class Parameters>
AllocationWork allocationWork(Parameters& p) {
  const auto memory =
      std::make_shared<GraphMemory>(cudaMemAllocNodeParams{p.poolProps, nullptr, 0, p.bytesize, nullptr});
  p.dptr = memory->parameters.dptr;
  return {memory};
}

ConditionalWork conditionalWork(const cudaConditionalNodeParams& p) {
  const unsigned mostBodies = p.type == cudaGraphCondTypeIf ? 2 : p.type == cudaGraphCondTypeWhile ? 1 : UINT16_MAX;
  require(static_cast<unsigned>(p.type) <= cudaGraphCondTypeSwitch && p.size != 0 && p.size <= mostBodies);
  ConditionalWork work{find<Condition>(reinterpret_cast<void*>(p.handle), cudaErrorInvalidValue), p.type, {}};
  while (work.bodies.size() < p.size) work.bodies.push_back(std::make_shared<Graph>());
  return work;
}

Work workFrom(cudaGraphNodeParams& p) {
  switch (p.type) {
    case cudaGraphNodeTypeKernel: return kernelWork(p.kernel);
    case cudaGraphNodeTypeMemcpy: return prepareCopy(p.memcpy.copyParams);
    case cudaGraphNodeTypeMemset: return fillWork(p.memset);
    case cudaGraphNodeTypeHost: return hostFunction({p.host.fn, p.host.userData}, Context::current());
    case cudaGraphNodeTypeGraph: return childWork(p.graph.graph, p.graph.ownership == cudaGraphChildGraphOwnershipMove);
    case cudaGraphNodeTypeEmpty: return NoWork{};
    case cudaGraphNodeTypeWaitEvent: return EventWait{nodeEventOf(p.eventWait.event)};
    case cudaGraphNodeTypeEventRecord: return EventRecord{nodeEventOf(p.eventRecord.event)};
    case cudaGraphNodeTypeMemAlloc: return allocationWork(p.alloc);
    case cudaGraphNodeTypeMemFree: return FreeWork{GraphMemory::of(p.free.dptr)};
    case cudaGraphNodeTypeConditional: return conditionalWork(p.conditional);
    default: fail(cudaErrorInvalidValue);
  }
}

Work changeFrom(cudaGraphNodeParams& p) {
  require(p.type < cudaGraphNodeTypeMemAlloc, cudaErrorNotSupported);
  return workFrom(p);
}

}  // namespace

// A kind of node is added, changed in a graph and changed in an executable graph, all from the same arguments.
#define NODE_KIND(Add, Set, work, ...)                                                                         \
  cudaError_t cudaGraphAdd##Add(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* dependencies, \
                                size_t dependencyCount, __VA_ARGS__) {                                         \
    return call([&] { add(node, graph, dependencies, dependencyCount, work); });                               \
  }                                                                                                            \
  cudaError_t cudaGraph##Set(cudaGraphNode_t node, __VA_ARGS__) {                                              \
    return call([&] { nodeOf(node).replace(work); });                                                          \
  }                                                                                                            \
  cudaError_t cudaGraphExec##Set(cudaGraphExec_t executable, cudaGraphNode_t node, __VA_ARGS__) {              \
    return call([&] { executableOf(executable)->replace(node, work); });                                       \
  }

// clang-format off
NODE_KIND(KernelNode, KernelNodeSetParams, (kernelWork(at(p))), const cudaKernelNodeParams* p)
NODE_KIND(MemcpyNode, MemcpyNodeSetParams, (prepareCopy(at(p))), const cudaMemcpy3DParms* p)
NODE_KIND(MemcpyNode1D, MemcpyNodeSetParams1D, (prepareCopy({dst}, {src}, {count}, kind)),
          void* dst, const void* src, size_t count, cudaMemcpyKind kind)
NODE_KIND(MemcpyNodeToSymbol, MemcpyNodeSetParamsToSymbol, (prepareCopyToSymbol(symbol, src, count, offset, kind)),
          const void* symbol, const void* src, size_t count, size_t offset, cudaMemcpyKind kind)
NODE_KIND(MemcpyNodeFromSymbol, MemcpyNodeSetParamsFromSymbol, (prepareCopyFromSymbol(dst, symbol, count, offset, kind)),
          void* dst, const void* symbol, size_t count, size_t offset, cudaMemcpyKind kind)
NODE_KIND(MemsetNode, MemsetNodeSetParams, (fillWork(at(p))), const cudaMemsetParams* p)
NODE_KIND(HostNode, HostNodeSetParams, (hostFunction(at(p), Context::current())), const cudaHostNodeParams* p)
NODE_KIND(EventRecordNode, EventRecordNodeSetEvent, (EventRecord{nodeEventOf(event)}), cudaEvent_t event)
NODE_KIND(EventWaitNode, EventWaitNodeSetEvent, (EventWait{nodeEventOf(event)}), cudaEvent_t event)
// clang-format on

cudaError_t cudaGraphAddEmptyNode(cudaGraphNode_t* pGraphNode, cudaGraph_t graph, const cudaGraphNode_t* pDependencies,
                                  size_t numDependencies) {
  return call([&] { add(pGraphNode, graph, pDependencies, numDependencies, NoWork{}); });
}

cudaError_t cudaGraphAddChildGraphNode(cudaGraphNode_t* pGraphNode, cudaGraph_t graph,
                                       const cudaGraphNode_t* pDependencies, size_t numDependencies,
                                       cudaGraph_t childGraph) {
  return call([&] { add(pGraphNode, graph, pDependencies, numDependencies, childWork(childGraph)); });
}

cudaError_t cudaGraphExecChildGraphNodeSetParams(cudaGraphExec_t hGraphExec, cudaGraphNode_t node,
                                                 cudaGraph_t childGraph) {
  return call([&] { executableOf(hGraphExec)->replace(node, childWork(childGraph)); });
}

cudaError_t cudaGraphAddMemAllocNode(cudaGraphNode_t* pGraphNode, cudaGraph_t graph,
                                     const cudaGraphNode_t* pDependencies, size_t numDependencies,
                                     cudaMemAllocNodeParams* nodeParams) {
  return call([&] { add(pGraphNode, graph, pDependencies, numDependencies, allocationWork(at(nodeParams))); });
}

cudaError_t cudaGraphAddMemFreeNode(cudaGraphNode_t* pGraphNode, cudaGraph_t graph,
                                    const cudaGraphNode_t* pDependencies, size_t numDependencies, void* dptr) {
  return call([&] { add(pGraphNode, graph, pDependencies, numDependencies, FreeWork{GraphMemory::of(dptr)}); });
}

cudaError_t cudaGraphAddNode_v2(cudaGraphNode_t* handle, cudaGraph_t graph, const cudaGraphNode_t* dependencies,
                                const cudaGraphEdgeData* data, size_t count, cudaGraphNodeParams* parameters) {
  return call(
      [&] {
        require(at(parameters).type != cudaGraphNodeTypeGraph || parameters->graph.graph != graph);
        Work work = workFrom(*parameters);
        for (size_t n = 0; data != nullptr && n < count; ++n)
          requireValidEdge(nodeOf(listOf(dependencies, count)[n]).work, work, data[n]);
        Node& node = add(handle, graph, dependencies, count, std::move(work));
        for (size_t n = 0; data != nullptr && n < count; ++n) node.dependencies[n].data = data[n];
        if (const auto* conditional = std::get_if<ConditionalWork>(&node.work)) {
          for (const auto& body : conditional->bodies) node.lentPointers.push_back(body->handle());
          parameters->conditional.phGraph_out = reinterpret_cast<cudaGraph_t*>(node.lentPointers.data());
        }
      },
      "cudaGraphAddNode");
}

cudaError_t cudaGraphAddNode_v1(cudaGraphNode_t* handle, cudaGraph_t graph, const cudaGraphNode_t* dependencies,
                                size_t count, cudaGraphNodeParams* parameters) {
  return cudaGraphAddNode_v2(handle, graph, dependencies, nullptr, count, parameters);
}

cudaError_t cudaGraphNodeSetParams(cudaGraphNode_t node, cudaGraphNodeParams* nodeParams) {
  return call([&] { nodeOf(node).replace(changeFrom(at(nodeParams))); });
}

cudaError_t cudaGraphExecNodeSetParams(cudaGraphExec_t graphExec, cudaGraphNode_t node,
                                       cudaGraphNodeParams* nodeParams) {
  return call([&] { executableOf(graphExec)->replace(node, changeFrom(at(nodeParams))); });
}

cudaError_t cudaGraphKernelNodeGetParams(cudaGraphNode_t node, cudaKernelNodeParams* pNodeParams) {
  return call([&] {
    auto& work = workOf<KernelWork>(node);
    std::vector<void*>& arguments = nodeOf(node).lentPointers;
    arguments.resize(work.kernel->parameterCount());
    for (size_t n = 0; n < arguments.size(); ++n) arguments[n] = &work.parameters[work.kernel->parameter(n).first];
    at(pNodeParams) = {const_cast<void*>(work.function),
                       work.shape.grid,
                       work.shape.block,
                       static_cast<unsigned>(work.shape.sharedBytes),
                       arguments.data(),
                       nullptr};
  });
}

cudaError_t cudaGraphKernelNodeGetAttribute(cudaGraphNode_t hNode, cudaKernelNodeAttrID attr,
                                            cudaKernelNodeAttrValue* value_out) {
  return call([&] {
    requireAttribute(kOfNode, attr);
    at(value_out) = valueIn(workOf<KernelWork>(hNode).shape.attributes, attr);
  });
}

cudaError_t cudaGraphKernelNodeSetAttribute(cudaGraphNode_t hNode, cudaKernelNodeAttrID attr,
                                            const cudaKernelNodeAttrValue* value) {
  return call([&] {
    auto& work = workOf<KernelWork>(hNode);
    LaunchAttributes attributes = work.shape.attributes;
    requireAttribute(kOfNode, attr, at(value));
    attributes[attr] = *value;
    setAttributes(work, std::move(attributes));
  });
}

cudaError_t cudaGraphKernelNodeCopyAttributes(cudaGraphNode_t hDst, cudaGraphNode_t hSrc) {
  return call([&] { setAttributes(workOf<KernelWork>(hDst), workOf<KernelWork>(hSrc).shape.attributes); });
}

cudaError_t cudaGraphMemcpyNodeGetParams(cudaGraphNode_t node, cudaMemcpy3DParms* pNodeParams) {
  return call([&] { at(pNodeParams) = workOf<CopyWork>(node).asked; });
}

cudaError_t cudaGraphMemsetNodeGetParams(cudaGraphNode_t node, cudaMemsetParams* pNodeParams) {
  return call([&] { at(pNodeParams) = workOf<FillWork>(node).asked; });
}

cudaError_t cudaGraphHostNodeGetParams(cudaGraphNode_t node, cudaHostNodeParams* pNodeParams) {
  return call([&] { at(pNodeParams) = workOf<HostWork>(node).asked; });
}

cudaError_t cudaGraphChildGraphNodeGetGraph(cudaGraphNode_t node, cudaGraph_t* pGraph) {
  return call([&] { at(pGraph) = workOf<ChildWork>(node).graph->handle(); });
}

cudaError_t cudaGraphEventRecordNodeGetEvent(cudaGraphNode_t node, cudaEvent_t* event_out) {
  return call([&] { at(event_out) = workOf<EventRecord>(node).event->handle(); });
}

cudaError_t cudaGraphEventWaitNodeGetEvent(cudaGraphNode_t node, cudaEvent_t* event_out) {
  return call([&] { at(event_out) = workOf<EventWait>(node).event->handle(); });
}

cudaError_t cudaGraphMemAllocNodeGetParams(cudaGraphNode_t node, cudaMemAllocNodeParams* params_out) {
  return call([&] { at(params_out) = workOf<AllocationWork>(node).memory->parameters; });
}

cudaError_t cudaGraphMemFreeNodeGetParams(cudaGraphNode_t node, void* dptr_out) {
  return call([&] { at(static_cast<void**>(dptr_out)) = workOf<FreeWork>(node).memory->parameters.dptr; });
}
