// Calls made beside a capture in global mode: the status of each, and of ending the capture afterwards.
// expect: output api-misuse
#include <thread>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <vector>

template <class T> static T *alloc(size_t n) {  // zeroed device memory
  T *p = nullptr;
  cudaMalloc(&p, n * sizeof(T));
  cudaMemset(p, 0, n * sizeof(T));
  cudaDeviceSynchronize();
  return p;
}

__global__ void add(int *p) { *p += 1; }
static cudaStream_t s;
static int *d;
static void during(const char *label, std::function<cudaError_t()> call) {
  cudaGraph_t g = nullptr;
  cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal);
  add<<<1, 1, 0, s>>>(d);
  cudaError_t e = call(), end = cudaStreamEndCapture(s, &g);
  printf("%s: %s, end %s\n", label, cudaGetErrorName(e), cudaGetErrorName(end));
  if (g) cudaGraphDestroy(g);
  cudaDeviceSynchronize();
  cudaGetLastError();
}

int main() {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  cudaStream_t t, u;
  cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&t, cudaStreamNonBlocking);
  d = alloc<int>(64);
  int host = 0, *p, *pooled, *spare, *managed;
  char *pages = (char *)aligned_alloc(4096, 4096);
  size_t available, total;
  float ms;
  cudaEvent_t done;
  cudaEventCreate(&done);
  cudaMallocManaged(&managed, 4096);
  cudaMallocAsync(&pooled, 256, t);
  cudaMallocAsync(&spare, 256, t);
  add<<<1, 1, 0, t>>>(d);
  cudaEventRecord(done, t);
  cudaDeviceSynchronize();

  during("synchronise another stream", [&] { return cudaStreamSynchronize(t); });
  during("query another stream", [&] { return cudaStreamQuery(t); });
  during("synchronise the legacy stream", [&] { return cudaStreamSynchronize(0); });
  during("query an earlier event", [&] { return cudaEventQuery(done); });
  during("synchronise an earlier event", [&] { return cudaEventSynchronize(done); });
  during("time earlier events", [&] { return cudaEventElapsedTime(&ms, done, done); });
  during("another thread queries an earlier event", [&] {
    cudaError_t e;
    std::thread([&] { cudaSetDevice(0); e = cudaEventQuery(done); }).join();
    return e;
  });
  during("cudaMemcpy to the host", [&] { return cudaMemcpy(&host, d, 4, cudaMemcpyDeviceToHost); });
  during("cudaMemcpy to the device", [&] { return cudaMemcpy(d, &host, 4, cudaMemcpyHostToDevice); });
  during("cudaMemset", [&] { return cudaMemset(d, 0, 4); });
  during("cudaFree(nullptr)", [&] { return cudaFree(nullptr); });
  during("cudaMalloc of 0 bytes", [&] { return cudaMalloc(&p, 0); });
  during("cudaHostRegister", [&] { return cudaHostRegister(pages, 4096, 0); });
  during("cudaMallocArray", [&] {
    cudaArray_t array;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    return cudaMallocArray(&array, &format, 8, 8);
  });
  during("cudaMallocAsync in another stream", [&] { return cudaMallocAsync(&p, 256, t); });
  during("cudaFreeAsync of pool memory in the captured stream", [&] { return cudaFreeAsync(pooled, s); });
  during("cudaFreeAsync in another stream", [&] { return cudaFreeAsync(spare, t); });
  during("cudaMemGetInfo", [&] { return cudaMemGetInfo(&available, &total); });
  during("cudaStreamCreate", [&] { return cudaStreamCreate(&u); });
  during("cudaDeviceSetLimit", [&] { return cudaDeviceSetLimit(cudaLimitStackSize, 2048); });
  during("prefetch in the captured stream", [&] {
    return cudaMemPrefetchAsync(managed, 4096, cudaMemLocation{cudaMemLocationTypeDevice, 0}, 0, s);
  });
  during("attach in the captured stream", [&] { return cudaStreamAttachMemAsync(s, managed); });
  during("a refused launch", [&] { add<<<1, 2048, 0, s>>>(d); return cudaGetLastError(); });
  during("a refused copy", [&] { return cudaMemcpyAsync(d, nullptr, 4, cudaMemcpyDefault, s); });
}
