// The host goes on, and changes things, while the device has yet to say what it will run or to free what it holds.
// expect: clean
// flags: -rdc=true -lcudadevrt
#include <cstdio>

__global__ void await(volatile int* go) {
  while (!*go) {}
}
__global__ void add(int* sum, int value) { *sum += value; }
__global__ void countDown(cudaGraphConditionalHandle loop, int* rounds) { cudaGraphSetConditional(loop, ++*rounds % 3 != 0); }
__global__ void descend(int* sum, int depth) {
  ++*sum;
  if (depth > 1) descend<<<1, 1, 0, cudaStreamTailLaunch>>>(sum, depth - 1);
}

static cudaStream_t stream;
static volatile int* go;
static int* results;

// All that `queue` puts in the stream is still to come when it returns.
template <class Queue>
static void behindWait(const char* label, Queue queue) {
  *go = results[0] = results[1] = 0;
  await<<<1, 1, 0, stream>>>(go);
  queue();
  *go = 1;
  const cudaError_t error = cudaDeviceSynchronize();
  printf("%s: %d %d, %s\n", label, results[0], results[1], cudaGetErrorName(error == cudaSuccess ? cudaGetLastError() : error));
}

static void loops() {
  int* sum;
  cudaMallocAsync(&sum, 4, stream);
  cudaMemsetAsync(sum, 0, 4, stream);
  cudaGraph_t graph;
  cudaGraphCreate(&graph, 0);
  cudaGraphConditionalHandle loop;
  cudaGraphConditionalHandleCreate(&loop, graph, 1, cudaGraphCondAssignDefault);
  cudaGraphNodeParams whileNode = {cudaGraphNodeTypeConditional};
  whileNode.conditional.handle = loop;
  whileNode.conditional.type = cudaGraphCondTypeWhile;
  whileNode.conditional.size = 1;
  cudaGraphNode_t node, adding;
  cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &whileNode);
  cudaGraph_t body = whileNode.conditional.phGraph_out[0];
  int value = 1, *rounds = results + 1;
  void *addArguments[] = {&sum, &value}, *countArguments[] = {&loop, &rounds};
  cudaKernelNodeParams adds{(void*)add, 1, 1, 0, addArguments}, counts{(void*)countDown, 1, 1, 0, countArguments};
  cudaGraphAddKernelNode(&adding, body, nullptr, 0, &adds);
  cudaGraphAddMemcpyNode1D(&node, body, &adding, 1, results, sum, 4, cudaMemcpyDefault);
  cudaGraphAddKernelNode(&node, body, &adding, 1, &counts);
  cudaGraphExec_t exec;
  cudaGraphInstantiate(&exec, graph);
  cudaGraphUpload(exec, stream);
  behindWait("three rounds of 1, then three of 10", [&] {
    cudaGraphLaunch(exec, stream);
    value = 10;
    cudaGraphExecKernelNodeSetParams(exec, adding, &adds);
    cudaGraphLaunch(exec, stream);
    cudaFreeAsync(sum, stream);
  });
}

static void scratch() {
  for (int step = 0; step < 200; ++step) {
    void* memory;
    if (cudaMallocAsync(&memory, 1 << 30, stream) == cudaSuccess) cudaFreeAsync(memory, stream), ++results[0];
  }
}

int main() {
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaHostAlloc((void**)&go, 4, cudaHostAllocMapped);
  cudaHostAlloc(&results, 8, cudaHostAllocMapped);
  for (const void* kernel : {(void*)add, (void*)descend}) {  // A GPU may wait for idleness to load a kernel.
    cudaFuncAttributes attributes;
    cudaFuncGetAttributes(&attributes, kernel);
  }
  *results = 0;
  descend<<<1, 1, 0, stream>>>(results, 2);
  cudaDeviceSynchronize();
  loops();
  behindWait("2,000 generations, then 5", [] {
    descend<<<1, 1, 0, stream>>>(results, 2000);
    add<<<1, 1, 0, stream>>>(results, 5);
  });
  behindWait("scratch", scratch);
  behindWait("scratch in a graph", [] {
    cudaGraph_t graph;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    scratch();
    cudaStreamEndCapture(stream, &graph);
    cudaGraphDestroy(graph);
    void* memory;
    cudaMallocAsync(&memory, 1, stream), cudaFreeAsync(memory, stream);
  });

  char *pooled, byte = 0;
  cudaMallocAsync(&pooled, 1, stream);
  cudaMemsetAsync(pooled, 7, 1, stream);
  cudaDeviceSynchronize();
  cudaDeviceReset();
  cudaMemcpy(&byte, pooled, 1, cudaMemcpyDefault);
  printf("after a reset: %d, %s\n", byte, cudaGetErrorName(cudaFree(pooled)));
}
