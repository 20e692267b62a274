// Bugs in calls of libraries, chosen by the first argument. A comment names the scenario whose finding is on its line.
// clang-format off
#include <cstdio>
#include <string>
#include <cublas_v2.h>
#include <cuda.h>

__global__ void fill(float *p) { p[threadIdx.x] = 1; }  // race
__global__ void poke(float *p) { *p = 1; }  // node

// Sums 8 products of ones.
__global__ void multiply(float *p) {
  float d[4] = {};
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4}, {%4}, {%0,%1,%2,%3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(0x3c003c00));
  p[threadIdx.x] = d[0];
}

void printProduct() {
  float *p;
  cudaMallocManaged(&p, 32 * sizeof(float));
  multiply<<<1, 32>>>(p);
  cudaDeviceSynchronize();
  printf("%g\n", *p);
}

void clear(float *p, cudaStream_t stream) { cudaMemsetAsync(p, 0, 4, stream); }  // callers

void useGraph(const std::string &scenario, cudaStream_t stream, float *a) {
  float *own;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaMallocAsync(&own, 256, stream);
  fill<<<1, 64, 0, stream>>>(own);
  cudaMemcpyAsync(a, own, 256, cudaMemcpyDefault, stream);  // stale
  cudaFreeAsync(own, stream);  // node
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph);
  cudaGraphLaunch(executable, stream);
  if (scenario == "stale") cudaFree(a);  // stale
  cudaGraphLaunch(executable, stream);
  if (scenario == "node") poke<<<1, 1, 0, stream>>>(own);
  if (scenario == "gone") cudaMemsetAsync(own, 0, 4, stream);  // gone
  cudaDeviceSynchronize();
}

// Each wait is queued before the write that ends it.
void useWords(cudaStream_t stream, float *a) {
  volatile unsigned *words;
  cudaMallocHost(&words, 8);
  words[0] = words[1] = 0;
  cuStreamWaitValue32(stream, CUdeviceptr(words), 1, CU_STREAM_WAIT_VALUE_EQ);
  fill<<<1, 64, 0, stream>>>(a);
  fill<<<1, 64>>>(a);
  cuStreamWriteValue32(0, CUdeviceptr(words), 1, 0);
  cudaDeviceSynchronize();
  cuStreamWaitValue32(stream, CUdeviceptr(words + 1), 1, CU_STREAM_WAIT_VALUE_EQ);
  fill<<<1, 64, 0, stream>>>(a);
  fill<<<1, 64>>>(a);
  cudaStreamSynchronize(0);
  words[1] = 1;
  cudaDeviceSynchronize();
}

int main(int, char **arguments) {
  const std::string scenario = arguments[1];
  const auto N = CUBLAS_OP_N;
  const float one = 1, zero = 0;
  float *a, *c, **lists, sum = 0;
  cublasHandle_t handle;
  cudaStream_t stream;
  cublasCreate(&handle);
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaMalloc(&a, 64 * sizeof(float));
  cudaMalloc(&c, 64 * sizeof(float));
  cudaMallocManaged(&lists, 4 * sizeof(float *));
  lists[0] = lists[1] = a, lists[2] = c, lists[3] = c + 1;
  fill<<<1, 64, 0, stream>>>(a);
  if (scenario != "race") cudaDeviceSynchronize();
  cublasSgemm(handle, N, N, 4, 8, 8, &one, a, 8, a, 8, &zero, c, 8);  // race
  if (scenario == "leading") cublasSgemm(handle, N, N, 8, 8, 8, &one, a, 8, a, 7, &zero, c, 8);  // leading
  if (scenario == "small") cublasSgemm(handle, N, N, 8, 9, 1, &one, a, 8, a, 1, &zero, c, 8);  // small
  if (scenario == "host") cublasSaxpy(handle, 1, &one, &one, 1, c, 1);  // host
  if (scenario == "list") cublasSgemmBatched(handle, N, N, 8, 8, 8, &one, lists, 8, lists, 8, &zero, lists + 2, 8, 2);  // list
  if (scenario == "unwritten") cublasSgemm(handle, N, N, 8, 8, 8, &one, a, 8, a, 8, &one, c, 8);  // unwritten
  if (scenario == "stuck") cuStreamWaitValue32(0, CUdeviceptr(a), 7, CU_STREAM_WAIT_VALUE_EQ);  // stuck
  if (scenario == "callback") cudaLaunchHostFunc(0, [](void *) { cudaDeviceSynchronize(); }, nullptr);  // callback
  if (scenario == "callers") {
    cudaDeviceSynchronize();
    clear(a + 7, 0);
    clear(a + 7, stream);
    clear(a + 7, 0);
  }
  if (scenario == "clean" || scenario == "stale" || scenario == "node" || scenario == "gone") {
    cudaDeviceSynchronize();
    useWords(stream, a);
    useGraph(scenario, stream, a);
  }
  cublasSasum(handle, 8, c, 8, &sum);
  printf("%g\n", sum);
  if (scenario == "exit") printProduct(), atexit(printProduct);
}
