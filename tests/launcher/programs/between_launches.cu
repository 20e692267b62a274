// Bugs between kernels that an orderly run hides: dependent launches, flags, locks, scopes and constant memory.
#include <cublas_v2.h>
#include <cuda.h>

#include "pairs.h"

constexpr int kThreads = 128;

enum Step { End, Trigger, Wait, Fence, Read, Write, ReadOnlyLoad };

/// Takes its steps in turn. It reads `in`, and writes `out`.
template <Step... Steps>
__global__ void steps(int* in, int* out) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  int value = 0;
  for (const Step step : {Steps...}) {
    if (step == Trigger) cudaTriggerProgrammaticLaunchCompletion();
    if (step == Wait) cudaGridDependencySynchronize();
    if (step == Fence) __threadfence();
    if (step == Read) asm volatile("ld.global.s32 %0, [%1];" : "=r"(value) : "l"(in + i) : "memory");
    if (step == ReadOnlyLoad) value = __ldg(in + i);
    if (step == Write) out[i] = value + 1;
  }
}

using Kernel = void (*)(int*, int*);

void launch(Kernel kernel, cudaStream_t stream, int* in, int* out, cudaLaunchAttribute attribute = {}) {
  const cudaLaunchConfig_t config{dim3(2), dim3(kThreads), 0, stream, &attribute, 1};
  cudaLaunchKernelEx(&config, kernel, in, out);
}

cudaLaunchAttribute early() {
  cudaLaunchAttribute attribute{cudaLaunchAttributeProgrammaticStreamSerialization};
  attribute.val.programmaticStreamSerializationAllowed = 1;
  return attribute;
}

/// The second reads what the first wrote.
void follow(Kernel first, Kernel second, cudaStream_t stream = nullptr) {
  int *a = zeros(), *b = zeros(), *c = zeros();
  launch(first, stream, a, b);
  launch(second, stream, b, c, early());
}

template <bool Bug>
void triggerWithoutFence() {
  follow(steps < Write, Bug ? End : Fence, Trigger >, steps<Read, Write>);
}

// Without a trigger the second starts when the first's blocks exit. An H200 then still reads old values.
template <bool Bug>
void neitherTriggersNorWaits() {
  follow(steps<Read, Write>, steps < Bug ? End : Wait, Read, Write >, newStream());
}

template <bool Bug>
void followsLibraryCall() {
  int *a = zeros(), *b = zeros();
  cublasHandle_t blas = nullptr;
  cublasCreate(&blas);
  cublasScopy(blas, 256, reinterpret_cast<float*>(a), 1, reinterpret_cast<float*>(b), 1);
  launch(steps < Bug ? End : Wait, Read, Write >, nullptr, b, a, early());
}

template <bool Bug>
void readOnlyLoadAfterWait() {
  follow(steps<Trigger, Write>, steps < Wait, Bug ? ReadOnlyLoad : Read, Write >);
}

template <bool Bug>
void overwritesInputBeforeWait() {
  int *a = zeros(), *b = zeros();
  launch(Bug ? steps<Trigger, Read, Write> : steps<Read, Trigger, Write>, nullptr, a, b);
  launch(steps<Write, Wait>, nullptr, b, a, early());
}

// The middle kernel lets the last one start before the first has ended.
template <bool Bug>
void reachesTwoKernelsBack() {
  int *a = zeros(), *b = zeros(), *c = zeros(), *d = zeros();
  launch(steps<Trigger, Write>, nullptr, b, a);
  launch(Bug ? steps<Trigger, Wait, Write> : steps<Wait, Trigger, Write>, nullptr, b, c, early());
  launch(steps<Read, Wait, Write>, nullptr, a, d, early());
}

template <bool Bug>
__global__ void oneThreadWaits(int* in, int* out) {
  if (threadIdx.x == 0) cudaGridDependencySynchronize();
  if (!Bug) __syncthreads();
  out[blockIdx.x * blockDim.x + threadIdx.x] = in[threadIdx.x];
}
template <bool Bug>
void waitInOneThread() {
  follow(steps<Trigger, Write>, oneThreadWaits<Bug>);
}

void replay(cudaGraph_t graph) {
  cudaGraphExec_t executable = nullptr;
  cudaGraphInstantiate(&executable, graph);
  for (int n = 0; n < 3; ++n) cudaGraphLaunch(executable, nullptr);
}

template <bool Bug>
constexpr Kernel kConsumer = Bug ? steps<Read, Wait, Write> : steps<Wait, Read, Write>;

template <bool Bug>
void capturedDependentLaunch() {
  int *a = zeros(), *b = zeros();
  cudaStream_t stream = newStream();
  cudaGraph_t graph = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  launch(steps<Trigger, Write>, stream, b, a);
  launch(kConsumer<Bug>, stream, a, b, early());
  cudaStreamEndCapture(stream, &graph);
  replay(graph);
}

