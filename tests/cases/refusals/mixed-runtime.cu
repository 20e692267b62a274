// Further calls of the runtime in each area: kernels with children, captures, graphs, pools, copies and waits.
// expect: output api-misuse
// flags: -lcuda -rdc=true
#include "graph-nodes.h"

#define ASK(...) show(#__VA_ARGS__, (cudaError_t)(__VA_ARGS__))
#define TRY(label, ...) ((__VA_ARGS__), show(label, added))
__global__ void parent() { nothing<<<1, 1>>>(); }
__noinline__ __device__ void wide(float* p, int rounds) {
  float v[90];
#pragma unroll
  for (int i = 0; i < 90; ++i) v[i] = p[i];
#pragma unroll 1
  for (int r = 0; r < rounds; ++r)
#pragma unroll
    for (int i = 0; i < 90; ++i) v[i] = v[i] * v[(i + 1) % 90] + 1;
#pragma unroll
  for (int i = 0; i < 90; ++i) p[i] = v[i];
}
__device__ float* target;
__global__ void callsWide() { if (target) wide(target, 3); }
__global__ void sharing() { __shared__ volatile int s[10000]; s[threadIdx.x] = 1; }
__constant__ int constant[4];
static cudaStream_t s, t;

static void captured(const char* label, std::function<cudaError_t()> call, cudaStream_t in = s, cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
  cudaGraph_t g = nullptr;
  size_t nodes = 0;
  cudaStreamBeginCapture(in, mode);
  const cudaError_t e = call(), end = cudaStreamEndCapture(in, &g);
  if (g) cudaGraphGetNodes(g, nullptr, &nodes);
  printf("%s: %s, end %s, %zu nodes\n", label, nameOf(e), nameOf(end), nodes);
  cudaDeviceSynchronize(), cudaGetLastError();
}
#define CAPTURED(...) captured(#__VA_ARGS__, [&] { return (cudaError_t)(__VA_ARGS__); })
#define BLOCKING(...) captured("blocking, " #__VA_ARGS__, [&] { return (cudaError_t)(__VA_ARGS__); }, blocking)

