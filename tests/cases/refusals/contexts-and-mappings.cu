// Handles of one context in another, and the rules and rights of virtual memory.
// expect: output api-misuse invalid-free
// flags: -lcuda
#include "probe.h"

#define ASK(...) show(#__VA_ARGS__, (__VA_ARGS__))
static const char* kText = ".version 8.0\n.target sm_90\n.address_size 64\n.visible .global .u32 v;\n.visible .entry k() { ret; }\n";
static CUresult launch(CUfunction f, CUstream s) { return cuLaunchKernel(f, 1, 1, 1, 1, 1, 1, 0, s, nullptr, nullptr); }
__global__ void nothing() {}

static void contexts() {
  CUcontext first, second;
  CUmodule theirModule, module;
  CUlibrary library;
  CUkernel kernel;
  CUfunction theirFunction, function, theirInstance, f;
  CUstream theirStream, stream;
  CUevent theirEvent, event;
  CUdeviceptr theirMemory, memory, p;
  CUgraph graph;
  CUgraphExec theirGraph;
  CUgraphNode node;
  float ms;
  int n;
  cuCtxCreate(&first, nullptr, 0, 0);
  cuModuleLoadData(&theirModule, kText), cuModuleGetFunction(&theirFunction, theirModule, "k");
  cuLibraryLoadData(&library, kText, nullptr, nullptr, 0, nullptr, nullptr, 0), cuLibraryGetKernel(&kernel, library, "k"), cuKernelGetFunction(&theirInstance, kernel);
  cuStreamCreate(&theirStream, 0), cuEventCreate(&theirEvent, 0), cuEventRecord(theirEvent, theirStream), cuMemAlloc(&theirMemory, 256), cuMemsetD8(theirMemory, 0, 256);
  CUDA_KERNEL_NODE_PARAMS k{theirFunction, 1, 1, 1, 1, 1, 1};
  cuGraphCreate(&graph, 0), cuGraphAddKernelNode(&node, graph, nullptr, 0, &k), cuGraphInstantiate(&theirGraph, graph, 0), cuCtxSynchronize();
  cuCtxCreate(&second, nullptr, 0, 0);
  cuModuleLoadData(&module, kText), cuModuleGetFunction(&function, module, "k");
  cuStreamCreate(&stream, 0), cuEventCreate(&event, 0), cuEventRecord(event, stream), cuMemAlloc(&memory, 256), cuCtxSynchronize();
  ASK(launch(theirFunction, theirStream));
  ASK(launch(theirFunction, stream));
  ASK(launch((CUfunction)kernel, stream));
  ASK(launch((CUfunction)kernel, theirStream));
  ASK(launch(theirInstance, stream));
  ASK(cudaLaunchKernel((void*)nothing, 1, 1, nullptr, 0, theirStream));
  ASK(cudaLaunchKernel((void*)nothing, 1, 1, nullptr, 0, stream));
  ASK(cuEventRecord(theirEvent, theirStream));
  ASK(cuEventRecord(event, theirStream));
  ASK(cuStreamWaitEvent(stream, theirEvent, 0));
  ASK(cuEventSynchronize(theirEvent));
  ASK(cuEventElapsedTime(&ms, theirEvent, event));
  ASK(cuEventElapsedTime(&ms, theirEvent, theirEvent));
  ASK(cuStreamCopyAttributes(stream, theirStream));
  ASK(cuMemcpyDtoDAsync(memory, theirMemory, 16, theirStream));
  ASK(cuStreamSynchronize(theirStream));
  ASK(cuMemsetD8Async(theirMemory, 0, 16, theirStream));
  ASK(cuStreamSynchronize(theirStream));
  ASK(cuMemsetD8(theirMemory, 0, 16));
  ASK(cuGraphLaunch(theirGraph, stream));
  ASK(cuModuleGetFunction(&f, theirModule, "k"));
  ASK(cuModuleGetGlobal(&p, nullptr, theirModule, "v"));
  ASK(cuFuncGetAttribute(&n, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, theirFunction));
  ASK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&n, theirFunction, 32, 0));
  ASK(cuGraphAddKernelNode(&node, graph, nullptr, 0, &k));
  k.func = function;
  ASK(cuGraphExecKernelNodeSetParams(theirGraph, (cuGraphGetNodes(graph, &node, &(size_t&)(p = 1)), node), &k));
  ASK(cuCtxEnablePeerAccess(first, 0));
  ASK(cuCtxEnablePeerAccess(second, 0));
  cuCtxSynchronize();
  ASK(cuMemFree(theirMemory));
  ASK(cuModuleUnload(theirModule));
  cuCtxPopCurrent(nullptr), cuCtxPopCurrent(nullptr);
  ASK(launch(function, stream));
  ASK(launch(function, nullptr));
  ASK(cuStreamSynchronize(stream));
  ASK(cuStreamQuery(stream));
  ASK(cuEventRecord(event, stream));
  ASK(cuEventSynchronize(event));
  ASK(cuMemsetD8Async(memory, 0, 16, stream));
  ASK(cuMemAlloc(&p, 16));
  ASK(cuModuleGetFunction(&f, module, "k"));
  ASK(cuStreamDestroy(stream));
}

