// Bugs by name, for the tests of reports. Each argument is one step. Tests find lines by their `// @tag`.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

__global__ void rotate(int* out, bool racy) {
  __shared__ int tile[64];
  const int t = threadIdx.x;
  tile[t] = t;
  __syncthreads();
  const int next = tile[(t + 1) % 64];  // @read
  if (!racy) __syncthreads();
  tile[t] = next;  // <script>document.title = "owned"</script> ]]> &amp; @write
  __syncthreads();
  out[t] = tile[63 - t];
}

__device__ void put(int* out, int at) {
  out[at] = 1;  // @overrun
}

__global__ void fill(int* out, int skip) { put(out, threadIdx.x + skip); }

__global__ void collide(int* out, int apart) { out[3] = blockIdx.x * apart + 100; }

__global__ void diverge(int* out) {
  if (threadIdx.x < 32) {
    out[threadIdx.x] = 1;
    asm volatile("bar.sync 0;");
  } else {
    asm volatile("bar.sync 0; // the other");
    out[threadIdx.x] = 2;
  }
}

__global__ void linger(int* out, int skip, volatile int* flag) {
  put(out, skip);
  while (*flag == 0) __nanosleep(1000);
}

__global__ void work(int* out, int rounds) {
  unsigned value = blockIdx.x;
  for (int n = 0; n < rounds; ++n) value = value * value + n;
  out[blockIdx.x] = value;
}

extern "C" void step(const char* name) {
  const std::string what = name;
  if (what == "abort") std::abort();
  if (what == "_exit") _exit(0);
  if (what == "_Exit") std::_Exit(0);
  if (what == "quick_exit") std::quick_exit(0);
  if (what == "exec") execlp("true", "true", nullptr);
  if (what == "clearenv") clearenv();
  if (what == "pause") pause();
  if (what == "ready") std::puts("ready"), std::fflush(stdout);
  if (what == "clearenv" || what == "pause" || what == "ready") return;
  static int* data = nullptr;
  if (data == nullptr) cudaMalloc(&data, 256);  // @allocation
  if (what == "clean" || what == "race") rotate<<<1, 64>>>(data, what == "race");
  if (what == "overrun") fill<<<1, 64>>>(data, 1);
  if (what == "wild") fill<<<1, 64>>>(nullptr, 0);
  if (what == "collide" || what == "repeat") collide<<<2, 1>>>(data, what == "collide");
  if (what == "diverge") diverge<<<1, 64>>>(data);
  if (what == "refused") fill<<<1, 2000>>>(data, 0);
  if (what == "sync" && cudaDeviceSynchronize() != cudaSuccess) std::exit(3);
  if (what == "streams") {
    cudaStream_t first, second;
    cudaStreamCreate(&first);
    cudaStreamCreate(&second);
    cudaMemsetAsync(data, 0, 16, first);
    cudaMemsetAsync(data + 2, 1, 24, second);
  }
  if (what == "warning") {
    int* fresh = nullptr;
    int copy[4];
    cudaMalloc(&fresh, sizeof copy);
    cudaMemcpy(copy, fresh, sizeof copy, cudaMemcpyDeviceToHost);
  }
  if (what == "unsupported") {
    cudaExternalMemory_t foreign = nullptr;
    cudaDestroyExternalMemory(foreign);
    cudaGetLastError();
  }
  if (what == "linger" || what == "linger-overrun") {
    int* flag = nullptr;
    cudaMallocHost(&flag, sizeof *flag);
    *flag = 0;
    linger<<<1, 1>>>(data, what == "linger" ? 0 : 64, flag);
  }
  if (what == "wide") work<<<64, 1>>>(data, 2000);
  for (; what == "trickle"; usleep(20000)) fill<<<1, 64>>>(data, 0);
  if (what == "threads") {
    cudaDeviceSynchronize();
    const std::string command = "grep -l cudaemu-worker /proc/" + std::to_string(getpid()) + "/task/*/comm | wc -l";
    std::system(command.c_str());
  }
}

int main(int argc, char** argv) {
  for (int n = 1; n < argc; ++n) step(argv[n]);
}
