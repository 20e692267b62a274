// A graph frees its allocation on one branch, while a kernel on another uses it. The kernel happens to run first.
// expect: use-after-free
#include <unistd.h>

__global__ void fill(int* buffer) {
  buffer[threadIdx.x] = threadIdx.x;  // FAULT
}

int main() {
  cudaStream_t owner, worker;
  cudaEvent_t allocated, used;
  cudaStreamCreate(&owner);
  cudaStreamCreate(&worker);
  cudaEventCreate(&allocated);
  cudaEventCreate(&used);
  cudaStreamBeginCapture(owner, cudaStreamCaptureModeGlobal);
  int* buffer;
  cudaMallocAsync(&buffer, 128 * sizeof(int), owner);
  cudaEventRecord(allocated, owner);
  cudaStreamWaitEvent(worker, allocated);
  fill<<<1, 128, 0, worker>>>(buffer);
  cudaEventRecord(used, worker);
  cudaLaunchHostFunc(owner, [](void*) { usleep(100000); }, nullptr);
  cudaFreeAsync(buffer, owner);  // FAULT
  cudaStreamWaitEvent(owner, used);
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamEndCapture(owner, &graph);
  cudaGraphInstantiate(&executable, graph);
  cudaGraphLaunch(executable, owner);
  cudaStreamSynchronize(owner);
}
