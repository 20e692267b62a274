// What the debugger's tests stop in. They find lines by the marks that start with an at sign.

#include <cooperative_groups.h>

#include <cstdio>
#include <cstring>

enum Colour { Red, Green = 5, Blue };
struct Base {
  short tag;
};
struct Particle : Base {
  float3 at;
  int id : 7;
  unsigned live : 1;
  Colour colour;
  double mass[2];
};
struct Sum {
  float total;
  __device__ void add(const float& amount) {
    total += amount;  // @add
  }
};

namespace table {
__constant__ int weights[4] = {1, 2, 3, 4};
}
__device__ int counter = 7;

template <class T>
__device__ __forceinline__ T square(T x) {
  T product = x * x;  // @square
  return product;
}

__device__ __noinline__ int fibonacci(int n) {
  if (n <= 1) return n;              // @base
  int before = fibonacci(n - 1);     // @recurse
  return before + fibonacci(n - 2);  // @sum
}

template <class T, int N>
__global__ void tour(const Particle* particles, T* out, int order, float scale) {
  __shared__ T tile[2][N];
  extern __shared__ float halves[];
  int t = threadIdx.x;  // @first
  int multiples[3];
  for (int i = 0; i < 3; ++i) multiples[i] = i * t + table::weights[i];  // @loop
  tile[1][t] = square(t);                                                // @store
  __syncthreads();                                                       // @barrier
  int mirrored = tile[1][N - 1 - t];                                     // @load
  Sum sum{1};
  if (t % 2 == 1) {
    sum.add(scale);          // @odd
    atomicAdd(&counter, t);  // @atomic
  }
  halves[t] = sum.total * 0.5f;                                                                  // @joined
  int number = fibonacci(order);                                                                 // @call
  out[blockIdx.x * N + t] = mirrored + number + multiples[t % 3] + particles[1].id + halves[t];  // @out
}

__global__ void overrun(int* data, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i <= count) data[i] = i;  // @overrun
}

__global__ void race(int* out, int racyBlock) {
  __shared__ int cell[64];
  int t = threadIdx.x;
  cell[t] = t + 100;  // @write
  if (blockIdx.x != racyBlock) __syncthreads();
  out[blockIdx.x * 64 + t] = cell[t / 2];  // @read
}

__global__ void wild(int* pointer) {
  pointer[threadIdx.x] = 1;  // @wild
}

__global__ void spin(unsigned long long* state) {
  volatile unsigned long long* const stop = state;
  for (unsigned long long turns = 1; *stop == 0; ++turns) state[1] = turns;  // @spin
}

namespace paint {
enum class Coat : unsigned char { Thin = 1, Thick = 200 };
enum class Brush { Thin = 9 };
struct Job {
  Coat coat;
  Brush brush;
};
}  // namespace paint

__device__ __forceinline__ unsigned place() { return threadIdx.x; }
__device__ __forceinline__ unsigned mirror() {
  return 31 - place();  // @mirror
}

__global__ void __cluster_dims__(2, 1, 1) exchange(paint::Job job) {
  __shared__ int cell[32];
  const auto cluster = cooperative_groups::this_cluster();  // @cluster
  const auto give = [&](unsigned at) {
    cluster.map_shared_rank(cell, blockIdx.x ^ 1)[at] = static_cast<int>(job.coat) + at;  // @give
  };
  cell[threadIdx.x] = 7;         // @clear
  const unsigned at = mirror();  // @nested
  cluster.sync();                // @meet
  give(at);                      // @lambda
  cluster.sync();
}

int main(int argc, char** argv) {
  const char* scenario = argc > 1 ? argv[1] : "tour";
  const auto is = [&](const char* name) { return std::strcmp(scenario, name) == 0; };
  const int many = 60000 * 64;
  int* out;
  cudaMalloc(&out, (is("tour") ? 128 : many) * sizeof(int));
  cudaMemset(out, 0, 128 * sizeof(int));
  std::printf("starting %s\n", scenario);
  std::fflush(stdout);
  if (is("overrun")) overrun<<<60001, 64>>>(out, many);
  if (is("race")) race<<<2, 64>>>(out, 1);
  if (is("late-race")) race<<<30000, 64>>>(out, 29000);
  if (is("wild")) wild<<<1, 32>>>((int*)16);
  if (is("spin")) spin<<<1, 1>>>((unsigned long long*)out);
  if (is("exchange")) exchange<<<2, 32>>>({paint::Coat::Thick, paint::Brush::Thin});
  if (is("host") || is("streams")) {
    cudaStream_t other;
    cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
    cudaDeviceSynchronize();
    if (is("host")) cudaFree(out + 1);  // @free
    wild<<<1, 32, 0, other>>>(out);
    if (is("streams")) wild<<<1, 32>>>(out);
  }
  if (is("echo")) std::printf("read %d\n", std::getchar());
  if (!is("tour")) return cudaDeviceSynchronize() == cudaSuccess ? 0 : 3;

  const Particle particles[2] = {{{1}, {0, 0, 0}, 0, 0, Red, {0, 0}}, {{-2}, {1.5f, 2, 3}, -3, 1, Blue, {0.25, 1e10}}};
  Particle* copy;
  cudaMalloc(&copy, sizeof particles);
  cudaMemcpy(copy, particles, sizeof particles, cudaMemcpyHostToDevice);
  cudaStream_t stream;
  cudaStreamCreate(&stream);                                                 // @stream
  tour<int, 64><<<2, 64, 64 * sizeof(float), stream>>>(copy, out, 4, 3.0f);  // @launch
  tour<int, 64><<<1, 64, 64 * sizeof(float), stream>>>(copy, out, 5, 5.0f);  // @again
  int results[128];
  cudaMemcpy(results, out, sizeof results, cudaMemcpyDeviceToHost);  // @copy
  std::printf("results %d %d\n", results[5], results[69]);
}
