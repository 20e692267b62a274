// An allocator that declares its pieces through NVTX. With an argument, each marked line has a bug of the kind named.
// A mark must stay on its line.
// clang-format off
#include <nvtx3/nvToolsExtMemCudaRt.h>

#include <cstdio>

struct Pool {
  Pool(char* memory, size_t bytes, uint32_t usage = NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR) : base(memory) {
    nvtxMemVirtualRangeDesc_t range{bytes, base};
    nvtxMemHeapDesc_t description{NVTX_EXT_COMPATID_MEM, sizeof description, 0, usage, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, sizeof range, &range};
    heap = nvtxMemHeapRegister(domain, &description);
  }
  ~Pool() { nvtxMemHeapUnregister(domain, heap); }

  char* take(size_t offset, size_t bytes) {
    nvtxMemVirtualRangeDesc_t range{bytes, base + offset};
    nvtxMemRegionsRegisterBatch_t batch{NVTX_EXT_COMPATID_MEM, sizeof batch, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, heap, 1, sizeof range, &range, &latest.handle};
    nvtxMemRegionsRegister(domain, &batch);
    return base + offset;
  }
  void resize(char* piece, size_t bytes) {
    nvtxMemVirtualRangeDesc_t range{bytes, piece};
    nvtxMemRegionsResizeBatch_t batch{NVTX_EXT_COMPATID_MEM, sizeof batch, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, 1, sizeof range, &range};
    nvtxMemRegionsResize(domain, &batch);
  }
  void nameLatest(const char* name) {
    nvtxMemRegionNameDesc_t each{NVTX_MEM_REGION_REF_TYPE_HANDLE, NVTX_MESSAGE_TYPE_ASCII, latest, {name}};
    nvtxMemRegionsNameBatch_t batch{NVTX_EXT_COMPATID_MEM, sizeof batch, 0, 1, sizeof each, &each};
    nvtxMemRegionsName(domain, &batch);
  }
  void giveBack(char* piece) {
    nvtxMemRegionRef_t region{piece};
    nvtxMemRegionsUnregisterBatch_t batch{NVTX_EXT_COMPATID_MEM, sizeof batch, NVTX_MEM_REGION_REF_TYPE_POINTER, 1, sizeof region, &region};
    nvtxMemRegionsUnregister(domain, &batch);
  }

  char* base;
  nvtxDomainHandle_t domain = nvtxDomainCreateA("pool");
  nvtxMemHeapHandle_t heap;
  nvtxMemRegionRef_t latest;
};

__global__ void past(char* piece) { piece[threadIdx.x] = 1; }                        // FAULT out-of-bounds
__global__ void before(int* piece, int i) { atomicAdd(piece + i, 1); }               // FAULT out-of-bounds
__global__ void shrunk(char* piece) { piece[threadIdx.x] = 1; }                      // FAULT out-of-bounds
__global__ void inner(char* piece) { piece[threadIdx.x] = 1; }                       // FAULT out-of-bounds
__global__ void unwritten(char* piece, char* out) { out[threadIdx.x] = piece[threadIdx.x] + 1; }  // FAULT out-of-bounds
__global__ void stale(char* piece) { piece[threadIdx.x] = 1; }                       // FAULT use-after-free
__global__ void afterReset(char* piece) { piece[threadIdx.x] = 1; }                  // FAULT use-after-free
__global__ void reused(char* piece) { piece[threadIdx.x] += 1; }                     // FAULT uninitialized-read
__global__ void anywhere(char* memory) { memory[threadIdx.x] += 1; }

__global__ void slowly(char* piece) {
  for (int i = 0; i < 20000; ++i) __nanosleep(1);
  piece[threadIdx.x] += 1;
}

int main(int count, char**) {
  const bool bug = count > 1;
  nvtxRangePushA("all");
  char *memory, host[512];
  cudaMalloc(&memory, 1 << 16);
  {
    Pool pool(memory, 1 << 16);
    char* first = pool.take(0, 100);
    pool.nameLatest("weights");
    past<<<1, 100 + bug>>>(first);
    char* out = pool.take(512, 200);
    unwritten<<<1, 100 + 2 * bug>>>(first, out);
    cudaMemset(memory, 0, 1 << 16);
    before<<<1, 1>>>((int*)out, -bug);
    cudaMemset(out, 0, 200 + bug);  // FAULT api-misuse
    cudaMemcpy(host, first, 100 + bug, cudaMemcpyDeviceToHost);  // FAULT api-misuse
    pool.resize(out, bug ? 150 : 300);
    shrunk<<<1, bug ? 200 : 300>>>(out);
    if (bug) pool.giveBack(first);
    stale<<<1, 100>>>(first);
    if (!bug) pool.giveBack(first);  // In stream order.
    char* scratch = pool.take(2048, 32);
    cudaMemset(scratch, 0, 32);
    slowly<<<1, 32>>>(scratch);
    pool.giveBack(scratch);
    scratch = pool.take(2048, 32);
    cudaMemset(scratch, 0, 32 - bug);
    reused<<<1, 32>>>(scratch);
    {
      Pool nested(pool.take(4096, 1024), 1024);
      inner<<<1, 64 + bug>>>(nested.take(0, 64));
    }
    cudaMemset(memory + 4096, 0, 1024);
    nvtxMemHeapReset(pool.domain, pool.heap);
    afterReset<<<1, 32>>>(bug ? out : pool.take(512, 32));
  }
  cudaMemset(memory, 0, 1024);
  anywhere<<<1, 1024>>>(memory);
  Pool layout(memory, 1 << 16, NVTX_MEM_HEAP_USAGE_TYPE_LAYOUT);
  anywhere<<<1, 1024>>>(layout.take(0, 16));

  cudaMalloc(&memory, 64);
  nvtxMemVirtualRangeDesc_t range{64, memory};
  nvtxMemMarkInitializedBatch_t batch{NVTX_EXT_COMPATID_MEM, sizeof batch, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, 1, sizeof range, &range};
  nvtxMemCudaMarkInitialized(layout.domain, nullptr, 0, &batch);
  anywhere<<<1, 64>>>(memory);
  nvtxRangePop();
  puts(cudaGetErrorName(cudaDeviceSynchronize()));
}
