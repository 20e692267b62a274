// Kernels whose traces and counts can be worked out on paper. The first argument chooses a scenario.

#include <cublas_v2.h>
#include <cuda_profiler_api.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

__constant__ int table[32];

// Launched with 40 threads, so the second warp has eight lanes.
extern "C" __global__ void pattern(const int* in, int* out) {
  __shared__ int tile[40];
  const int t = threadIdx.x;
  if (t >= 36) return;
  tile[t] = in[blockIdx.x * 1024 + 3 * t];
  __syncthreads();
  if (t % 2 == 1) out[blockIdx.x * 64 + t] = tile[35 - t];  // @store
}

extern "C" __global__ void leaveEarly(int* out) {
  if (threadIdx.x >= 32) return;
  for (int n = 0; n < 3; ++n) __syncthreads();
  out[threadIdx.x] = 1;
}

extern "C" __global__ void spin(int* out, int rounds) {
  int sum = threadIdx.x;
#pragma unroll 1
  for (int n = 0; n < rounds; ++n) sum = sum * 3 + out[(sum & 0xfff) * 4];
  out[0x8000 + blockIdx.x] = sum;
}

extern "C" __global__ void pick(int* out) { out[(blockIdx.x * 32 + threadIdx.x) * 32] = 1; }

extern "C" __global__ void count(unsigned* total) { atomicAdd(total, 1); }

__device__ __noinline__ int fetch(const volatile int* anywhere) { return *anywhere; }

extern "C" __global__ void variety(int* out, cudaTextureObject_t texture) {
  __shared__ alignas(128) int tile[256];
  __shared__ uint64_t arrived;
  const int t = threadIdx.x;
  int own[8];
  for (int n = 0; n < 8; ++n) own[n] = n + table[t];
  const auto shared = static_cast<unsigned>(__cvta_generic_to_shared(tile));
  const auto barrier = static_cast<unsigned>(__cvta_generic_to_shared(&arrived));
  if (t == 0) {
    asm volatile(
        "mbarrier.init.shared.b64 [%0], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%0], 1024;" ::"r"(barrier));
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 1024, [%2];" ::"r"(shared),
        "l"(out + 1024), "r"(barrier));
  }
  __syncwarp();
  asm volatile("{ .reg .pred p; wait: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra wait; }" ::"r"(barrier));
  asm volatile(
      "cp.async.cg.shared.global [%0], [%1], 16; cp.async.commit_group; cp.async.wait_group 0;" ::"r"(shared + 16 * t),
      "l"(out + 4 * t)
      : "memory");
  __syncthreads();
  unsigned a, b;
  float c[4] = {};
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];" : "=r"(a), "=r"(b) : "r"(shared + 16 * t));
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%4}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a), "r"(b));
  const int* anywhere = t < 8 ? &tile[t] : t < 16 ? &own[t % 8] : &out[t];
  const int sum = fetch(anywhere) + tex1Dfetch<int>(texture, t) + __shfl_xor_sync(~0U, t, 1) + c[0] + (clock() & 0);
  __syncthreads();
  atomicAdd(&tile[0], sum);
  __threadfence();
  if (atomicAdd(&out[4096], 1) == 0) printf("sum %d\n", sum);
}

// Lanes 0 and 1 are clamped, and the second lookup blends two texels.
extern "C" __global__ void sample(float* out, cudaTextureObject_t nearest, cudaTextureObject_t linear) {
  const float x = threadIdx.x;
  out[threadIdx.x] = tex2D<float>(nearest, x - 1.5f, 1.5f) + tex2D<float>(linear, x + 1, 0.5f);
}

extern "C" __global__ void giveUp() {
  if (blockIdx.x == 1) __trap();
}

int main(int, char** arguments) {
  const std::string scenario = arguments[1];
  int *in, *out;
  cudaMalloc(&in, 1 << 20);
  cudaMalloc(&out, 1 << 20);
  cudaMemset(out, 0, 1 << 20);
  static int values[1 << 18];
  for (int n = 0; n < 1 << 18; ++n) values[n] = n;
  cudaMemcpy(in, values, sizeof values, cudaMemcpyHostToDevice);
  std::printf("%p %p\n", in, out);
  std::fflush(stdout);

  if (scenario == "none") return 0;
  pattern<<<3, 40>>>(in, out);
  if (scenario == "several") {
    leaveEarly<<<1, 96>>>(out);
    cudaProfilerStart();
    pattern<<<2, 40>>>(in, out);
    cudaProfilerStop();
    pattern<<<1, 40>>>(in, out);
  } else if (scenario == "spin") {
    spin<<<std::atoi(arguments[2]), 64>>>(in, std::atoi(arguments[3]));
  } else if (scenario == "count") {
    unsigned total = 0;
    count<<<std::atoi(arguments[2]), 1>>>(reinterpret_cast<unsigned*>(out));
    cudaMemcpy(&total, out, sizeof total, cudaMemcpyDeviceToHost);
    std::printf("%u\n", total);
  } else if (scenario == "variety") {
    cudaResourceDesc resource{cudaResourceTypeLinear};
    resource.res.linear = {in, cudaCreateChannelDesc<int>(), 4096};
    const cudaTextureDesc sampling{};
    cudaTextureObject_t texture;
    cudaCreateTextureObject(&texture, &resource, &sampling, nullptr);
    variety<<<1, 32>>>(out, texture);
  } else if (scenario == "sample") {
    cudaResourceDesc resource{cudaResourceTypePitch2D};
    resource.res.pitch2D = {in, cudaCreateChannelDesc<float>(), 64, 4, 512};
    cudaTextureDesc sampling{{cudaAddressModeClamp, cudaAddressModeClamp}};
    cudaTextureObject_t nearest, linear;
    cudaCreateTextureObject(&nearest, &resource, &sampling, nullptr);
    sampling.filterMode = cudaFilterModeLinear;
    cudaCreateTextureObject(&linear, &resource, &sampling, nullptr);
    sample<<<1, 32>>>(reinterpret_cast<float*>(out), nearest, linear);
  } else if (scenario == "late") {
    static int* const kept = out;
    cudaDeviceSynchronize();
    pick<<<1, 32>>>(kept);
    std::atexit([] { pick<<<2, 32>>>(kept); });
  } else if (scenario == "wild") {
    pattern<<<1, 32>>>(in, nullptr);
  } else if (scenario == "stride") {
    pick<<<128, 32>>>(out);
  } else if (scenario == "library") {
    cublasHandle_t handle;
    cublasCreate(&handle);
    const float factor = 2;
    for (int n = 0; n < 2; ++n) cublasSscal(handle, 16, &factor, reinterpret_cast<float*>(out), 1);
  } else if (scenario == "trap") {
    giveUp<<<4, 32>>>();
  }
  cudaDeviceSynchronize();
  if (scenario == "kill") {
    spin<<<1, 64>>>(in, 1 << 30);
    usleep(50000);
    std::raise(SIGKILL);
  }
}
