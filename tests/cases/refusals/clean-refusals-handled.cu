// Refusals that the program looks at in various ways, or that leave no work undone.
// expect: clean
// flags: -O2
#include <cstdio>

__global__ void nothing() {}
static int calls;
__noinline__ static void count() { ++calls; }
__noinline__ static cudaError_t launch(int threads) { return cudaLaunchKernel((void*)nothing, 1, threads, nullptr, 0, 0); }

int main() {
  cudaLaunchKernel((void*)nothing, 1, 2048, nullptr, 0, 0);
  int refused = cudaGetLastError() != cudaSuccess;
  for (int threads = 4096; launch(threads) != cudaSuccess; threads /= 2) ++refused;
  const cudaError_t kept = launch(0);
  count();
  refused += kept != cudaSuccess;

  void* huge = nullptr;
  cudaMalloc(&huge, size_t{1} << 50);
  refused += huge == nullptr;
  cudaMemPrefetchAsync(&calls, 0, {cudaMemLocationTypeDevice, 0}, 0, 0);

  cudaGraph_t graph;
  cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal);
  cudaDeviceSynchronize();
  refused += cudaStreamEndCapture(cudaStreamPerThread, &graph) != cudaSuccess;

  cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal);
  cudaDeviceSynchronize();
  cudaStreamEndCapture(cudaStreamPerThread, &graph);
  refused += graph == nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaGraphInstantiate(&executable, graph);
  refused += executable == nullptr;

  cudaStream_t blocking;
  cudaStreamCreate(&blocking);
  cudaStreamBeginCapture(blocking, cudaStreamCaptureModeGlobal);
  cudaStreamCaptureStatus status;
  cudaStreamIsCapturing(0, &status);
  cudaStreamEndCapture(blocking, &graph);
  printf("%d\n", refused);
}
