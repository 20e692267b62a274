// Graphs as wholes: their shape, instantiation, launch and update.

#include <fmt/core.h>

#include <algorithm>

#include "analysis/common/names.h"
#include "ocelot_like/api/runtime/graph_nodes.h"
#include "ocelot_like/api/runtime/undeclared.h"
#include "ocelot_like/config/configuration.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/device/capture.h"
#include "ocelot_like/device/graph_rules.h"
#include "ocelot_like/device/kernels.h"
#include "ocelot_like/device/memory.h"

using namespace cudaemu::device;
using namespace cudaemu::api;
using namespace cudaemu::runtime;

namespace {

struct Link {
  Node* from;
  Node* to;
  cudaGraphEdgeData data;
};

std::vector<Link> linksOf(const Graph& graph, const Node* from = nullptr, const Node* to = nullptr) {
  std::vector<Link> links;
  for (const auto& node : graph.nodes) {
    if (to != nullptr && to != node.get()) continue;
    for (const Edge& edge : node->dependencies) {
      if (from == nullptr || from == edge.from) links.push_back({edge.from, node.get(), edge.data});
    }
  }
  return links;
}

/// With no arrays, gives the count. Otherwise fills them, with nulls after the last.
void answer(const std::vector<Link>& links, cudaGraphNode_t* from, cudaGraphNode_t* to, cudaGraphEdgeData* data,
            size_t* count) {
  require(data == nullptr || from != nullptr || to != nullptr);
  const size_t room = from == nullptr && to == nullptr ? 0 : at(count);
  for (size_t n = 0; n < room; ++n) {
    const bool exists = n < links.size();
    require(!exists || data != nullptr || links[n].data.from_port == 0, cudaErrorLossyQuery);
    if (from != nullptr) from[n] = exists ? links[n].from->handle() : Handle{};
    if (to != nullptr) to[n] = exists ? links[n].to->handle() : Handle{};
    if (data != nullptr) data[n] = exists ? links[n].data : cudaGraphEdgeData{};
  }
  at(count) = from == nullptr && to == nullptr ? links.size() : std::min(room, links.size());
}

void answerNodes(cudaGraph_t graph, bool onlyRoots, cudaGraphNode_t* nodes, size_t* count) {
  std::vector<Link> found;
  for (const auto& node : graphOf(graph)->nodes) {
    if (!onlyRoots || node->dependencies.empty()) found.push_back({node.get(), nullptr, {}});
  }
  answer(found, nodes, nullptr, nullptr, count);
}

std::string toDot(const Graph& graph) {
  constexpr std::array kTypeNames{"kernel",       "memcpy", "memset", "host",     "graph", "empty", "wait for event",
                                  "record event", "",       "",       "allocate", "free",  "",      "conditional"};
  std::string text = "digraph {\n";
  graph.forEachNode([&](Node& node) {
    const auto* kernel = std::get_if<KernelWork>(&node.work);
    text += fmt::format("  \"{}\" [label=\"{}\"];\n", node.handle().value,
                        kernel != nullptr ? cudaemu::analysis::functionName(Function::of(kernel->function).name)
                                          : kTypeNames[node.type()]);
    for (const Edge& edge : node.dependencies)
      text += fmt::format("  \"{}\" -> \"{}\";\n", edge.from->handle().value, node.handle().value);
  });
  return text + "}\n";
}

Node& switchableNodeOf(cudaGraphExec_t executable, cudaGraphNode_t handle) {
  Node& node = executableOf(executable)->nodeFor(handle);
  require(node.type() <= cudaGraphNodeTypeMemset, cudaErrorInvalidValue,
          "only kernels, copies and memsets can be disabled");
  return node;
}

std::shared_ptr<UserObject> userObjectOf(cudaUserObject_t handle) {
  return find<UserObject>(handle, cudaErrorInvalidValue);
}

/// The table of handles keeps the object alive only while the program has references.
void addProgramReferences(UserObject& object, int64_t change) {
  require(change != 0 && static_cast<int64_t>(object.programReferences) + change >= 0);
  object.programReferences += static_cast<uint64_t>(change);
  object.programReferences == 0 ? object.disown() : void(object.publish());
}

}  // namespace

