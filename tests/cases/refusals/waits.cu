// Which calls keep the host waiting for a kernel that is still running.
// expect: output
// flags: -lcuda
#include "probe.h"

// Keeps its stream busy until the host opens the gate, or for 0.2 s.
__global__ void hold(volatile int* gate) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (gate[0] == 0 && now - start < 200000000ull);
  gate[1] = 1;
}
__device__ int symbol;
static volatile int* gate;

static void ask(const char* label, cudaStream_t busy, std::function<int()> call) {
  gate[0] = gate[1] = 0;
  hold<<<1, 1, 0, busy>>>(gate);
  const int status = call(), ended = gate[1];
  gate[0] = 1;
  cudaDeviceSynchronize();
  cudaGetLastError();
  printf("%s: %d, %s\n", label, status, ended ? "waits" : "returns at once");
}
#define ASK(busy, ...) ask(#busy " busy, " #__VA_ARGS__, busy, [&] { return (int)(__VA_ARGS__); })

int main() {
  const auto Any = cudaMemcpyDefault;
  cudaStream_t legacy = 0, other = newStream(), idle = newStream();
  cudaMallocHost((void**)&gate, 8);
  char *a = zeroed(4096), *b = zeroed(4096), *pinned, *managed, *pages = (char*)aligned_alloc(4096, 4096);
  static char pageable[4096];
  void* p;
  size_t size;
  cudaMallocHost(&pinned, 4096), cudaMallocManaged(&managed, 4096);
  memset(pinned, 0, 4096), memset(managed, 0, 4096);
  cudaArray_t array;
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<char>();
  cudaMallocArray(&array, &format, 16, 4);
  gate[0] = 1;  // Load everything that is loaded on first use.
  hold<<<1, 1>>>(gate);
  cudaMemcpy(a, b, 64, Any), cudaMemcpy(a, managed, 64, Any), cudaMemcpyToSymbol(symbol, a, 4, 0, Any), cudaMemset2D(a, 64, 0, 16, 4);
  cudaMemcpy2D(a, 64, b, 64, 16, 4, Any), cudaMemcpy2DToArray(array, 0, 0, a, 16, 16, 4, Any), cudaMallocAsync(&p, 16, idle), cudaDeviceSynchronize();

  ASK(legacy, cudaMemcpy(a, pinned, 64, Any));
  ASK(legacy, cudaMemcpy(pinned, a, 64, Any));
  ASK(legacy, cudaMemcpy(pageable, pageable + 64, 64, Any));
  ASK(legacy, cudaMemcpy(managed, a, 64, Any));
  ASK(legacy, cudaMemcpy(a, pinned, 64, cudaMemcpyDeviceToDevice));
  ASK(legacy, cudaMemcpy(a, managed, 64, cudaMemcpyDeviceToDevice));
  ASK(legacy, cudaMemcpy2D(a, 64, b, 64, 16, 4, Any));
  ASK(legacy, cudaMemcpy2DToArray(array, 0, 0, a, 16, 16, 4, Any));
  ASK(legacy, cudaMemcpyToSymbol(symbol, a, 4, 0, cudaMemcpyDeviceToDevice));
  ASK(legacy, cudaMemcpyToSymbol(symbol, pageable, 4));
  ASK(legacy, cudaMemset(a, 0, 64));
  ASK(legacy, cudaMemset2D(a, 64, 0, 16, 4));
  ASK(legacy, cudaMemsetAsync(pinned, 0, 64));
  ASK(other, cudaMemcpy(pageable, a, 64, Any));
  ASK(other, cudaMemcpyAsync(pageable, pageable + 64, 64, Any, other));
  ASK(other, cudaMemcpyAsync(pinned, pageable, 64, Any, other));
  ASK(other, cudaMemcpyAsync(pageable, managed, 64, Any, other));
  ASK(other, cudaMemcpyAsync(pinned, managed, 64, Any, other));
  ASK(other, cudaMemcpyAsync(managed, managed + 64, 64, Any, other));
  ASK(other, cudaMemcpyAsync(pinned, pinned + 64, 64, cudaMemcpyDeviceToDevice, other));
  ASK(other, cudaMemcpyAsync(pinned, pinned + 64, 64, cudaMemcpyHostToDevice, other));
  ASK(other, cudaMemcpyFromSymbolAsync(pageable, symbol, 4, 0, Any, other));
  ASK(other, cudaMemcpyAsync(pageable, a, 64, Any, idle));
  ASK(other, cudaMalloc(&p, 256));
  ASK(other, cudaMallocHost(&p, 256));
  ASK(other, cudaMallocManaged(&p, 256));
  ASK(other, cudaFree(p));
  ASK(other, cudaHostRegister(pages, 4096, 0));
  ASK(other, cudaFreeArray(array));
  ASK(other, cudaFreeHost(nullptr));
  ASK(other, cudaMemGetInfo(&size, &size));
  ASK(other, cudaDeviceSetLimit(cudaLimitStackSize, 2048));
  ASK(other, cudaDeviceSetLimit(cudaLimitMallocHeapSize, 16 << 20));
  ASK(other, cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 16 << 20));
  ASK(other, cudaDeviceSetCacheConfig(cudaFuncCachePreferNone));
  ASK(other, cudaStreamDestroy(idle));
  cudaMemPool_t pool;
  cudaDeviceGetDefaultMemPool(&pool, 0);
  ASK(other, cudaMemPoolTrimTo(pool, 0));
  cudaMallocAsync(&p, 256, other), cudaStreamSynchronize(other);
  ASK(legacy, cudaFree(p));
  cudaGraph_t g;
  cudaGraphExec_t x;
  cudaStreamBeginCapture(other, cudaStreamCaptureModeGlobal), cudaMallocAsync(&p, 256, other), cudaStreamEndCapture(other, &g);
  cudaGraphInstantiate(&x, g), cudaGraphLaunch(x, other), cudaStreamSynchronize(other);
  ASK(other, cudaFree(p));
  ASK(other, cudaGraphExecDestroy(x));
  CUmodule module;
  const char* text = ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k() { ret; }\n";
  cuModuleLoadData(&module, text);
  ASK(other, cuModuleUnload(module));
  CUmemAllocationProp prop{CU_MEM_ALLOCATION_TYPE_PINNED};
  prop.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  const CUmemAccessDesc access{prop.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle handle;
  CUdeviceptr range;
  cuMemAddressReserve(&range, 2 << 20, 0, 0, 0), cuMemCreate(&handle, 2 << 20, &prop, 0);
  ASK(other, cuMemMap(range, 2 << 20, 0, handle, 0));
  ASK(other, cuMemSetAccess(range, 2 << 20, &access, 1));
  ASK(other, cuMemUnmap(range, 2 << 20));
  ASK(other, cuMemRelease(handle));
}
