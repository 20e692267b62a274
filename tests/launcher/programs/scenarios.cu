// One program for the launcher's tests, which choose a scenario by its name. Tests find lines by their `// @tag`.
#include <sys/wait.h>
#include <unistd.h>
#include <xmmintrin.h>

#include <cstdio>
#include <cstdlib>
#include <string>

__global__ void fill(int* out) {
  out[threadIdx.x] = threadIdx.x;  // @store
}

__global__ void await(volatile int* flag) {
  while (*flag == 0) {
  }
}

__global__ void shift(const int* in, int* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i + 1] + 1;
}

// A launch that is large enough for its input to go unwatched, unless `how` gives a reason to watch it.
static void readLargeInput(const std::string& how) {
  constexpr size_t kBytes = (1 << 17) + 4;
  int* in = nullptr;
  int* out = nullptr;
  cudaStream_t stream = nullptr;
  cudaMalloc(&in, kBytes);
  cudaMalloc(&out, kBytes);
  cudaMemset(in, 0, kBytes);
  // A call that the file showed would be a reason.
  int (*createStream)(cudaStream_t*, unsigned) = nullptr;
  cudaGetDriverEntryPointByVersion("cuStreamCreate", reinterpret_cast<void**>(&createStream), 12000, 0);
  if (how == "early-stream") createStream(&stream, cudaStreamNonBlocking);
  cudaDeviceSynchronize();
  shift<<<128, 256>>>(in, how == "alias" ? in : out);
  if (how == "waits") cudaDeviceSynchronize();
  if (stream == nullptr) createStream(&stream, how == "late-stream" || how == "waits" ? cudaStreamNonBlocking : 0);
  cudaMemsetAsync(in, 1, kBytes, stream);
  cudaDeviceSynchronize();
}

static void show(cudaError_t error) { std::printf("%s\n", cudaGetErrorName(error)); }

int main(int argc, char** argv) {
  const std::string scenario = argc > 1 ? argv[1] : "clean";
  const unsigned roundUpward = 0x5f80;
  _mm_setcsr(roundUpward);
  int* device = nullptr;
  int host[64] = {};
  if (const cudaError_t error = cudaMalloc(&device, sizeof host)) return show(error), 0;  // @allocation
  fill<<<1, scenario == "overrun" || scenario == "crash" ? 65 : 64>>>(device);
  cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost);
  std::printf("last %d, mode kept %d\n", host[63], _mm_getcsr() == roundUpward);
  std::fflush(stdout);

  if (scenario == "crash") std::abort();
  if (scenario == "hang") pause();
  if (scenario == "host-read") return *static_cast<volatile int*>(device + 3);  // @host-read
  if (scenario == "unsupported") {
    cudaExternalMemory_t foreign = nullptr;
    show(cudaDestroyExternalMemory(foreign));
  }
  if (scenario == "fork") {
    if (fork() == 0) return show(cudaDeviceSynchronize()), 0;
    wait(nullptr);
  }
  if (scenario == "input") readLargeInput(argv[2]);
  if (scenario == "spin") {
    int* flag = nullptr;
    cudaMallocHost(&flag, sizeof *flag);
    *flag = 0;
    await<<<1, 1>>>(flag);
    return 0;
  }
  if (scenario == "device") {
    int count = 0;
    cudaDeviceProp properties;
    cudaGetDeviceCount(&count);
    cudaGetDeviceProperties(&properties, count - 1);
    std::printf("%d x %s, sm_%d%d, %d SMs, %zu MB\n", count, properties.name, properties.major, properties.minor,
                properties.multiProcessorCount, properties.totalGlobalMem >> 20);
  }
  if (scenario == "misuse") {
    char* small = static_cast<char*>(std::malloc(100));
    show(cudaMemcpy(small + 40, device, 60, cudaMemcpyDeviceToHost));
    show(cudaMemcpy(small + 40, device, 61, cudaMemcpyDeviceToHost));               // @small-buffer
    show(cudaMemcpy(reinterpret_cast<void*>(4096), device, 4, cudaMemcpyDefault));  // @wild
    show(cudaMemcpy(device + 1, device, 8, cudaMemcpyDeviceToDevice));              // @overlap
    show(cudaMemcpy2D(device + 4, 32, device, 32, 16, 8, cudaMemcpyDeviceToDevice));
    show(cudaMemcpy(host, device, 4, cudaMemcpyHostToDevice));  // @direction
    show(cudaMemset(device, 0, sizeof host + 1));               // @too-long
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    cudaStreamDestroy(stream);
    show(cudaStreamSynchronize(stream));  // @stale
    fill<<<1, 2000>>>(device);
    show(cudaGetLastError());
    fill<<<0, 1>>>(device);  // @unchecked
  }
  if (scenario == "bad-free") cudaFree(device + 1);  // @bad-free
  if (scenario != "leak") cudaFree(device);
  return scenario == "fail" ? 3 : 0;
}
