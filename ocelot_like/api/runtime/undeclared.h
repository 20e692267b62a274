#pragma once

#include "ocelot_like/api/common/call.h"

// The runtime's functions that thunks lead to, and that cuda_runtime_api.h lacks. Where CUDA 12 and 13 give one name
// different parameters, `_v1` has those of 12 and `_v2` those of 13.

CUDAEMU_EXPORT cudaError_t cudaMemcpyBatchAsync_v1(void* const* to, const void* const* from, const size_t* sizes,
                                                   size_t count, cudaMemcpyAttributes* attributes, size_t* starts,
                                                   size_t attributeCount, size_t* failed, cudaStream_t stream);
CUDAEMU_EXPORT cudaError_t cudaMemcpyBatchAsync_v2(void* const* to, const void* const* from, const size_t* sizes,
                                                   size_t count, cudaMemcpyAttributes* attributes, size_t* starts,
                                                   size_t attributeCount, cudaStream_t stream);
CUDAEMU_EXPORT cudaError_t cudaMemcpy3DBatchAsync_v1(size_t count, cudaMemcpy3DBatchOp* operations, size_t* failed,
                                                     unsigned long long flags, cudaStream_t stream);
CUDAEMU_EXPORT cudaError_t cudaMemcpy3DBatchAsync_v2(size_t count, cudaMemcpy3DBatchOp* operations,
                                                     unsigned long long flags, cudaStream_t stream);
CUDAEMU_EXPORT cudaError_t cudaMemcpyWithAttributesAsync(void* to, const void* from, size_t size,
                                                         cudaMemcpyAttributes* attributes, cudaStream_t stream);
CUDAEMU_EXPORT cudaError_t cudaMemcpy3DWithAttributesAsync(cudaMemcpy3DBatchOp* operation, unsigned long long flags,
                                                           cudaStream_t stream);
CUDAEMU_EXPORT cudaError_t cudaProfilerStart();
CUDAEMU_EXPORT cudaError_t cudaProfilerStop();
CUDAEMU_EXPORT cudaError_t cudaProfilerInitialize(const char* configFile, const char* outputFile, int mode);
CUDAEMU_EXPORT cudaError_t cudaGraphAddNode_v2(cudaGraphNode_t* handle, cudaGraph_t graph,
                                               const cudaGraphNode_t* dependencies, const cudaGraphEdgeData* data,
                                               size_t count, cudaGraphNodeParams* parameters);
CUDAEMU_EXPORT cudaError_t cudaGraphAddNode_v1(cudaGraphNode_t* handle, cudaGraph_t graph,
                                               const cudaGraphNode_t* dependencies, size_t count,
                                               cudaGraphNodeParams* parameters);
CUDAEMU_EXPORT cudaError_t cudaGraphGetEdges_v2(cudaGraph_t graph, cudaGraphNode_t* from, cudaGraphNode_t* to,
                                                cudaGraphEdgeData* data, size_t* count);
CUDAEMU_EXPORT cudaError_t cudaGraphNodeGetDependencies_v2(cudaGraphNode_t node, cudaGraphNode_t* nodes,
                                                           cudaGraphEdgeData* data, size_t* count);
CUDAEMU_EXPORT cudaError_t cudaGraphNodeGetDependentNodes_v2(cudaGraphNode_t node, cudaGraphNode_t* nodes,
                                                             cudaGraphEdgeData* data, size_t* count);
CUDAEMU_EXPORT cudaError_t cudaGraphAddDependencies_v2(cudaGraph_t graph, const cudaGraphNode_t* from,
                                                       const cudaGraphNode_t* to, const cudaGraphEdgeData* data,
                                                       size_t count);
CUDAEMU_EXPORT cudaError_t cudaGraphRemoveDependencies_v2(cudaGraph_t graph, const cudaGraphNode_t* from,
                                                          const cudaGraphNode_t* to, const cudaGraphEdgeData* data,
                                                          size_t count);
CUDAEMU_EXPORT cudaError_t cudaGraphGetEdges_v1(cudaGraph_t graph, cudaGraphNode_t* from, cudaGraphNode_t* to,
                                                size_t* count);
CUDAEMU_EXPORT cudaError_t cudaGraphNodeGetDependencies_v1(cudaGraphNode_t node, cudaGraphNode_t* nodes, size_t* count);
CUDAEMU_EXPORT cudaError_t cudaGraphNodeGetDependentNodes_v1(cudaGraphNode_t node, cudaGraphNode_t* nodes,
                                                             size_t* count);
CUDAEMU_EXPORT cudaError_t cudaGraphAddDependencies_v1(cudaGraph_t graph, const cudaGraphNode_t* from,
                                                       const cudaGraphNode_t* to, size_t count);
CUDAEMU_EXPORT cudaError_t cudaGraphRemoveDependencies_v1(cudaGraph_t graph, const cudaGraphNode_t* from,
                                                          const cudaGraphNode_t* to, size_t count);
CUDAEMU_EXPORT cudaError_t cudaMemPrefetchAsync_v2(const void* pointer, size_t count, cudaMemLocation location,
                                                   unsigned flags, cudaStream_t stream);
CUDAEMU_EXPORT cudaError_t cudaMemPrefetchAsync_v1(const void* pointer, size_t count, int device, cudaStream_t stream);
CUDAEMU_EXPORT cudaError_t cudaMemAdvise_v2(const void* pointer, size_t count, cudaMemoryAdvise what,
                                            cudaMemLocation location);
CUDAEMU_EXPORT cudaError_t cudaMemAdvise_v1(const void* pointer, size_t count, cudaMemoryAdvise what, int device);
CUDAEMU_EXPORT cudaError_t cudaStreamGetCaptureInfo_v2(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                                       unsigned long long* id, cudaGraph_t* graph,
                                                       const cudaGraphNode_t** dependencies, size_t* count);
CUDAEMU_EXPORT cudaError_t cudaStreamUpdateCaptureDependencies_v2(cudaStream_t stream, cudaGraphNode_t* dependencies,
                                                                  const cudaGraphEdgeData* data, size_t count,
                                                                  unsigned flags);
CUDAEMU_EXPORT cudaError_t cudaStreamUpdateCaptureDependencies_v1(cudaStream_t stream, cudaGraphNode_t* dependencies,
                                                                  size_t count, unsigned flags);
