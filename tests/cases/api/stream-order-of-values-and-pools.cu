// Streams that are ordered only by a word that a kernel or a copy writes, or by an event after an allocation. The
// output is a Hopper GPU's.
// expect: clean
// flags: -lcuda
#include <cuda.h>

#include <cstdio>

__global__ void add(int* data, int amount) { *data += amount; }

// It runs on until the other stream has answered.
__global__ void signal(int* data, volatile int* flag, volatile int* answer) {
  *data += 10;
  __threadfence_system();
  *flag = 1;
  while (answer != nullptr && *answer == 0) {
  }
}

static void show(const char* how, const int* data, cudaStream_t stream) {
  int value = 0;
  cudaMemcpyAsync(&value, data, sizeof value, cudaMemcpyDeviceToHost, stream);
  cudaStreamSynchronize(stream);
  printf("%s: %d\n", how, value);
}

int main() {
  cudaStream_t first, second;
  cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
  int* words;
  cudaMalloc(&words, 8 * sizeof(int));
  cudaMemset(words, 0, 8 * sizeof(int));
  // A GPU loads a kernel at its first launch, for which it would wait for the other.
  add<<<1, 1>>>(words + 7, 0);
  signal<<<1, 1>>>(words + 7, words + 6, nullptr);
  cudaDeviceSynchronize();
  const auto waitFor = [&](int* flag) { cuStreamWaitValue32(second, CUdeviceptr(flag), 1, CU_STREAM_WAIT_VALUE_EQ); };

  signal<<<1, 1, 0, first>>>(words, words + 1, nullptr);
  waitFor(words + 1);
  add<<<1, 1, 0, second>>>(words, 1);
  show("after a kernel", words, second);
  cudaDeviceSynchronize();

  add<<<1, 1, 0, first>>>(words, 100);
  signal<<<1, 1, 0, first>>>(words, words + 2, words + 3);
  waitFor(words + 2);
  add<<<1, 1, 0, second>>>(words, 1);
  cuStreamWriteValue32(second, CUdeviceptr(words + 3), 1, 0);
  show("within a kernel", words, second);
  cudaDeviceSynchronize();

  add<<<1, 1, 0, first>>>(words, 1000);
  cudaMemcpyAsync(words + 4, words + 1, sizeof(int), cudaMemcpyDeviceToDevice, first);
  waitFor(words + 4);
  add<<<1, 1, 0, second>>>(words, 1);
  show("after a copy", words, second);

  int* pooled;
  cudaEvent_t allocated;
  cudaEventCreate(&allocated);
  cudaMallocAsync(&pooled, sizeof(int), first);
  cudaEventRecord(allocated, first);
  cudaStreamWaitEvent(second, allocated);
  cudaMemsetAsync(pooled, 0, sizeof(int), second);
  add<<<1, 1, 0, second>>>(pooled, 7);
  show("after an allocation", pooled, second);
  cudaFreeAsync(pooled, second);

  cudaStream_t blocking;
  cudaGraph_t graph;
  cudaStreamCreate(&blocking);
  cudaStreamBeginCapture(blocking, cudaStreamCaptureModeRelaxed);
  printf("in the legacy stream beside a capture: %s\n", cudaGetErrorName(cudaMallocAsync(&pooled, 4, nullptr)));
  printf("its end: %s\n", cudaGetErrorName(cudaStreamEndCapture(blocking, &graph)));
  cudaDeviceSynchronize();
}