int main() {
  s = newStream(), t = newStream();
  cudaStream_t blocking = newStream(0), u;
  char *d = zeroed(1 << 16), *e = zeroed(1 << 16), *managed, *pinned;
  static char pageable[4096];
  cudaMallocManaged(&managed, 1 << 16), cudaMallocHost(&pinned, 4096);
  cudaGraph_t g, h;
  cudaGraphNode_t a, b, n;
  cudaGraphExec_t x;
  cudaGraphExecUpdateResultInfo info;
  cudaEvent_t event = newEvent(), other = newEvent();
  cudaStreamCaptureStatus status;
  void* p;
  size_t size;
  int number;

  ASK(cudaLaunchKernel((void*)callsWide, 1, 1024, nullptr, 0, 0));
  ASK(cudaLaunchKernel((void*)callsWide, 1, 256, nullptr, 0, 0));
  ASK(cudaLaunchKernel((void*)callsWide, 1, dim3(32, 32), nullptr, 0, 0));
  ASK(cudaLaunchKernel((void*)sharing, 1, 1, nullptr, 9153, 0));
  ASK(cudaFuncSetAttribute(sharing, cudaFuncAttributeMaxDynamicSharedMemorySize, 232448 - 39999));
  ASK(cudaFuncSetAttribute(sharing, cudaFuncAttributeMaxDynamicSharedMemorySize, 100));
  ASK(cudaLaunchKernel((void*)sharing, 1, 1, nullptr, 101, 0));
  ASK(cudaLaunchCooperativeKernel((void*)parent, 1, 1, nullptr, 0, 0));
  ASK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, nothing, 0, 0));
  ASK(cudaOccupancyAvailableDynamicSMemPerBlock(&size, nothing, 33, 32));
  ASK(cudaOccupancyAvailableDynamicSMemPerBlock(&size, nothing, 4, 1024));
  cudaDeviceSynchronize();
  TRY("a kernel with children in a body", kernel(conditional(g = newGraph()), {}, parent), instance(g));
  TRY("a kernel with children for the device", kernel(g = newGraph(), {}, parent), instance(g, cudaGraphInstantiateFlagDeviceLaunch));
  a = kernel(g = newGraph()), kernel(h = newGraph(), {}, parent), x = instance(g);
  ASK(cudaGraphExecUpdate(x, h, &info));
  printf("its result: %d\n", info.result);
  cudaKernelNodeParams k{(void*)parent, 1, 1, 0, nullptr, nullptr};
  ASK(cudaGraphExecKernelNodeSetParams(x, a, &k));
  k = {(void*)callsWide, 1, 1024, 0, nullptr, nullptr};
  ASK(cudaGraphExecKernelNodeSetParams(x, a, &k));
  ASK(cudaGraphKernelNodeSetParams(a, &k));
  show("update to too many registers", cudaGraphExecUpdate(x, g, &info));
  printf("its result: %d\n", info.result);

  cudaPitchedPtr volume;
  cudaMipmappedArray_t levels;
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaDeviceProp properties;
  cudaMemPool_t pool, hosts;
  cudaDeviceGetDefaultMemPool(&pool, 0);
  cudaMemPoolProps props{cudaMemAllocationTypePinned, cudaMemHandleTypeNone, {cudaMemLocationTypeHostNuma, 0}};
  cudaMemPoolCreate(&hosts, &props);
  cudaMemAccessFlags rights;
  cudaMemLocation device = kDevice;
  cudaMemcpy3DPeerParms across{nullptr, {}, {e, 64, 64, 4}, 0, nullptr, {}, {d, 64, 64, 4}, 0, {16, 2, 1}};
  void *to = d, *from = e;
  size_t start = 0, sixteen = 16;
  cudaMemcpyAttributes how{cudaMemcpySrcAccessOrderStream};
  CAPTURED(cudaMalloc3D(&volume, {16, 4, 4}));
  CAPTURED(cudaMallocMipmappedArray(&levels, &format, {8, 8, 0}, 2));
  CAPTURED(cudaFreeArray(nullptr));
  CAPTURED(cudaHostAlloc(&p, 64, cudaHostAllocMapped));
  CAPTURED(cudaGetDeviceProperties(&properties, 0));
  CAPTURED(cudaSetDevice(0));
  CAPTURED(cudaMemPoolGetAccess(&rights, pool, &device));
  CAPTURED(cudaMallocFromPoolAsync(&p, 64, pool, s));
  CAPTURED(cudaMallocFromPoolAsync(&p, 64, hosts, s));
  CAPTURED(cudaMallocAsync(&p, 0, s));
  CAPTURED(cudaFreeAsync(nullptr, s));
  CAPTURED(cudaMemcpyAsync(d, e, 0, cudaMemcpyDefault, s));
  CAPTURED(cudaMemsetAsync(d, 0, 0, s));
  CAPTURED(cudaMemset2DAsync(d, 64, 0, 16, 4, s));
  CAPTURED(cudaMemcpyToSymbolAsync(constant, pinned, 16, 0, cudaMemcpyDefault, s));
  CAPTURED(cudaMemcpy3DPeerAsync(&across, s));
  CAPTURED(cudaMemcpyBatchAsync(&to, &from, &sixteen, 1, &how, &start, 1, s));
  CAPTURED(cudaMemcpyAsync(d, e, 16, (cudaMemcpyKind)9, s));
  CAPTURED(cudaStreamWaitEvent(s, event, 7));
  CAPTURED(cudaEventRecordWithFlags(event, s, cudaEventRecordExternal));
  CAPTURED(cudaEventRecordWithFlags(event, s, cudaEventRecordExternal), cudaStreamWaitEvent(s, event));
  CAPTURED(cudaEventRecord(other, s), cudaEventSynchronize(other));
  CAPTURED(cudaEventRecord(other, s), cudaStreamWaitEvent(s, other, cudaEventWaitExternal));
  CAPTURED(cudaEventRecord(other, s), cudaEventDestroy(other));
  CAPTURED(cudaEventRecord(event, s), cudaStreamBeginCapture(t, cudaStreamCaptureModeRelaxed), number = cudaStreamWaitEvent(t, event), show("  the other", cudaStreamEndCapture(t, &h)), number);
  CAPTURED(cudaLaunchKernel((void*)parent, 1, 1, nullptr, 0, s));
  CAPTURED(cudaLaunchKernel(nullptr, 1, 1, nullptr, 0, s));
  CAPTURED(cudaStreamCreateWithPriority(&u, 0, -1));
  CAPTURED(cudaGraphClone(&h, g));
  CAPTURED(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrUsedMemCurrent, &size));
  CAPTURED(cudaDeviceEnablePeerAccess(0, 0));
  cudaStreamCaptureMode relaxed = cudaStreamCaptureModeRelaxed;
  CAPTURED(cudaThreadExchangeStreamCaptureMode(&relaxed), number = cudaMalloc(&p, 16), cudaThreadExchangeStreamCaptureMode(&relaxed), number);
  captured("its own thread, local", [&] { return cudaStreamQuery(t); }, s, cudaStreamCaptureModeThreadLocal);
  captured("the per-thread stream, cudaMemcpy", [&] { return cudaMemcpy(d, e, 4, cudaMemcpyDefault); }, cudaStreamPerThread);
  BLOCKING(cudaMemcpy(pageable, d, 4, cudaMemcpyDefault));
  BLOCKING(cudaMemset(d, 0, 4));
  BLOCKING(cudaStreamSynchronize(0));
  BLOCKING(cudaStreamQuery(0));
  BLOCKING(cudaStreamIsCapturing(0, &status));
  BLOCKING(cudaEventRecord(event, 0));
  BLOCKING(cudaLaunchKernel((void*)nothing, 1, 1, nullptr, 0, 0));
  BLOCKING(cudaMallocAsync(&p, 16, 0));
  ASK(cudaStreamEndCapture(s, &h));
  ASK(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal));
  ASK(cudaStreamUpdateCaptureDependencies(s, nullptr, nullptr, 0, 0));

  cudaGraphNodeParams params = {cudaGraphNodeTypeMemFree};
  a = allocation(g = newGraph(), &p), b = release(g, p, {a}), x = instance(g), params.free.dptr = p;
  ASK(cudaGraphNodeSetParams(b, &params));
  ASK(cudaGraphExecNodeSetParams(x, b, &params));
  ASK(cudaGraphNodeSetEnabled(x, a, 0));
  ASK(cudaGraphExecUpdate(x, g, &info));
  TRY("instantiate a graph with memory nodes that has updated another", a = allocation(h = newGraph(), &p), release(h, p, {a}), cudaGraphExecUpdate(x, h, &info), instance(h));
  allocation(g = newGraph(), &p), x = instance(g, cudaGraphInstantiateFlagAutoFreeOnLaunch);
  ASK(cudaGraphLaunch(x, s), cudaGraphLaunch(x, s));
  ASK(cudaGraphExecDestroy(x), cudaGraphDestroy(g), cudaMemsetAsync(p, 0, 16, s));
  ASK(cudaFreeAsync(p, s));
  TRY("an event record in a body", cudaGraphAddEventRecordNode(&n, conditional(g = newGraph()), nullptr, 0, event), instance(g));
  TRY("a host node in a loop in a body", host(conditional(conditional(g = newGraph()), g, cudaGraphCondTypeWhile)), instance(g));
  TRY("a switch with three bodies", conditional(g = newGraph(), g, cudaGraphCondTypeSwitch, 3), instance(g));
  cudaGraphChildGraphNodeGetGraph(child(g = newGraph(), newGraph()), &h);
  ASK(cudaGraphClone(&g, h));
  cudaHostNodeParams none{};
  ASK(cudaGraphAddHostNode(&n, newGraph(), nullptr, 0, &none));
  ASK(cudaGraphAddEventWaitNode(&n, newGraph(), nullptr, 0, nullptr));
  ASK(cudaGraphAddMemcpyNodeToSymbol(&n, newGraph(), nullptr, 0, constant, pinned, 32, 0, cudaMemcpyDefault));
  TRY("a memset of unaligned words", fill(newGraph(), {d + 2, 0, 0, 4, 4, 1}));
  a = kernel(g = newGraph()), b = kernel(g);
  ASK(cudaGraphRemoveDependencies(g, &a, &b, nullptr, 1));
  ASK(cudaGraphAddDependencies(g, &a, &b, nullptr, 1), cudaGraphAddDependencies(g, &a, &b, nullptr, 1));
  ASK(cudaGraphNodeFindInClone(&n, a, newGraph()));
  ASK(cudaGraphLaunch(instance(newGraph()), s));
  ASK(cudaGraphInstantiateWithFlags(&x, g, cudaGraphInstantiateFlagUpload));
  a = copy(g = newGraph(), rows(d, e, 256, 4)), x = instance(g);
  ASK(cudaGraphExecMemcpyNodeSetParams1D(x, a, d, e, 64, cudaMemcpyDefault));
  const cudaMemcpy3DParms moved = rows(d + 4096, e, 256, 4);
  ASK(cudaGraphExecMemcpyNodeSetParams(x, a, &moved));
  a = copy(g = newGraph(), rows(pinned, pinned + 1024, 16)), x = instance(g);
  ASK(cudaGraphExecMemcpyNodeSetParams1D(x, a, d, e, 64, cudaMemcpyDefault));
  a = copy(g = newGraph(), rows(d, e, 16)), x = instance(g);
  ASK(cudaGraphExecMemcpyNodeSetParams1D(x, a, pageable, pageable + 64, 16, cudaMemcpyDefault));
  ASK(cudaGraphExecMemcpyNodeSetParamsToSymbol(x, a, constant, pinned, 16, 0, cudaMemcpyDefault));
  a = fill(g = newGraph(), {d, 256, 0, 1, 256, 4}), x = instance(g);
  const cudaMemsetParams higher{d, 256, 0, 1, 256, 8};
  ASK(cudaGraphExecMemsetNodeSetParams(x, a, &higher));

  ASK(cudaMemPoolDestroy(pool));
  ASK(cudaMemPoolGetAttribute(pool, (cudaMemPoolAttr)40, &size));
  ASK(cudaMemSetMemPool(&device, cudaMemAllocationTypeManaged, pool));
  ASK(cudaMemAdvise(managed, 16, cudaMemAdviseUnsetReadMostly, {}));
  ASK(cudaMemAdvise(managed, 16, cudaMemAdviseUnsetPreferredLocation, {}));
  ASK(cudaMemAdvise(managed, 0, cudaMemAdviseSetReadMostly, kDevice));
  ASK(cudaMemAdvise(managed, 16, cudaMemAdviseSetPreferredLocation, {cudaMemLocationTypeHostNumaCurrent, 0}));
  ASK(cudaMemPrefetchAsync(managed, 16, kDevice, 1, s));
  ASK(cudaMemRangeGetAttribute(&size, 8, cudaMemRangeAttributeReadMostly, managed, 16));
  ASK(cudaStreamAttachMemAsync(s, managed, 0, 3));
  ASK(cudaMemcpy2D(d, size_t{1} << 31, e, 16, 16, 2, cudaMemcpyDefault));
  ASK(cudaMemcpy2D(d, 16, e, 0, 16, 2, cudaMemcpyDefault));
  ASK(cudaMemcpy2D(d, 16, e, 16, 16, 2, (cudaMemcpyKind)5));
  ASK(cudaMemcpyToSymbol(constant, pageable, 8, 12));
  ASK(cudaMemcpyFromSymbol(d, constant, 8, 0, cudaMemcpyDeviceToHost));
  ASK(cudaMemset(pageable, 0, 16));
  ASK(cudaMemset3D({d, 16, 16, 0}, 0, {16, 2, 1}));
  ASK(cudaHostRegister(pageable, 4096, 64));
  ASK(cudaStreamCreateWithFlags(&u, 2));
  ASK(cudaEventCreateWithFlags(&other, cudaEventInterprocess));
  ASK(cudaDeviceSynchronize());
}
