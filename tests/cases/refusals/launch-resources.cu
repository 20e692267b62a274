// How registers, the carveout and clusters limit occupancy and launches, and the attributes that a launch may have.
// expect: output
// flags: -lcuda
#include "probe.h"

template <int N>
__device__ void churn(float* p, int rounds) {
  if (!p) return;
  float v[N];
#pragma unroll
  for (int i = 0; i < N; ++i) v[i] = p[i];
#pragma unroll 1
  for (int r = 0; r < rounds; ++r)
#pragma unroll
    for (int i = 0; i < N; ++i) v[i] = v[i] * v[(i + 1) % N] + 1;
#pragma unroll
  for (int i = 0; i < N; ++i) p[i] = v[i];
}
// Each wants more registers than it may have, so it takes nearly all of them.
template <int Most>
__global__ void __maxnreg__(Most) capped(float* p, int rounds) { churn<Most + 8>(p, rounds); }
__global__ void __launch_bounds__(256) bounded(float*, int) {}
__global__ void light(float*, int) {}
__global__ void __cluster_dims__(2, 1, 1) paired(float*, int) {}
__global__ void __launch_bounds__(128, 1, 4) ranked(float*, int) {}
__global__ void framed(float* p, int i) {
  volatile float local[100000];
  local[i] = 1;
  if (p) *p = local[i];
}
using Kernel = void (*)(float*, int);
using Attributes = std::vector<cudaLaunchAttribute>;

static int blocks(Kernel f, int threads, size_t shared = 0) {
  int n = -1;
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, f, threads, shared);
  return n;
}
static cudaLaunchAttribute attribute(int id, unsigned x, unsigned y = 0, unsigned z = 0) {
  cudaLaunchAttribute a{(cudaLaunchAttributeID)id};
  a.val.clusterDim = {x, y, z};
  return a;
}
static cudaLaunchAttribute cluster(unsigned x, unsigned y = 1, unsigned z = 1) { return attribute(cudaLaunchAttributeClusterDimension, x, y, z); }
static cudaError_t launch(Kernel f, dim3 grid, dim3 block, Attributes a = {}, size_t shared = 0) {
  const cudaLaunchConfig_t config{grid, block, shared, 0, a.data(), (unsigned)a.size()};
  return cudaLaunchKernelEx(&config, f, (float*)nullptr, 0);
}
static void clusters(const char* label, Kernel f, dim3 grid, int threads, Attributes a, size_t shared = 0) {
  const cudaLaunchConfig_t config{grid, threads, shared, 0, a.data(), (unsigned)a.size()};
  int active = -1, largest = -1;
  const cudaError_t first = cudaOccupancyMaxActiveClusters(&active, f, &config), second = cudaOccupancyMaxPotentialClusterSize(&largest, f, &config);
  printf("%s: active %s, some %d; largest %s, %d\n", label, nameOf(first), active > 0, nameOf(second), largest);
  cudaGetLastError();
}
#define ASK(...) show(#__VA_ARGS__, (__VA_ARGS__))
#define CLUSTERS(...) clusters(#__VA_ARGS__, __VA_ARGS__)