cudaError_t cudaGraphCreate(cudaGraph_t* pGraph, unsigned flags) {
  return call([&] {
    require(pGraph != nullptr && flags == 0);
    *pGraph = std::make_shared<Graph>()->publish();
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return call([&] {
    require(!graphOf(graph)->isEmbedded());
    require(!Capture::isUnderWayInto(*graphOf(graph)), cudaErrorIllegalState);
    graphOf(graph)->retire();
  });
}

cudaError_t cudaGraphClone(cudaGraph_t* pGraphClone, cudaGraph_t originalGraph) {
  return call([&] {
    require(pGraphClone != nullptr);
    require(!graphOf(originalGraph)->isUnique() && graphOf(originalGraph)->role != Graph::Role::Body,
            cudaErrorNotSupported);
    *pGraphClone = graphOf(originalGraph)->copy()->publish();
  });
}

cudaError_t cudaGraphNodeFindInClone(cudaGraphNode_t* pNode, cudaGraphNode_t originalNode, cudaGraph_t clonedGraph) {
  return call([&] { at(pNode) = at(graphOf(clonedGraph)->copyOf(originalNode)).handle(); });
}

cudaError_t cudaGraphDestroyNode(cudaGraphNode_t node) {
  return call([&] { nodeOf(node).graph.remove(nodeOf(node)); });
}

cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node, cudaGraphNodeType* pType) {
  return call([&] { at(pType) = nodeOf(node).type(); });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* numNodes) {
  return call([&] { answerNodes(graph, false, nodes, numNodes); });
}

cudaError_t cudaGraphGetRootNodes(cudaGraph_t graph, cudaGraphNode_t* pRootNodes, size_t* pNumRootNodes) {
  return call([&] { answerNodes(graph, true, pRootNodes, pNumRootNodes); });
}

cudaError_t cudaGraphGetEdges_v2(cudaGraph_t graph, cudaGraphNode_t* from, cudaGraphNode_t* to, cudaGraphEdgeData* data,
                                 size_t* count) {
  return call([&] { answer(linksOf(*graphOf(graph)), from, to, data, count); });
}

cudaError_t cudaGraphNodeGetDependencies_v2(cudaGraphNode_t node, cudaGraphNode_t* nodes, cudaGraphEdgeData* data,
                                            size_t* count) {
  return call([&] { answer(linksOf(nodeOf(node).graph, nullptr, &nodeOf(node)), nodes, nullptr, data, count); });
}

cudaError_t cudaGraphNodeGetDependentNodes_v2(cudaGraphNode_t node, cudaGraphNode_t* nodes, cudaGraphEdgeData* data,
                                              size_t* count) {
  return call([&] { answer(linksOf(nodeOf(node).graph, &nodeOf(node)), nullptr, nodes, data, count); });
}

cudaError_t cudaGraphAddDependencies_v2(cudaGraph_t graph, const cudaGraphNode_t* from, const cudaGraphNode_t* to,
                                        const cudaGraphEdgeData* data, size_t count) {
  return call([&] {
    for (size_t n = 0; n < count; ++n) {
      graphOf(graph)->connect(nodeOf(listOf(from, count)[n]), nodeOf(listOf(to, count)[n]),
                              data == nullptr ? cudaGraphEdgeData{} : data[n]);
    }
  });
}

cudaError_t cudaGraphRemoveDependencies_v2(cudaGraph_t graph, const cudaGraphNode_t* from, const cudaGraphNode_t* to,
                                           const cudaGraphEdgeData* /*data*/, size_t count) {
  return call([&] {
    for (size_t n = 0; n < count; ++n)
      graphOf(graph)->disconnect(nodeOf(listOf(from, count)[n]), nodeOf(listOf(to, count)[n]));
  });
}

cudaError_t cudaGraphGetEdges_v1(cudaGraph_t graph, cudaGraphNode_t* from, cudaGraphNode_t* to, size_t* count) {
  return cudaGraphGetEdges_v2(graph, from, to, nullptr, count);
}

cudaError_t cudaGraphNodeGetDependencies_v1(cudaGraphNode_t node, cudaGraphNode_t* nodes, size_t* count) {
  return cudaGraphNodeGetDependencies_v2(node, nodes, nullptr, count);
}

cudaError_t cudaGraphNodeGetDependentNodes_v1(cudaGraphNode_t node, cudaGraphNode_t* nodes, size_t* count) {
  return cudaGraphNodeGetDependentNodes_v2(node, nodes, nullptr, count);
}

cudaError_t cudaGraphAddDependencies_v1(cudaGraph_t graph, const cudaGraphNode_t* from, const cudaGraphNode_t* to,
                                        size_t count) {
  return cudaGraphAddDependencies_v2(graph, from, to, nullptr, count);
}

cudaError_t cudaGraphRemoveDependencies_v1(cudaGraph_t graph, const cudaGraphNode_t* from, const cudaGraphNode_t* to,
                                           size_t count) {
  return cudaGraphRemoveDependencies_v2(graph, from, to, nullptr, count);
}

cudaError_t cudaGraphDebugDotPrint(cudaGraph_t graph, const char* path, unsigned /*flags*/) {
  return call([&] {
    try {
      cudaemu::config::writeFile(&at(path), toDot(*graphOf(graph)));
    } catch (const cudaemu::config::Error&) {
      fail(cudaErrorOperatingSystem);
    }
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* pGraphExec, cudaGraph_t graph, unsigned long long flags) {
  return call([&] {
    require((flags & cudaGraphInstantiateFlagUpload) == 0, cudaErrorInvalidValue, "an upload needs a stream");
    cudaGraphInstantiateParams parameters{flags, nullptr, nullptr, {}};
    check(cudaGraphInstantiateWithParams(pGraphExec, graph, &parameters));
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* pGraphExec, cudaGraph_t graph, unsigned long long flags) {
  return cudaGraphInstantiate(pGraphExec, graph, flags);
}

cudaError_t cudaGraphInstantiateWithParams(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                           cudaGraphInstantiateParams* instantiateParams) {
  return call([&] {
    cudaGraphInstantiateParams& parameters = at(instantiateParams);
    parameters.errNode_out = nullptr;
    parameters.result_out = cudaGraphInstantiateError;
    require(pGraphExec != nullptr);
    Capture::requireNoneForbids();
    requireInstantiable(*graphOf(graph), parameters);
    const auto executable = std::make_shared<Executable>(*graphOf(graph), parameters.flags);
    graphOf(graph)->instance = executable;
    *pGraphExec = executable->publish(&Context::current());
    parameters.result_out = cudaGraphInstantiateSuccess;
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  return call([&] {
    Capture::requireNoneForbids();
    executableOf(graphExec)->retire();
  });
}

cudaError_t cudaGraphExecGetFlags(cudaGraphExec_t graphExec, unsigned long long* flags) {
  return call([&] { at(flags) = executableOf(graphExec)->flags & ~uint64_t{cudaGraphInstantiateFlagUpload}; });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  return call([&] { executableOf(graphExec)->launch(stream); });
}

/// An executable graph is always ready to launch, so an upload only takes its place in the stream.
cudaError_t cudaGraphUpload(cudaGraphExec_t graphExec, cudaStream_t stream) {
  return call([&] {
    executableOf(graphExec);
    const auto queue = Stream::of(stream);
    queue->requireNoCapture();
    queue->enqueue(NoWork{});
  });
}

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t hGraphExec, cudaGraph_t hGraph,
                                cudaGraphExecUpdateResultInfo* resultInfo) {
  return call([&] {
    require(resultInfo != nullptr);
    *resultInfo = executableOf(hGraphExec)->update(*graphOf(hGraph));
    require(resultInfo->result == cudaGraphExecUpdateSuccess, cudaErrorGraphExecUpdateFailure);
    if (graphOf(hGraph)->hasNode(&Node::isMemoryNode)) graphOf(hGraph)->instance = executableOf(hGraphExec);
  });
}

cudaError_t cudaGraphNodeSetEnabled(cudaGraphExec_t hGraphExec, cudaGraphNode_t hNode, unsigned isEnabled) {
  return call([&] { switchableNodeOf(hGraphExec, hNode).isEnabled = isEnabled != 0; });
}

cudaError_t cudaGraphNodeGetEnabled(cudaGraphExec_t hGraphExec, cudaGraphNode_t hNode, unsigned* isEnabled) {
  return call([&] { at(isEnabled) = switchableNodeOf(hGraphExec, hNode).isEnabled ? 1 : 0; });
}

cudaError_t cudaGraphConditionalHandleCreate(cudaGraphConditionalHandle* pHandle_out, cudaGraph_t graph,
                                             unsigned defaultLaunchValue, unsigned flags) {
  return call([&] {
    require(pHandle_out != nullptr && flags <= cudaGraphCondAssignDefault);
    Condition& condition = *graphOf(graph)->conditions.emplace_back(std::make_shared<Condition>());
    if (flags != 0) condition.valueAtLaunch = defaultLaunchValue;
    *pHandle_out = reinterpret_cast<cudaGraphConditionalHandle>(condition.handle().value);
  });
}

struct cudaExecutionContext_st;

/// No call here makes an execution context, so only the default is valid.
CUDAEMU_EXPORT cudaError_t cudaGraphConditionalHandleCreate_v2(cudaGraphConditionalHandle* handle, cudaGraph_t graph,
                                                               cudaExecutionContext_st* context,
                                                               unsigned defaultLaunchValue, unsigned flags) {
  return call([&] {
    require(context == nullptr);
    check(cudaGraphConditionalHandleCreate(handle, graph, defaultLaunchValue, flags));
  });
}

/// Graphs hold no memory beyond what their nodes use.
cudaError_t cudaDeviceGraphMemTrim(int device) {
  return call([&] { requireDevice(device); });
}

cudaError_t cudaDeviceGetGraphMemAttribute(int device, cudaGraphMemAttributeType attr, void* value) {
  return call([&] {
    requireDevice(device);
    require(static_cast<unsigned>(attr) <= cudaGraphMemAttrReservedMemHigh);
    const bool isHigh = attr == cudaGraphMemAttrUsedMemHigh || attr == cudaGraphMemAttrReservedMemHigh;
    at(static_cast<uint64_t*>(value)) = isHigh ? mostGraphBytes(device) : graphBytes(device);
  });
}

cudaError_t cudaDeviceSetGraphMemAttribute(int device, cudaGraphMemAttributeType attr, void* value) {
  return call([&] {
    requireDevice(device);
    require((attr == cudaGraphMemAttrUsedMemHigh || attr == cudaGraphMemAttrReservedMemHigh) &&
            at(static_cast<uint64_t*>(value)) == 0);
    mostGraphBytes(device) = graphBytes(device);
  });
}

cudaError_t cudaUserObjectCreate(cudaUserObject_t* object_out, void* ptr, cudaHostFn_t destroy,
                                 unsigned initialRefcount, unsigned flags) {
  return call([&] {
    require(object_out != nullptr && destroy != nullptr && initialRefcount != 0 &&
            flags == cudaUserObjectNoDestructorSync);
    const auto object = std::make_shared<UserObject>(destroy, ptr);
    addProgramReferences(*object, initialRefcount);
    *object_out = object->handle();
  });
}

cudaError_t cudaUserObjectRetain(cudaUserObject_t object, unsigned count) {
  return call([&] { addProgramReferences(*userObjectOf(object), count); });
}

cudaError_t cudaUserObjectRelease(cudaUserObject_t object, unsigned count) {
  return call([&] { addProgramReferences(*userObjectOf(object), -int64_t{count}); });
}

cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object, unsigned count, unsigned flags) {
  return call([&] {
    const auto found = userObjectOf(object);
    const auto owner = graphOf(graph);
    require(count != 0 && flags <= cudaGraphUserObjectMove);
    if (flags != 0) addProgramReferences(*found, -int64_t{count});
    owner->userObjects[found] += count;
  });
}

cudaError_t cudaGraphReleaseUserObject(cudaGraph_t graph, cudaUserObject_t object, unsigned count) {
  return call([&] {
    auto& objects = graphOf(graph)->userObjects;
    const auto found = objects.find(userObjectOf(object));
    require(found != objects.end() && count != 0 && count <= found->second);
    if ((found->second -= count) == 0) objects.erase(found);
  });
}
