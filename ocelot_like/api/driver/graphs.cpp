// The calls on graphs whose parameters differ from the runtime's.

#include <bit>

#include "ocelot_like/api/driver/api.h"
#include "ocelot_like/api/runtime/undeclared.h"
#include "ocelot_like/device/copies.h"
#include "ocelot_like/device/modules.h"

using namespace cudaemu::device;
using namespace cudaemu::driver;

namespace {

cudaKernelNodeParams convert(const CUDA_KERNEL_NODE_PARAMS& p) {
  return {p.func != nullptr ? static_cast<void*>(p.func) : p.kern,
          {p.gridDimX, p.gridDimY, p.gridDimZ},
          {p.blockDimX, p.blockDimY, p.blockDimZ},
          p.sharedMemBytes,
          p.kernelParams,
          p.extra};
}

/// Kernels and copies apart, the two have one layout.
cudaGraphNodeParams convert(const CUgraphNodeParams& p) {
  if (p.type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP)
    giveUp("graph nodes of memory operations cannot be added directly; capture them from a stream");
  auto converted = std::bit_cast<cudaGraphNodeParams>(p);
  if (p.type == CU_GRAPH_NODE_TYPE_KERNEL && p.kernel.func == nullptr) converted.kernel.func = p.kernel.kern;
  if (p.type == CU_GRAPH_NODE_TYPE_MEMCPY) converted.memcpy.copyParams = copyOf(p.memcpy.copyParams);
  return converted;
}

}  // namespace

CUresult cuGraphAddNode_v2(CUgraphNode* phGraphNode, CUgraph hGraph, const CUgraphNode* dependencies,
                           const CUgraphEdgeData* dependencyData, size_t numDependencies,
                           CUgraphNodeParams* nodeParams) {
  return call([&] {
    cudaGraphNodeParams p = convert(at(nodeParams));
    check(cudaGraphAddNode_v2(phGraphNode, hGraph, dependencies,
                              reinterpret_cast<const cudaGraphEdgeData*>(dependencyData), numDependencies, &p));
    if (p.type == cudaGraphNodeTypeMemAlloc) nodeParams->alloc.dptr = reinterpret_cast<CUdeviceptr>(p.alloc.dptr);
    if (p.type == cudaGraphNodeTypeConditional) nodeParams->conditional.phGraph_out = p.conditional.phGraph_out;
  });
}

#undef cuGraphAddNode
CUDAEMU_EXPORT CUresult cuGraphAddNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count,
                                       CUgraphNodeParams* parameters) {
  return cuGraphAddNode_v2(node, graph, dependencies, nullptr, count, parameters);
}

CUresult cuGraphNodeSetParams(CUgraphNode hNode, CUgraphNodeParams* nodeParams) {
  return call([&] {
    cudaGraphNodeParams converted = convert(at(nodeParams));
    check(cudaGraphNodeSetParams(hNode, &converted));
  });
}

CUresult cuGraphExecNodeSetParams(CUgraphExec hGraphExec, CUgraphNode hNode, CUgraphNodeParams* nodeParams) {
  return call([&] {
    cudaGraphNodeParams converted = convert(at(nodeParams));
    check(cudaGraphExecNodeSetParams(hGraphExec, hNode, &converted));
  });
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* pHandle_out, CUgraph hGraph, CUcontext /*ctx*/,
                                        unsigned defaultLaunchValue, unsigned flags) {
  return call([&] {
    check(cudaGraphConditionalHandleCreate(reinterpret_cast<cudaGraphConditionalHandle*>(pHandle_out), hGraph,
                                           defaultLaunchValue, flags));
  });
}

CUresult cuGraphAddMemcpyNode(CUgraphNode* phGraphNode, CUgraph hGraph, const CUgraphNode* dependencies,
                              size_t numDependencies, const CUDA_MEMCPY3D* copyParams, CUcontext /*ctx*/) {
  return call([&] {
    const cudaMemcpy3DParms converted = copyOf(at(copyParams));
    check(cudaGraphAddMemcpyNode(phGraphNode, hGraph, dependencies, numDependencies, &converted));
  });
}

CUresult cuGraphMemcpyNodeSetParams(CUgraphNode hNode, const CUDA_MEMCPY3D* nodeParams) {
  return call([&] {
    const cudaMemcpy3DParms converted = copyOf(at(nodeParams));
    check(cudaGraphMemcpyNodeSetParams(hNode, &converted));
  });
}

CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec hGraphExec, CUgraphNode hNode, const CUDA_MEMCPY3D* copyParams,
                                        CUcontext /*ctx*/) {
  return call([&] {
    const cudaMemcpy3DParms converted = copyOf(at(copyParams));
    check(cudaGraphExecMemcpyNodeSetParams(hGraphExec, hNode, &converted));
  });
}

CUresult cuGraphMemcpyNodeGetParams(CUgraphNode hNode, CUDA_MEMCPY3D* nodeParams) {
  return call([&] {
    cudaMemcpy3DParms p{};
    check(cudaGraphMemcpyNodeGetParams(hNode, &p));
    const auto unitOf = [](cudaArray_t array) {
      return array == nullptr ? 1 : find<ArrayStorage>(array)->elementBytes;
    };
    const auto typeOf = [](cudaArray_t array, void* pointer) {
      CUmemorytype type = CU_MEMORYTYPE_HOST;
      if (pointer != nullptr)
        cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, reinterpret_cast<CUdeviceptr>(pointer));
      return array != nullptr ? CU_MEMORYTYPE_ARRAY : type;
    };
    // clang-format off
    at(nodeParams) = {
        p.srcPos.x * unitOf(p.srcArray), p.srcPos.y, p.srcPos.z, 0, typeOf(p.srcArray, p.srcPtr.ptr), p.srcPtr.ptr,
        reinterpret_cast<CUdeviceptr>(p.srcPtr.ptr), reinterpret_cast<CUarray>(p.srcArray), nullptr, p.srcPtr.pitch, p.srcPtr.ysize,
        p.dstPos.x * unitOf(p.dstArray), p.dstPos.y, p.dstPos.z, 0, typeOf(p.dstArray, p.dstPtr.ptr), p.dstPtr.ptr,
        reinterpret_cast<CUdeviceptr>(p.dstPtr.ptr), reinterpret_cast<CUarray>(p.dstArray), nullptr, p.dstPtr.pitch, p.dstPtr.ysize,
        p.extent.width * unitOf(p.srcArray != nullptr ? p.srcArray : p.dstArray), p.extent.height, p.extent.depth};
    // clang-format on
  });
}

CUresult cuGraphAddKernelNode_v2(CUgraphNode* phGraphNode, CUgraph hGraph, const CUgraphNode* dependencies,
                                 size_t numDependencies, const CUDA_KERNEL_NODE_PARAMS* nodeParams) {
  return call([&] {
    const cudaKernelNodeParams converted = convert(at(nodeParams));
    check(cudaGraphAddKernelNode(phGraphNode, hGraph, dependencies, numDependencies, &converted));
  });
}

CUresult cuGraphKernelNodeSetParams_v2(CUgraphNode hNode, const CUDA_KERNEL_NODE_PARAMS* nodeParams) {
  return call([&] {
    const cudaKernelNodeParams converted = convert(at(nodeParams));
    check(cudaGraphKernelNodeSetParams(hNode, &converted));
  });
}

CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec hGraphExec, CUgraphNode hNode,
                                           const CUDA_KERNEL_NODE_PARAMS* nodeParams) {
  return call([&] {
    const cudaKernelNodeParams converted = convert(at(nodeParams));
    check(cudaGraphExecKernelNodeSetParams(hGraphExec, hNode, &converted));
  });
}

CUresult cuGraphKernelNodeGetParams_v2(CUgraphNode hNode, CUDA_KERNEL_NODE_PARAMS* nodeParams) {
  return call([&] {
    cudaKernelNodeParams p{};
    check(cudaGraphKernelNodeGetParams(hNode, &p));
    at(nodeParams) = {Function::of(p.func).handle(),
                      p.gridDim.x,
                      p.gridDim.y,
                      p.gridDim.z,
                      p.blockDim.x,
                      p.blockDim.y,
                      p.blockDim.z,
                      p.sharedMemBytes,
                      p.kernelParams,
                      nullptr,
                      nullptr,
                      nullptr};
  });
}

CUDAEMU_EXPORT CUresult cuGraphInstantiate_v2(CUgraphExec* executable, CUgraph graph, CUgraphNode* errorNode, char* log,
                                              size_t logSize) {
  return call([&] {
    setIfAsked(errorNode, nullptr);
    if (logSize != 0) setIfAsked(log, '\0');
    check(cudaGraphInstantiate(executable, graph, 0));
  });
}
