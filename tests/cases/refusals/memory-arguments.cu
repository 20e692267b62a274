// The arguments of pools, copies, attachments, advice and the attributes of streams.
// expect: output api-misuse invalid-free stream-race
// flags: -lcuda
#include "probe.h"

#define ASK(...) show(#__VA_ARGS__, (__VA_ARGS__))
__device__ int symbol[4];
__managed__ int shared;

static cudaError_t pool(cudaMemLocationType where, int id, cudaMemAllocationType type = cudaMemAllocationTypePinned, int handles = 0, size_t most = 0, cudaMemPool_t* made = nullptr) {
  cudaMemPoolProps p{type, (cudaMemAllocationHandleType)handles, {where, id}};
  p.maxSize = most;
  cudaMemPool_t unused;
  return cudaMemPoolCreate(made ? made : &unused, &p);
}
static cudaError_t access(cudaMemPool_t pool, cudaMemLocationType where, int id, int flags) {
  const cudaMemAccessDesc wanted{{where, id}, (cudaMemAccessFlags)flags};
  return cudaMemPoolSetAccess(pool, &wanted, 1);
}
static cudaError_t window(cudaStream_t s, void* base, size_t bytes, float ratio, int hit, int miss) {
  cudaStreamAttrValue v{};
  v.accessPolicyWindow = {base, bytes, ratio, (cudaAccessProperty)hit, (cudaAccessProperty)miss};
  return cudaStreamSetAttribute(s, cudaLaunchAttributeAccessPolicyWindow, &v);
}