template <bool Bug>
void launchCompletionEdge() {
  int *a = zeros(), *b = zeros();
  cudaGraph_t graph = nullptr;
  cudaGraphCreate(&graph, 0);
  const auto add = [&](Kernel kernel, int* in, int* out) {
    void* arguments[] = {&in, &out};
    const cudaKernelNodeParams parameters{reinterpret_cast<void*>(kernel), dim3(2), dim3(kThreads), 0, arguments};
    cudaGraphNode_t node = nullptr;
    cudaGraphAddKernelNode(&node, graph, nullptr, 0, &parameters);
    return node;
  };
  cudaGraphNode_t from = add(steps<Write>, b, a), to = add(kConsumer<Bug>, a, b);
  const cudaGraphEdgeData edge{cudaGraphKernelNodePortLaunchCompletion, 0, cudaGraphDependencyTypeProgrammatic};
  cudaGraphAddDependencies(graph, &from, &to, &edge, 1);
  replay(graph);
}

template <bool Bug>
void programmaticEvent() {
  int *a = zeros(), *b = zeros();
  cudaStream_t one = newStream(), two = newStream();
  cudaLaunchAttribute attribute{cudaLaunchAttributeProgrammaticEvent};
  cudaEventCreateWithFlags(&attribute.val.programmaticEvent.event, cudaEventDisableTiming);
  launch(steps<Trigger, Write>, one, b, a, attribute);
  cudaStreamWaitEvent(two, attribute.val.programmaticEvent.event);
  launch(kConsumer<Bug>, two, a, b);
}

__device__ void raise(int* flag) {
  __threadfence();
  atomicExch(flag, 1);
}
__device__ void await(int* flag) {
  while (atomicAdd(flag, 0) == 0) __nanosleep(100);
  __threadfence();
}

__global__ void produceChunks(int* data, int* flags) {
  for (int chunk = 0; chunk < 4; ++chunk) {
    data[chunk * kThreads + threadIdx.x] = chunk + 1;
    __syncthreads();
    if (threadIdx.x == 0) raise(flags + chunk);
  }
}
__global__ void consumeChunks(int* data, int* flags, int* out, int lag) {
  for (int chunk = 0; chunk < 4; ++chunk) {
    if (threadIdx.x == 0) await(flags + max(chunk - lag, 0));
    __syncthreads();
    out[threadIdx.x] += data[chunk * kThreads + threadIdx.x];
  }
  if (threadIdx.x == 0) flags[0] = 0;
}
template <bool Bug>
void waitsForTheChunkBefore() {
  int *data = zeros(), *flags = zeros(), *out = zeros();
  produceChunks<<<1, kThreads, 0, newStream()>>>(data, flags);
  consumeChunks<<<1, kThreads, 0, newStream()>>>(data, flags, out, Bug ? 1 : 0);
}

// Kernels that only signal and only wait stand between those that do the work.
__global__ void signal(int* flag) { raise(flag); }
__global__ void waitFor(int* flag) { await(flag); }
template <bool Bug>
void signalKernelComesFirst() {
  int *a = zeros(), *b = zeros(), *flag = zeros();
  cudaStream_t one = newStream(), two = newStream();
  if (!Bug) launch(steps<Write>, one, b, a);
  signal<<<1, 1, 0, one>>>(flag);
  if (Bug) launch(steps<Write>, one, b, a);
  waitFor<<<1, 1, 0, two>>>(flag);
  cudaMemcpyAsync(b, a, 1024, cudaMemcpyDeviceToDevice, two);
}

__global__ void count(int* locks, int* counts, int shift) {
  const int bucket = static_cast<int>(blockIdx.x) % 2;
  int* lock = locks + (bucket + shift) % 2;
  while (atomicCAS(lock, 0, 1) != 0) __nanosleep(100);
  __threadfence();
  ++counts[bucket];
  __threadfence();
  atomicExch(lock, 0);
}
template <bool Bug>
void takesTheOtherLock() {
  int *locks = zeros(), *counts = zeros();
  cudaStream_t one = newStream(), two = newStream();
  count<<<Bug ? 2 : 500, 1, 0, one>>>(locks, counts, 0);
  count<<<Bug ? 2 : 500, 1, 0, two>>>(locks, counts, Bug ? 1 : 0);
}

__global__ void publish(int* data, int* flag, bool isEarly) {
  if (isEarly) raise(flag);
  *data = 5;
  if (!isEarly) raise(flag);
}
template <bool Bug>
void streamWaitsForEarlyFlag() {
  int *data = zeros(), *flag = zeros(), *out = zeros();
  cudaStream_t two = newStream();
  publish<<<1, 1, 0, newStream()>>>(data, flag, Bug);
  cuStreamWaitValue32(two, reinterpret_cast<CUdeviceptr>(flag), 1, CU_STREAM_WAIT_VALUE_EQ);
  cudaMemcpyAsync(out, data, 4, cudaMemcpyDeviceToDevice, two);
}

