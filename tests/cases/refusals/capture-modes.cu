// Calls beside a capture, in each mode, and what events and edges carry into and out of one.
// expect: output
// flags: -lcuda
#include "probe.h"

__global__ void nothing() {}
__device__ int symbol;
static void onHost(void*) {}
static cudaStream_t s, t;
using Call = std::function<cudaError_t()>;
static const char* brief(cudaError_t e) { return nameOf(e) + 4; }

static std::string beside(cudaStreamCaptureMode mode, const Call& call) {
  cudaGraph_t g = nullptr;
  cudaStreamBeginCapture(s, mode);
  nothing<<<1, 1, 0, s>>>();
  const cudaError_t e = call(), end = cudaStreamEndCapture(s, &g);
  if (g) cudaGraphDestroy(g);
  cudaDeviceSynchronize();
  cudaGetLastError();
  return std::string(brief(e)) + (end == cudaSuccess ? "" : end == cudaErrorStreamCaptureInvalidated ? " (invalidated)" : std::string(" (") + brief(end) + ")");
}

// `prepare` runs before each capture.
static void ask(const char* label, const Call& call, const std::function<void()>& prepare = [] {}) {
  const Call elsewhere = [&] {
    cudaError_t e;
    std::thread([&] { cudaSetDevice(0), e = call(); }).join();
    return e;
  };
  printf("%s: global %s", label, (prepare(), beside(cudaStreamCaptureModeGlobal, call)).c_str());
  printf("; relaxed %s", (prepare(), beside(cudaStreamCaptureModeRelaxed, call)).c_str());
  printf("; another's local %s\n", (prepare(), beside(cudaStreamCaptureModeThreadLocal, elsewhere)).c_str());
}
#define ASK(...) ask(#__VA_ARGS__, [&] { return (cudaError_t)(__VA_ARGS__); })
#define AFTER(prepare, ...) ask(#__VA_ARGS__ " after " #prepare, [&] { return (cudaError_t)(__VA_ARGS__); }, [&] { prepare; })