int main() {
  const auto Device = cudaMemLocationTypeDevice, Host = cudaMemLocationTypeHost, Numa = cudaMemLocationTypeHostNuma, None = cudaMemLocationTypeInvalid;
  const auto Pinned = cudaMemAllocationTypePinned, Managed = cudaMemAllocationTypeManaged;
  const auto Any = cudaMemcpyDefault;
  cudaStream_t s = newStream();
  char *d = zeroed(1 << 16), *e = zeroed(1 << 16), *managed, *pinned, *pages = (char*)aligned_alloc(4096, 4 * 4096);
  static char pageable[1 << 16];
  memset(pages, 0, 4 * 4096);
  cudaMallocManaged(&managed, 1 << 16), cudaMallocHost(&pinned, 4096);
  void* p;
  size_t size;
  unsigned flags;
  int n;
  cudaMemPool_t made, hosts;

  ASK(pool(Device, 7));
  ASK(pool(Device, -1));
  ASK(pool(None, 0));
  ASK(pool(Host, 5));
  ASK(pool(Numa, 0));
  ASK(pool(Numa, 99));
  ASK(pool(Device, 0, cudaMemAllocationTypeInvalid));
  ASK(pool(Device, 0, Pinned, 1));
  ASK(pool(Device, 0, Pinned, 2));
  ASK(pool(Device, 0, Managed));
  ASK(pool(None, 0, Managed));
  ASK(pool(Device, 0, Managed, 1));
  pool(Device, 0, Pinned, 0, 64 << 20, &made), pool(Host, 0, Pinned, 0, 0, &hosts);
  ASK(cudaMallocFromPoolAsync(&p, 65 << 20, made, s));
  ASK(cudaMallocFromPoolAsync(&p, 64 << 20, made, s));
  ASK(cudaMallocFromPoolAsync(&p, 1, made, s));
  pool(Device, 0, Pinned, 0, 1 << 20, &made);
  ASK(cudaMallocFromPoolAsync(&p, 33 << 20, made, s));
  ASK(cudaMallocFromPoolAsync(&p, 31 << 20, made, s));
  ASK(access(made, Device, 0, 1));
  ASK(access(made, Device, 0, 2));
  ASK(access(made, Device, 0, 3));
  ASK(access(made, Device, 7, 3));
  ASK(access(made, Host, 0, 3));
  ASK(access(hosts, Device, 0, 3));
  ASK(access(hosts, Device, 0, 1));
  ASK(access(hosts, Device, 0, 0));
  ASK(access(hosts, Host, 0, 0));
  ASK(cudaDeviceSetMemPool(0, hosts));
  ASK(cudaDeviceSetMemPool(0, nullptr));
  ASK(cudaDeviceGetDefaultMemPool(&made, 7));
  ASK(cudaMallocFromPoolAsync(&p, 16, nullptr, s));
  ASK(cudaMallocAsync(&p, size_t{1} << 40, s));
  uint64_t number = 1;
  for (int attribute = 0; attribute <= 9; ++attribute) show("set pool attribute " + std::to_string(attribute) + " to 1", cudaMemPoolSetAttribute(hosts, (cudaMemPoolAttr)attribute, &number));
  ASK(cudaFreeAsync(pinned, s));
  ASK(cudaFreeAsync(pageable, s));
  ASK(cudaFreeAsync(d + 8, s));
  ASK(cudaFree(pinned));
  ASK(cudaFreeHost(d));
  ASK(cudaFreeHost(managed));
  ASK(cudaMallocManaged(&p, 16, 0));
  ASK(cudaMallocManaged(&p, 16, cudaMemAttachSingle));
  ASK(cudaMallocManaged(&p, 0));
  ASK(cudaHostAlloc(&p, 16, 8));
  ASK(cudaMallocPitch(&p, &size, 0, 4));
  ASK(cudaMallocPitch(&p, &size, size_t{1} << 32, 1));
  ASK(cudaHostRegister(pinned, 4096, 0));
  ASK(cudaHostRegister(managed, 4096, 0));
  ASK(cudaHostRegister(d, 4096, 0));
  ASK(cudaHostRegister(pages, 0, 0));
  ASK(cudaHostRegister(pages + 4096, 4096, 0));
  ASK(cudaHostRegister(pages, 8192, 0));
  ASK(cudaMemcpy(d, pages + 4096, 8192, Any));
  ASK(cudaMemcpy(d, pages, 8192, Any));
  ASK(cudaHostGetFlags(&flags, pages + 4096));
  ASK(cudaHostGetFlags(&flags, d));
  ASK(cudaHostGetDevicePointer(&p, pageable, 0));
  ASK(cudaHostGetDevicePointer(&p, managed, 0));
  ASK(cudaHostUnregister(pages + 4100));
  ASK(cudaHostUnregister(pinned));
  ASK(cudaHostUnregister(d));
  ASK(cudaFreeHost(pages + 4096));

  ASK(cudaMemcpy(d, e, 0, (cudaMemcpyKind)7));
  ASK(cudaMemcpy(nullptr, nullptr, 0, Any));
  ASK(cudaMemcpy(d, pinned, 16, cudaMemcpyDeviceToDevice));
  ASK(cudaMemcpy(pinned, pageable, 16, cudaMemcpyHostToDevice));
  ASK(cudaMemcpy(d, e, 16, cudaMemcpyHostToHost));
  ASK(cudaMemcpy2D(d, 8, e, 16, 16, 1, Any));
  ASK(cudaMemcpy2D(d, 0, e, 0, 16, 1, Any));
  ASK(cudaMemcpy2D(d, 8, e, 16, 16, 0, Any));
  ASK(cudaMemcpy2D(d, size_t{1} << 31, e, 16, 16, 1, Any));
  ASK(cudaMemcpy2DAsync(pageable, 16, e, 8, 16, 1, Any, s));
  ASK(cudaMemset2D(d, 8, 0, 16, 1));
  ASK(cudaMemset2D(d, 8, 0, 16, 2));
  ASK(cudaMemset3D({d, 8, 8, 4}, 0, {16, 1, 1}));
  ASK(cudaMemset3D({d, 16, 16, 2}, 0, {16, 4, 1}));
  ASK(cudaMemset3D({d, 16, 16, 2}, 0, {16, 4, 2}));
  ASK(cudaMemset(nullptr, 0, 0));
  ASK(cudaMemcpyToSymbol(symbol, pageable, 0, 32));
  ASK(cudaMemcpyToSymbol(d, pageable, 4));
  ASK(cudaMemcpyFromSymbol(pageable, symbol, 0, 0, cudaMemcpyHostToDevice));
  ASK(cudaMemcpyPeer(d, 0, pageable, 0, 16));
  ASK(cudaMemcpyPeer(d, 0, pinned, 0, 16));
  ASK(cudaMemcpyPeer(d, 3, e, 0, 0));
  cudaArray_t floats, chars;
  const cudaChannelFormatDesc wide = cudaCreateChannelDesc<float>(), narrow = cudaCreateChannelDesc<char>();
  cudaMallocArray(&floats, &wide, 16, 16), cudaMallocArray(&chars, &narrow, 64, 16);
  const auto volume = [&](cudaPitchedPtr to, cudaPos at, cudaExtent extent) {
    const cudaMemcpy3DParms c{nullptr, {}, {e, 64, 64, 8}, nullptr, at, to, extent, Any};
    return cudaMemcpy3D(&c);
  };
  ASK(volume({d, 8, 8, 8}, {}, {16, 1, 1}));
  ASK(volume({d, 0, 0, 0}, {}, {16, 1, 1}));
  ASK(volume({d, 8, 8, 8}, {}, {16, 2, 1}));
  ASK(volume({d, 16, 16, 8}, {8, 0, 0}, {16, 2, 1}));
  ASK(volume({d, 16, 16, 8}, {8, 0, 0}, {16, 1, 1}));
  ASK(volume({d, 16, 16, 2}, {}, {16, 4, 1}));
  ASK(volume({d, 16, 16, 2}, {}, {16, 4, 2}));
  ASK(volume({d, 16, 16, 4}, {0, 2, 0}, {16, 4, 2}));
  const auto arrays = [&](cudaArray_t to, cudaArray_t from, cudaExtent extent, cudaMemcpyKind kind) {
    const cudaMemcpy3DParms c{from, {}, {from ? nullptr : pageable, 64, 64, 16}, to, {}, {}, extent, kind};
    return cudaMemcpy3D(&c);
  };
  ASK(arrays(floats, nullptr, {16, 16, 1}, cudaMemcpyHostToHost));
  ASK(arrays(floats, nullptr, {16, 16, 1}, cudaMemcpyDeviceToHost));
  ASK(arrays(floats, nullptr, {16, 16, 2}, Any));
  ASK(arrays(floats, nullptr, {16, 16, 0}, Any));
  ASK(arrays(chars, floats, {4, 4, 1}, Any));
  ASK(cudaMemcpy2DToArray(floats, 0, 0, pageable, 64, 6, 4, Any));
  ASK(cudaMemcpy2DToArray(floats, 2, 0, pageable, 64, 8, 4, Any));
  ASK(cudaMemcpy2DToArray(floats, 0, 0, pageable, 8, 16, 1, Any));
  ASK(cudaMemcpy2DToArray(floats, 0, 0, pageable, 64, 16, 4, cudaMemcpyDeviceToHost));
  ASK(cudaMemcpy2DFromArray(pageable, 64, floats, 0, 0, 16, 4, cudaMemcpyHostToDevice));
  const auto batch = [&](size_t count, std::vector<size_t> starts, cudaStream_t stream) {
    void *to[] = {d, d + 64, d + 128}, *from[] = {e, e, e};
    size_t sizes[] = {16, 16, 16};
    cudaMemcpyAttributes how[3]{{cudaMemcpySrcAccessOrderStream}, {cudaMemcpySrcAccessOrderStream}, {cudaMemcpySrcAccessOrderStream}};
    return cudaMemcpyBatchAsync(to, from, sizes, count, how, starts.data(), starts.size(), stream);
  };
  ASK(batch(3, {0, 2}, s));
  ASK(batch(3, {0, 0}, s));
  ASK(batch(2, {0, 2}, s));
  ASK(batch(1, {0, 1, 2}, s));
  ASK(batch(3, {0}, cudaStreamPerThread));
  cudaDeviceSynchronize();

  ASK(cudaStreamAttachMemAsync(s, managed, 4096));
  ASK(cudaStreamAttachMemAsync(s, managed, 1 << 16));
  ASK(cudaStreamAttachMemAsync(s, managed + 4096, 0));
  ASK(cudaStreamAttachMemAsync(0, managed, 0, cudaMemAttachSingle));
  ASK(cudaStreamAttachMemAsync(0, managed, 0, cudaMemAttachGlobal));
  ASK(cudaStreamAttachMemAsync(cudaStreamPerThread, managed, 0, cudaMemAttachSingle));
  ASK(cudaStreamAttachMemAsync(s, &shared, 0));
  ASK(cudaStreamAttachMemAsync(s, d, 0));
  ASK(cudaStreamAttachMemAsync(s, pinned, 0));
  ASK(cudaMemPrefetchAsync(managed, 0, kDevice, 0, s));
  ASK(cudaMemPrefetchAsync(managed, 1 << 24, kDevice, 0, s));
  ASK(cudaMemPrefetchAsync(d, 16, kDevice, 0, s));
  ASK(cudaMemPrefetchAsync(managed, 16, {Device, 7}, 0, s));
  ASK(cudaMemPrefetchAsync(managed, 16, {Device, -1}, 0, s));
  ASK(cudaMemPrefetchAsync(managed, 16, {Numa, 99}, 0, s));
  ASK(cudaMemPrefetchAsync(managed, 16, {None, 0}, 0, s));
  ASK(cudaMemAdvise(managed, 16, cudaMemAdviseSetAccessedBy, {Numa, 0}));
  ASK(cudaMemAdvise(managed, 16, cudaMemAdviseSetAccessedBy, {Device, 7}));
  ASK(cudaMemAdvise(managed, 16, cudaMemAdviseSetPreferredLocation, {Device, 7}));
  ASK(cudaMemAdvise(managed, 16, cudaMemAdviseSetReadMostly, {Device, 7}));
  ASK(cudaMemAdvise(managed, 16, cudaMemAdviseSetReadMostly, {None, 0}));
  ASK(cudaMemAdvise(d, 16, cudaMemAdviseSetReadMostly, kDevice));
  ASK(cudaMemRangeGetAttribute(&n, 4, cudaMemRangeAttributeReadMostly, d, 16));

  ASK(window(s, d, 4096, 1, 2, 1));
  ASK(window(s, d, 4096, 1.5f, 2, 1));
  ASK(window(s, d, 4096, -1, 2, 1));
  ASK(window(s, d, 4096, 1, 2, 2));
  ASK(window(s, d, 4096, 1, 3, 1));
  ASK(window(s, d, size_t{1} << 30, 1, 2, 1));
  ASK(window(s, nullptr, 0, 0, 0, 0));
  cudaStreamAttrValue value{};
  for (int id = 0; id <= 12; ++id) {
    printf("stream attribute %d: get %s", id, nameOf(cudaStreamGetAttribute(s, (cudaStreamAttrID)id, &value)));
    value = {};
    printf(", set 0 %s", nameOf(cudaStreamSetAttribute(s, (cudaStreamAttrID)id, &value)));
    value.priority = 9;
    printf(", set 9 %s\n", nameOf(cudaStreamSetAttribute(s, (cudaStreamAttrID)id, &value)));
  }
  ASK(cudaStreamDestroy(0));
  ASK(cudaStreamDestroy(cudaStreamPerThread));
  ASK(cudaStreamWaitEvent(s, nullptr));
  ASK(cudaEventRecord(nullptr, s));
  ASK(cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, 1 << 30));
  ASK(cudaDeviceSetLimit(cudaLimitMaxL2FetchGranularity, 256));
  ASK(cudaDeviceSetLimit(cudaLimitStackSize, 1 << 20));
  ASK(cudaDeviceSetLimit(cudaLimitStackSize, 400 << 10));
  ASK(cudaDeviceSetLimit(cudaLimitDevRuntimeSyncDepth, 4));
  ASK(cudaDeviceSetLimit((cudaLimit)40, 4));
  ASK(cudaDeviceEnablePeerAccess(0, 0));
  ASK(cudaDeviceDisablePeerAccess(0));
  ASK(cudaSetDeviceFlags(3));
}