int main() {
  int processors, n, size;
  cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0);
  const cudaLaunchAttribute cooperative = attribute(cudaLaunchAttributeCooperative, 1);
  for (const Kernel f : {capped<40>, capped<64>, capped<80>, capped<104>, capped<128>}) {
    cudaFuncAttributes a;
    cudaFuncGetAttributes(&a, f);
    printf("up to %d registers: %d threads; blocks", (a.numRegs + 7) / 8 * 8, a.maxThreadsPerBlock);
    for (const int threads : {32, 96, 160, 256, 384, 640, 1024}) printf(" %d", blocks(f, threads));
    cudaOccupancyMaxPotentialBlockSize(&n, &size, f);
    printf("; best %d\n", size);
    show("  its largest block", launch(f, 1, a.maxThreadsPerBlock));
    show("  one thread more", launch(f, 1, a.maxThreadsPerBlock + 1));
    show("  one cooperative block too many", launch(f, blocks(f, 256) * processors + 1, 256, {cooperative}));
  }
  ASK(launch(capped<104>, 1, 1024, {cooperative}));
  ASK(launch(capped<104>, 1, 1024, {}, 1 << 20));
  ASK(launch(capped<104>, 3, 1024, {cluster(2)}));
  ASK(launch(bounded, 1, 257));
  ASK(launch(framed, 1, 1));
  cudaGraphNode_t node;
  float* null = nullptr;
  void* arguments[] = {&null, &n};
  const cudaKernelNodeParams heavy{(void*)capped<104>, 1, 1024, 0, arguments, nullptr};
  cudaGraph_t g = newGraph();
  cudaGraphExec_t x;
  ASK(cudaGraphAddKernelNode(&node, g, nullptr, 0, &heavy));
  ASK(cudaGraphInstantiate(&x, g));
  cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal);
  ASK(cudaLaunchKernel(capped<104>, 1, 1024, arguments, 0, cudaStreamPerThread));
  ASK(cudaStreamEndCapture(cudaStreamPerThread, &g));
  printf("blocks of 512 within bounds of 256: %d\n", blocks(bounded, 512));
  printf("blocks of 2048: %d\n", blocks(light, 2048));

  for (const int carveout : {-1, 0, 1, 4, 10, 15, 30, 44, 50, 60, 75, 90, 100}) {
    cudaFuncSetAttribute(light, cudaFuncAttributePreferredSharedMemoryCarveout, carveout);
    printf("carveout %d:", carveout);
    for (const int shared : {0, 1024, 5000, 16384, 40000, 49152}) printf(" %d", blocks(light, 32, shared));
    printf("\n");
  }
  cudaFuncSetAttribute(light, cudaFuncAttributePreferredSharedMemoryCarveout, -1);
  for (const auto preference : {cudaFuncCachePreferShared, cudaFuncCachePreferL1, cudaFuncCachePreferEqual, cudaFuncCachePreferNone}) {
    cudaFuncSetCacheConfig(light, preference);
    printf("the kernel's preference %d: %d %d", preference, blocks(light, 32), blocks(light, 32, 8192));
    cudaFuncSetCacheConfig(light, cudaFuncCachePreferNone), cudaDeviceSetCacheConfig(preference);
    printf("; the device's: %d %d\n", blocks(light, 32), blocks(light, 32, 8192));
    cudaDeviceSetCacheConfig(cudaFuncCachePreferNone);
  }
  cudaFuncSetAttribute(light, cudaFuncAttributePreferredSharedMemoryCarveout, 0);
  ASK(launch(light, 2 * processors, 32, {cooperative}, 16384));
  cudaFuncSetAttribute(light, cudaFuncAttributePreferredSharedMemoryCarveout, -1);

  ASK(launch(light, 16, 32, {cluster(16)}));
  ASK(launch(light, 3, 32, {cluster(3)}));
  ASK(launch(light, 2, 32, {cluster(0, 0, 0)}));
  ASK(launch(paired, 2, 32, {cluster(0, 0, 0)}));
  ASK(launch(paired, 4, 32, {cluster(4)}));
  ASK(launch(paired, 3, 32));
  ASK(launch(ranked, 8, 32, {cluster(8)}));
  ASK(launch(ranked, 8, 32, {cluster(4)}));
  ASK(launch(light, 4, 32, {cluster(2), cluster(4)}));
  ASK(launch(light, 8 * processors + 8, 32, {cluster(2), cooperative}));
  ASK(launch(light, 2 * processors, 1024, {cluster(8), cooperative}));
  CLUSTERS(light, 8, 32, {});
  CLUSTERS(light, 16, 32, {cluster(16)});
  CLUSTERS(light, 3, 32, {cluster(2)});
  CLUSTERS(light, 8, 2048, {cluster(2)});
  CLUSTERS(light, 8, 32, {cluster(2)}, 100000);
  CLUSTERS(paired, 8, 32, {});
  CLUSTERS(paired, 8, 32, {cluster(4)});
  CLUSTERS(ranked, 8, 32, {cluster(8)});
  CLUSTERS(capped<104>, 8, 1024, {cluster(2)});
  for (const int threads : {32, 512, 1024}) {
    printf("clusters of 1 to 8 blocks of %d:", threads);
    for (unsigned width = 1; width <= 8; ++width) {
      cudaLaunchAttribute a = cluster(width);
      const cudaLaunchConfig_t config{840, threads, 0, 0, &a, 1};
      cudaOccupancyMaxActiveClusters(&n, light, &config), printf(" %d", n);
    }
    printf("\n");
  }
  ASK(cudaFuncSetAttribute(light, cudaFuncAttributeNonPortableClusterSizeAllowed, 2));
  ASK(cudaFuncSetAttribute(light, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  ASK(launch(light, 16, 32, {cluster(16)}));
  ASK(launch(light, 32, 32, {cluster(32)}));
  CLUSTERS(light, 16, 32, {cluster(16)});
  ASK(cudaFuncSetAttribute(paired, cudaFuncAttributeRequiredClusterWidth, 4));
  ASK(cudaFuncSetAttribute(paired, cudaFuncAttributeRequiredClusterHeight, 1));
  ASK(cudaFuncSetAttribute(bounded, cudaFuncAttributeRequiredClusterWidth, -1));
  ASK(cudaFuncSetAttribute(bounded, cudaFuncAttributeClusterDimMustBeSet, 1));
  ASK(cudaFuncSetAttribute(bounded, cudaFuncAttributeClusterSchedulingPolicyPreference, 3));
  ASK(cudaFuncSetAttribute(bounded, cudaFuncAttributePreferredSharedMemoryCarveout, 101));
  ASK(cudaFuncSetAttribute(bounded, cudaFuncAttributeMaxDynamicSharedMemorySize, -1));
  for (const int id : {0, 2, 3, 5, 6, 8, 9, 10, 11, 13, 14, 15, 16, 17, 18}) {
    printf("launch attribute %d:", id);
    for (const unsigned value : {0, 1, 200}) printf(" %s", id == 13 && value ? "-" : nameOf(launch(bounded, 2, 32, {attribute(id, value)})));
    printf("\n");
  }
  cudaLaunchAttribute window{cudaLaunchAttributeAccessPolicyWindow};
  window.val.accessPolicyWindow = {zeroed(64), 64, 2, cudaAccessPropertyPersisting, cudaAccessPropertyStreaming};
  ASK(launch(bounded, 1, 1, {window}));
  for (const auto id : {cudaLaunchAttributeProgrammaticEvent, cudaLaunchAttributeLaunchCompletionEvent}) {
    cudaLaunchAttribute a{id};
    a.val.programmaticEvent.event = newEvent();
    show("a launch's event with timing", launch(bounded, 1, 1, {a}));
    a.val.programmaticEvent.event = newEvent(cudaEventDisableTiming);
    show("and without", launch(bounded, 1, 1, {a}));
  }
  ASK(cudaDeviceSynchronize());
}
