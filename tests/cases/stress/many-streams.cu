// Much work that nothing orders and the host never waits for: short-lived streams, a wide graph, and slices of one array.
// expect: clean
#include <sys/resource.h>

#include <cstdio>
#include <vector>

__global__ void add(const int *amount, int *element) { *element += *amount; }

int main() {
  constexpr int kStreams = 30000, kNodes = 10000;
  int *elements, *one;
  cudaMallocManaged(&elements, kStreams * sizeof(int));
  cudaMallocManaged(&one, sizeof(int));
  *one = 1;
  cudaMemset(elements, 0, kStreams * sizeof(int));

  for (int n = 0; n < kStreams; ++n) {
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    add<<<1, 1, 0, stream>>>(one, elements + n);
    cudaStreamDestroy(stream);
  }

  cudaGraph_t graph;
  cudaGraphCreate(&graph, 0);
  for (int n = 0; n < kNodes; ++n) {
    int *element = elements + n;
    void *arguments[] = {&one, &element};
    const cudaKernelNodeParams parameters{(void *)add, 1, 1, 0, arguments};
    cudaGraphNode_t node;
    cudaGraphAddKernelNode(&node, graph, nullptr, 0, &parameters);
  }
  cudaGraphExec_t executable;
  cudaGraphInstantiate(&executable, graph, 0);
  cudaGraphLaunch(executable, 0);
  cudaGraphLaunch(executable, 0);

  for (int n = 0; n < kStreams; ++n) add<<<1, 1>>>(one, elements + n);
  printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));

  int wrong = 0;
  for (int n = 0; n < kStreams; ++n) wrong += elements[n] != (n < kNodes ? 4 : 2);
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("%d wrong, in %s than 2 GB\n", wrong, usage.ru_maxrss < 2 << 20 ? "less" : "more");
  cudaFree(elements);
  cudaFree(one);
}
