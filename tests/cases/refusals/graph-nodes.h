// Ways to add each kind of node to a graph.
#pragma once
#include "probe.h"

__global__ void nothing() {}
__global__ void another() {}
inline void onHost(void*) {}
using Nodes = std::vector<cudaGraphNode_t>;
inline cudaError_t added;  // The status of the latest addition.

inline cudaGraphNode_t add(cudaGraph_t g, cudaGraphNodeParams& p, const Nodes& after = {}) {
  cudaGraphNode_t node = nullptr;
  added = cudaGraphAddNode(&node, g, after.data(), nullptr, after.size(), &p);
  return node;
}
inline cudaGraphNode_t kernel(cudaGraph_t g, const Nodes& after = {}, void (*f)() = nothing) {
  cudaKernelNodeParams p{(void*)f, 1, 1, 0, nullptr, nullptr};
  cudaGraphNode_t node = nullptr;
  added = cudaGraphAddKernelNode(&node, g, after.data(), after.size(), &p);
  return node;
}
inline cudaGraphNode_t empty(cudaGraph_t g, const Nodes& after = {}) {
  cudaGraphNodeParams p = {cudaGraphNodeTypeEmpty};
  return add(g, p, after);
}
inline cudaGraphNode_t host(cudaGraph_t g) {
  cudaGraphNodeParams p = {cudaGraphNodeTypeHost};
  p.host.fn = onHost;
  return add(g, p);
}
inline cudaMemcpy3DParms rows(void* to, void* from, size_t width, size_t height = 1) {
  return {nullptr, {}, {from, 256, 256, 16}, nullptr, {}, {to, 256, 256, 16}, {width, height, 1}, cudaMemcpyDefault};
}
inline cudaGraphNode_t copy(cudaGraph_t g, const cudaMemcpy3DParms& p) {
  cudaGraphNode_t node = nullptr;
  added = cudaGraphAddMemcpyNode(&node, g, nullptr, 0, &p);
  return node;
}
inline cudaGraphNode_t fill(cudaGraph_t g, const cudaMemsetParams& p, const Nodes& after = {}) {
  cudaGraphNode_t node = nullptr;
  added = cudaGraphAddMemsetNode(&node, g, after.data(), after.size(), &p);
  return node;
}
inline cudaGraphNode_t child(cudaGraph_t g, cudaGraph_t inner, bool moves = false) {
  cudaGraphNodeParams p = {cudaGraphNodeTypeGraph};
  p.graph.graph = inner, p.graph.ownership = moves ? cudaGraphChildGraphOwnershipMove : cudaGraphChildGraphOwnershipClone;
  return add(g, p);
}
inline cudaGraphNode_t allocation(cudaGraph_t g, void** pointer, size_t size = 1024) {
  cudaGraphNodeParams p = {cudaGraphNodeTypeMemAlloc};
  p.alloc.poolProps.allocType = cudaMemAllocationTypePinned, p.alloc.poolProps.location = kDevice, p.alloc.bytesize = size;
  cudaGraphNode_t node = add(g, p);
  *pointer = p.alloc.dptr;
  return node;
}
inline cudaGraphNode_t release(cudaGraph_t g, void* pointer, const Nodes& after = {}) {
  cudaGraphNode_t node = nullptr;
  added = cudaGraphAddMemFreeNode(&node, g, after.data(), after.size(), pointer);
  return node;
}
// Gives the first body. The handle belongs to `owner`.
inline cudaGraph_t conditional(cudaGraph_t g, cudaGraph_t owner = nullptr, cudaGraphConditionalNodeType type = cudaGraphCondTypeIf, unsigned size = 1) {
  cudaGraphNodeParams p = {cudaGraphNodeTypeConditional};
  cudaGraphConditionalHandleCreate(&p.conditional.handle, owner ? owner : g, 0, cudaGraphCondAssignDefault);
  p.conditional.type = type, p.conditional.size = size;
  return add(g, p) ? p.conditional.phGraph_out[0] : nullptr;
}
inline cudaGraphExec_t instance(cudaGraph_t g, unsigned long long flags = 0) {
  cudaGraphExec_t executable = nullptr;
  added = cudaGraphInstantiate(&executable, g, flags);
  return executable;
}