int main() {
  cuInit(0);
  contexts();
  cudaSetDevice(0);
  const size_t page = 2 << 20;
  const auto Device = CU_MEM_LOCATION_TYPE_DEVICE;
  CUmemAllocationProp prop{CU_MEM_ALLOCATION_TYPE_PINNED};
  prop.location = {Device, 0};
  CUmemGenericAllocationHandle one, two, h;
  CUdeviceptr r, p;
  size_t size;
  unsigned long long rights;
  const auto allow = [&](CUdeviceptr at, size_t bytes, int flags, CUmemLocation where = {CU_MEM_LOCATION_TYPE_DEVICE, 0}) {
    const CUmemAccessDesc access{where, (CUmemAccess_flags)flags};
    return cuMemSetAccess(at, bytes, &access, 1);
  };
  const auto create = [&](CUmemAllocationProp wanted) { return cuMemCreate(&h, page, &wanted, 0); };
  ASK(cuMemCreate(&h, page / 2, &prop, 0));
  ASK(cuMemCreate(&h, size_t{1} << 40, &prop, 0));
  ASK(create({CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {Device, 7}}));
  ASK(create({CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {}}));
  ASK(create({CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_WIN32, {Device, 0}}));
  ASK(create({CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, {Device, 0}}));
  ASK(cuMemGetAllocationGranularity(&size, &prop, (CUmemAllocationGranularity_flags)2));
  const CUmemAllocationProp blank{};
  ASK(cuMemGetAllocationGranularity(&size, &blank, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  ASK(cuMemAddressReserve(&p, page, 3 * page, 0, 0));
  ASK(cuMemAddressReserve(&p, page, 4096, 0, 0));
  ASK(cuMemAddressReserve(&p, page, 0, 4097, 0));
  cuMemAddressReserve(&r, 8 * page, 0, 0, 0), cuMemCreate(&one, page, &prop, 0), cuMemCreate(&two, 2 * page, &prop, 0);
  ASK(cuMemMap(r, 2 * page, 0, one, 0));
  ASK(cuMemMap(r, page, page, two, 0));
  ASK(cuMemMap(r + 4096, page, 0, one, 0));
  ASK(cuMemMap(r, page, 0, one, 0));
  ASK(cuMemMap(r, 2 * page, 0, two, 0));
  ASK(cuMemMap(r + page, 2 * page, 0, two, 0));
  char host[16]{};
  ASK(cuMemcpyHtoD(r, host, 16));
  ASK(cuMemsetD8(r, 0, 16));
  ASK(cuMemGetAccess(&rights, &prop.location, r));
  ASK(cuMemGetAccess(&rights, &prop.location, r + 5 * page));
  ASK(cuMemGetAddressRange(&p, &size, r));
  ASK(allow(r, 4 * page, 3));
  ASK(allow(r + 2 * page, page, 3));
  ASK(allow(r, 2 * page, 3));
  ASK(allow(r, page, 2));
  ASK(allow(r, page, 3, {Device, 7}));
  ASK(allow(r, page, 3, {CU_MEM_LOCATION_TYPE_HOST, 0}));
  ASK(allow(r, 3 * page, 3));
  ASK(cuMemsetD8(r, 0, 3 * page));
  ASK(cuMemsetD8(r, 0, 4 * page));
  cuCtxSynchronize();
  cuMemGetAddressRange(&p, &size, r + 2 * page);
  printf("the range around the second mapping: pages %d to %d\n", int((p - r) / page), int((p + size - r) / page));
  ASK(allow(r, page, 1));
  ASK(cuMemcpyDtoH(host, r, 16));
  ASK(cuMemcpyDtoH(host, r + page - 8, 16));
  ASK(cuMemcpyHtoD(r + page, host, 16));
  ASK(cuMemRetainAllocationHandle(&h, (void*)(r + 5 * page)));
  ASK(cuMemAddressFree(r, 8 * page));
  ASK(cuMemUnmap(r + 2 * page, page));
  ASK(cuMemUnmap(r, 2 * page));
  ASK(cuMemFreeAsync(r, nullptr));
  ASK(cuMemUnmap(r + page, 4 * page));
  ASK(cuMemAddressFree(r + page, page));
  ASK(cuMemUnmap((CUdeviceptr)zeroed(page), page));
  ASK(cuMemsetD8(r, 0, 16));
  ASK(cuMemcpyHtoD(r, host, 16));
  ASK(cuMemcpyDtoH(host, r, 16));
  ASK(cuCtxSynchronize());
}