__global__ void useAfterFlag(int* flag, int* data, int* out) {
  await(flag);
  *out = *data;
}
template <bool Bug>
void streamSetsFlagBeforeFill() {
  int *data = zeros(), *flag = zeros(), *out = zeros();
  cudaStream_t one = newStream();
  if (!Bug) cudaMemsetAsync(data, 1, 64, one);
  cuStreamWriteValue32(one, reinterpret_cast<CUdeviceptr>(flag), 1, 0);
  if (Bug) cudaMemsetAsync(data, 1, 64, one);
  useAfterFlag<<<1, 1, 0, newStream()>>>(flag, data, out);
}

template <bool Bug>
void fillSetsFlag() {
  int *data = zeros(), *flag = zeros(), *out = zeros();
  useAfterFlag<<<1, 1, 0, newStream()>>>(flag, data, out);
  if (Bug) cudaMemsetAsync(flag, 1, 4, newStream());
  if (!Bug) cuStreamWriteValue32(newStream(), reinterpret_cast<CUdeviceptr>(flag), 1, 0);
}

// A persistent kernel serves three requests. The host moves their data in another stream.
template <bool Bug>
__global__ void serve(volatile int* flags, int* in, int* out) {
  for (int request = 1; request <= 3; ++request) {
    while (flags[0] != request) __nanosleep(100);
    __threadfence_system();
    if (!Bug) *out = *in + 1;
    __threadfence_system();
    flags[32] = request;
    if (Bug) *out = request;
  }
}
template <bool Bug>
void persistentKernelAnswersEarly() {
  int *in = zeros(), *out = zeros(), *copy = zeros(), *memory = nullptr;
  cudaMallocHost(&memory, 256);
  volatile int* flags = memory;
  flags[0] = flags[32] = 0;
  cudaStream_t moves = newStream();
  serve<Bug><<<1, 1, 0, newStream()>>>(flags, in, out);
  for (int request = 1; request <= 3; ++request) {
    cudaMemsetAsync(in, request, 64, moves);
    cudaStreamSynchronize(moves);
    flags[0] = request;
    while (flags[32] != request) {
    }
    cudaMemcpyAsync(copy, out, 64, cudaMemcpyDeviceToDevice, moves);
  }
}

template <bool IsNarrow>
__global__ void add(int* sum) {
  IsNarrow ? atomicAdd(sum, 1) : atomicAdd_system(sum, 1);
}
template <bool Bug>
void atomicsOfTwoDevices() {
  int* sum = zeros();
  add<Bug><<<1, 32>>>(sum);
  cudaSetDevice(1);
  cudaDeviceEnablePeerAccess(0, 0);
  add<Bug><<<1, 32>>>(sum);
}

__constant__ int scales[2][64];

__global__ void scale(int* out, int slot) {
  out[blockIdx.x * blockDim.x + threadIdx.x] = scales[slot][threadIdx.x % 64];
}
template <bool Bug>
void constantSlotRefilled() {
  int *source = zeros(), *out = zeros(1 << 16);
  cudaStream_t one = newStream(), two = newStream();
  scale<<<256, 256, 0, one>>>(out, 0);
  cudaMemcpyToSymbolAsync(scales, source, sizeof scales[0], Bug ? 252 : 256, cudaMemcpyDeviceToDevice, two);
}

template <bool Bug>
void fillWrapsRoundRing() {
  int *words = ring(), *out = zeros();
  cudaMemsetAsync(words + kRingWords - 64, 1, Bug ? 260 : 256, newStream());
  launch(steps<Read, Write>, newStream(), words, out);
}

int main(int argc, char** argv) {
  return runPair(argc, argv,
                 {PAIR(triggerWithoutFence),
                  PAIR(neitherTriggersNorWaits),
                  PAIR(followsLibraryCall),
                  PAIR(readOnlyLoadAfterWait),
                  PAIR(overwritesInputBeforeWait),
                  PAIR(reachesTwoKernelsBack),
                  PAIR(waitInOneThread),
                  PAIR(capturedDependentLaunch),
                  PAIR(launchCompletionEdge),
                  PAIR(programmaticEvent),
                  PAIR(waitsForTheChunkBefore),
                  PAIR(signalKernelComesFirst),
                  PAIR(takesTheOtherLock),
                  PAIR(streamWaitsForEarlyFlag),
                  PAIR(streamSetsFlagBeforeFill),
                  PAIR(fillSetsFlag),
                  PAIR(persistentKernelAnswersEarly),
                  PAIR(atomicsOfTwoDevices),
                  PAIR(constantSlotRefilled),
                  PAIR(fillWrapsRoundRing)});
}