int main() {
  s = newStream(), t = newStream();
  char *d = zeroed(4096), *managed, *pinned, *pages = (char*)aligned_alloc(4096, 4096);
  static char host[64];
  void* p;
  int n;
  size_t size;
  unsigned flags;
  unsigned long long id;
  float ms;
  cudaMallocManaged(&managed, 4096), cudaMallocHost(&pinned, 4096);
  cudaEvent_t done = newEvent(), never = newEvent(), e;
  cudaEventRecord(done, t);
  cudaGraph_t g = newGraph(), other;
  cudaGraphNode_t node;
  cudaKernelNodeParams k{(void*)nothing, 1, 1, 0, nullptr, nullptr};
  cudaGraphAddKernelNode(&node, g, nullptr, 0, &k);
  cudaGraphExec_t x, y;
  cudaGraphInstantiate(&x, g);
  cudaGraphExecUpdateResultInfo info;
  cudaMemPool_t pool, made;
  cudaDeviceGetDefaultMemPool(&pool, 0);
  cudaMemPoolProps props{};
  props.allocType = cudaMemAllocationTypePinned, props.location = kDevice;
  cudaArray_t array;
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaFuncAttributes attributes;
  cudaPointerAttributes where;
  cudaStreamAttrValue value{};
  cudaResourceDesc resource{cudaResourceTypeLinear};
  resource.res.linear = {d, format, 1024};
  cudaTextureDesc sampling{};
  cudaTextureObject_t texture;
  CUmodule module;
  const char* text = ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k() { ret; }\n";
  CUmemAllocationProp physical{CU_MEM_ALLOCATION_TYPE_PINNED};
  physical.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CUmemGenericAllocationHandle handle;
  cudaStream_t u;
  CUcontext context;
  const cudaMemAccessDesc access{kDevice, cudaMemAccessFlagsProtReadWrite};
  uint64_t threshold = 0;
  cudaMemcpyToSymbol(symbol, host, 4), nothing<<<1, 1>>>(), cudaDeviceSynchronize();

  ASK(cudaMalloc(&p, 16));
  ASK(cudaMallocHost(&p, 16));
  ASK(cudaMallocHost(&p, 0));
  ASK(cudaMallocManaged(&p, 16));
  ASK(cudaMallocManaged(&p, 0));
  ASK(cudaMallocPitch(&p, &size, 16, 16));
  AFTER(cudaMalloc(&p, 16), cudaFree(p));
  AFTER(cudaMallocAsync(&p, 16, t), cudaFree(p));
  AFTER(cudaMallocHost(&p, 16), cudaFreeHost(p));
  ASK(cudaFreeHost(nullptr));
  AFTER(cudaHostRegister(pages, 4096, 0), cudaHostUnregister(pages));
  AFTER(cudaMallocArray(&array, &format, 8, 8), cudaFreeArray(array));
  ASK(cudaMallocAsync(&p, 16, t));
  ASK(cudaMallocAsync(&p, 0, t));
  ASK(cudaFreeAsync(nullptr, t));
  AFTER(cudaMalloc(&p, 16), cudaFreeAsync(p, t));
  AFTER(cudaMalloc(&p, 16), cudaFreeAsync(p, s));
  ASK(cudaMemPoolCreate(&made, &props));
  AFTER(cudaMemPoolCreate(&made, &props), cudaMemPoolDestroy(made));
  ASK(cudaMemPoolTrimTo(pool, 0));
  ASK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
  ASK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
  ASK(cudaDeviceSetMemPool(0, pool));
  ASK(cudaDeviceGraphMemTrim(0));
  ASK(cudaDeviceSynchronize());
  ASK(cuCtxSynchronize());
  ASK(cudaStreamSynchronize(t));
  ASK(cudaStreamSynchronize(s));
  ASK(cudaStreamQuery(s));
  ASK(cudaStreamQuery(0));
  ASK(cudaStreamSynchronize(cudaStreamPerThread));
  ASK(cudaEventQuery(done));
  ASK(cudaEventQuery(never));
  ASK(cudaEventSynchronize(never));
  ASK(cudaEventElapsedTime(&ms, done, done));
  ASK(cudaEventCreate(&e));
  AFTER(cudaEventCreate(&e), cudaEventDestroy(e));
  AFTER(cudaStreamCreate(&u), cudaStreamDestroy(u));
  ASK(cudaEventRecord(done, t));
  ASK(cudaStreamWaitEvent(t, done));
  ASK(cudaStreamWaitEvent(s, done));
  ASK(cudaStreamWaitEvent(s, never));
  ASK(cudaStreamWaitEvent(s, done, cudaEventWaitExternal));
  ASK(cudaStreamGetFlags(s, &flags));
  ASK(cudaStreamGetPriority(s, &n));
  ASK(cudaStreamGetId(s, &id));
  ASK(cudaStreamGetDevice(s, &n));
  ASK(cudaStreamGetAttribute(s, cudaLaunchAttributePriority, &value));
  ASK(cudaStreamSetAttribute(s, cudaLaunchAttributePriority, &value));
  ASK(cudaStreamCopyAttributes(s, t));
  ASK(cudaStreamBeginCapture(s, cudaStreamCaptureModeRelaxed));
  ASK(cudaStreamAddCallback(s, [](cudaStream_t, cudaError_t, void*) {}, nullptr, 0));
  ASK(cudaStreamAddCallback(t, [](cudaStream_t, cudaError_t, void*) {}, nullptr, 0));
  ASK(cudaLaunchHostFunc(t, onHost, nullptr));
  ASK(cudaLaunchHostFunc(s, nullptr, nullptr));
  ASK(cudaMemcpyAsync(host, d, 4, cudaMemcpyDefault, s));
  ASK(cudaMemcpyAsync(host, d, 4, cudaMemcpyDefault, t));
  ASK(cudaMemcpyAsync(d, host, 4, cudaMemcpyDefault, t));
  ASK(cudaMemcpyAsync(host, host + 8, 4, cudaMemcpyDefault, s));
  ASK(cudaMemcpyToSymbol(symbol, host, 4));
  ASK(cudaMemcpyPeer(d, 0, d + 8, 0, 4));
  ASK(cudaMemcpyPeerAsync(d, 0, d + 8, 0, 4, s));
  ASK(cudaMemset(pinned, 0, 4));
  ASK(cudaMemPrefetchAsync(managed, 4096, kDevice, 0, t));
  ASK(cudaStreamAttachMemAsync(t, managed));
  ASK(cudaMemAdvise(managed, 4096, cudaMemAdviseSetReadMostly, kDevice));
  ASK(cudaPointerGetAttributes(&where, d));
  ASK(cudaHostGetDevicePointer(&p, pinned, 0));
  ASK(cudaGetSymbolAddress(&p, symbol));
  ASK(cudaFuncGetAttributes(&attributes, nothing));
  ASK(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 1024));
  ASK(cudaDeviceGetLimit(&size, cudaLimitStackSize));
  ASK(cudaDeviceSetLimit(cudaLimitMaxL2FetchGranularity, 64));
  ASK(cudaDeviceSetCacheConfig(cudaFuncCachePreferNone));
  ASK(cudaCtxResetPersistingL2Cache());
  ASK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  AFTER(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr), cudaDestroyTextureObject(texture));
  ASK(cudaGraphInstantiate(&y, g));
  AFTER(cudaGraphInstantiate(&y, g), cudaGraphExecDestroy(y));
  AFTER(other = newGraph(), cudaGraphDestroy(other));
  ASK(cudaGraphExecUpdate(x, g, &info));
  ASK(cudaGraphLaunch(x, t));
  ASK(cudaGraphLaunch(x, s));
  AFTER(cudaGraphInstantiate(&y, g, cudaGraphInstantiateFlagDeviceLaunch), cudaGraphLaunch(y, s));
  ASK(cudaGraphUpload(x, s));
  ASK(cudaGraphUpload(x, t));
  ASK(cudaGraphExecKernelNodeSetParams(x, node, &k));
  ASK(cudaMemPoolSetAccess(pool, &access, 1));
  ASK(cudaDeviceGetMemPool(&made, 0));
  ASK(cudaDeviceGetDefaultMemPool(&made, 0));
  ASK(cudaFuncSetCacheConfig(nothing, cudaFuncCachePreferNone));
  ASK(cudaMemRangeGetAttribute(&n, 4, cudaMemRangeAttributeReadMostly, managed, 16));
  ASK(cuStreamGetCtx(s, &context));
  AFTER(cuMemCreate(&handle, 2 << 20, &physical, 0), cuMemRelease(handle));
  ASK(cuModuleLoadData(&module, text));
  AFTER(cuModuleLoadData(&module, text), cuModuleUnload(module));
  ASK(cuMemCreate(&handle, 2 << 20, &physical, 0));
  ASK(cuStreamWriteValue32(s, (CUdeviceptr)d, 1, 0));
  ASK(cudaLaunchKernel((void*)nothing, 1, 1, nullptr, 1 << 20, s));
  ASK(cudaLaunchKernel((void*)nothing, 0, 1, nullptr, 0, s));
  ASK(cudaLaunchKernel((void*)nothing, 1, 2048, nullptr, 0, t));
  ASK(cudaLaunchKernel((void*)nothing, 1, 1, nullptr, 0, 0));
  ASK(cudaLaunchCooperativeKernel((void*)nothing, 1 << 20, 1, nullptr, 0, s));

  // An event that was last recorded in a capture.
  const auto ended = [&](bool wasRecorded) {
    cudaEvent_t event = newEvent();
    if (wasRecorded) cudaEventRecord(event, t), cudaStreamSynchronize(t);
    cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal);
    nothing<<<1, 1, 0, s>>>();
    cudaEventRecord(event, s);
    cudaStreamEndCapture(s, &other);
    return event;
  };
  for (const bool was : {false, true}) {
    const std::string after = was ? "an event, recorded and then captured, " : "an event, only captured, ";
    show(after + "query", cudaEventQuery(ended(was)));
    show(after + "synchronise", cudaEventSynchronize(ended(was)));
    show(after + "time", cudaEventElapsedTime(&ms, done, ended(was)));
    show(after + "wait", cudaStreamWaitEvent(t, ended(was)));
    e = ended(was);
    printf("%swait in a later capture: %s\n", after.c_str(), beside(cudaStreamCaptureModeGlobal, [&] { return cudaStreamWaitEvent(s, e); }).c_str());
    printf("%sexternal wait in a later capture: %s\n", after.c_str(), beside(cudaStreamCaptureModeGlobal, [&] { return cudaStreamWaitEvent(s, e, cudaEventWaitExternal); }).c_str());
    cudaGraphInstantiate(&y, other), cudaGraphLaunch(y, t), cudaStreamSynchronize(t);
    show(after + "query after a launch", cudaEventQuery(e));
    cudaGraphDestroy(other);
    show(after + "query once the graph is gone", cudaEventQuery(e));
    show(after + "wait once the graph is gone", cudaStreamWaitEvent(t, e));
    cudaEventRecord(e, t);
    show(after + "recorded again", cudaEventSynchronize(e));
  }
  const auto within = [&](const char* label, const Call& call) { printf("%s: %s\n", label, beside(cudaStreamCaptureModeRelaxed, call).c_str()); };
  e = newEvent();
  within("query a captured event", [&] { return cudaEventRecord(e, s), cudaEventQuery(e); });
  within("time a captured event", [&] { return cudaEventRecord(e, s), cudaEventElapsedTime(&ms, done, e); });
  within("the legacy stream waits for a captured event", [&] { return cudaEventRecord(e, s), cudaStreamWaitEvent(0, e); });
  within("a fork that does nothing", [&] { return cudaEventRecord(e, s), cudaStreamWaitEvent(t, e); });
  within("a fork that is not joined", [&] { return cudaEventRecord(e, s), cudaStreamWaitEvent(t, e), cudaMemsetAsync(d, 0, 4, t); });
  within("end on a fork", [&] { return cudaEventRecord(e, s), cudaStreamWaitEvent(t, e), cudaStreamEndCapture(t, &other); });
  within("work after an invalidation", [&] { return cudaStreamQuery(s), cudaMemsetAsync(d, 0, 4, s); });
  within("record after an invalidation", [&] { return cudaStreamQuery(s), cudaEventRecord(e, s); });
  within("synchronise after an invalidation", [&] { return cudaStreamQuery(s), cudaStreamSynchronize(s); });
  cudaStreamCaptureStatus status;
  const auto captured = [&] { return cudaStreamGetCaptureInfo(s, &status, nullptr, &other), other; };
  within("instantiate the graph under capture", [&] { return cudaGraphInstantiate(&y, captured()); });
  within("clone the graph under capture", [&] { cudaGraph_t clone; return cudaGraphClone(&clone, captured()); });
  within("destroy the graph under capture", [&] { return cudaGraphDestroy(captured()); });
  show("an external record with no capture", cudaEventRecordWithFlags(e, t, cudaEventRecordExternal));
  show("an external wait with no capture", cudaStreamWaitEvent(t, done, cudaEventWaitExternal));
  cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal);
  std::thread([&] { cudaSetDevice(0), show("end in another thread", cudaStreamEndCapture(s, &other)); }).join();
  show("and then in its own", cudaStreamEndCapture(s, &other));

  // Priorities and edge data.
  cudaStream_t urgent;
  cudaStreamCreateWithPriority(&urgent, cudaStreamNonBlocking, -3);
  cudaStreamBeginCapture(urgent, cudaStreamCaptureModeGlobal);
  nothing<<<1, 1, 0, urgent>>>();
  cudaLaunchAttribute asked[2]{{cudaLaunchAttributePriority}, {cudaLaunchAttributeProgrammaticStreamSerialization}};
  asked[0].val.priority = -1, asked[1].val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{1, 1, 0, urgent, asked, 2};
  cudaLaunchKernelEx(&config, nothing);
  asked[0].val.priority = -100, config.numAttrs = 1;
  cudaLaunchKernelEx(&config, nothing);
  cudaStreamEndCapture(urgent, &g);
  cudaGraphNode_t nodes[3], from[2], to[2];
  cudaGraphGetNodes(g, nodes, &(size = 3));
  for (cudaGraphNode_t each : nodes) cudaGraphKernelNodeGetAttribute(each, cudaLaunchAttributePriority, &value), printf("a captured node's priority: %d\n", value.priority);
  cudaGraphEdgeData data[2]{};
  show("edges without their data", cudaGraphGetEdges(g, from, to, nullptr, &(size = 2)));
  show("the count of edges", cudaGraphGetEdges(g, nullptr, nullptr, nullptr, &size));
  show("edge data alone", cudaGraphGetEdges(g, nullptr, nullptr, data, &(size = 2)));
  show("dependencies without their data", cudaGraphNodeGetDependencies(nodes[1], from, nullptr, &(size = 2)));
  show("dependents without their data", cudaGraphNodeGetDependentNodes(nodes[0], from, nullptr, &(size = 2)));
  show("plain dependencies without their data", cudaGraphNodeGetDependencies(nodes[2], from, nullptr, &(size = 2)));
  cudaGraphNodeGetDependencies(nodes[1], from, data, &(size = 1));
  printf("a programmatic edge: port %d to %d, type %d\n", data[0].from_port, data[0].to_port, data[0].type);
  show("remove it without its data", cudaGraphRemoveDependencies(g, nodes, nodes + 1, nullptr, 1));
  show("remove it with its data", cudaGraphRemoveDependencies(g, nodes, nodes + 1, data, 1));
  cudaStreamBeginCaptureToGraph(s, g, nodes + 2, data, 1, cudaStreamCaptureModeGlobal);
  const cudaGraphNode_t* leaves;
  const cudaGraphEdgeData* leafData = nullptr;
  show("a capture's dependencies without their data", cudaStreamGetCaptureInfo(s, &status, nullptr, nullptr, &leaves, nullptr, &size));
  show("their data alone", cudaStreamGetCaptureInfo(s, &status, nullptr, nullptr, nullptr, &leafData, &size));
  cudaStreamGetCaptureInfo(s, &status, nullptr, nullptr, &leaves, &leafData, &size);
  printf("their data: type %d\n", leafData ? leafData[0].type : -1);
  show("capture to that graph in a second stream", cudaStreamBeginCaptureToGraph(t, g, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
  show("end it", cudaStreamEndCapture(t, &other));
  show("a memset after a programmatic dependency", cudaMemsetAsync(d, 0, 4, s));
  show("end the capture", cudaStreamEndCapture(s, &other));
}
