// Bulk and tensor copies: swizzles, traversal strides, fills, im2col, stores, reductions, multicast and st.async.
// expect: output
// flags: -lcuda -gencode arch=compute_90a,code=[sm_90a,compute_90a]
#include <cuda.h>

#include "recording.h"

constexpr int kWords = 1024, kTensorWords = 8192;
enum Mode { Load2d, Load3d, Im2col, Replaced, Store2d, Reduce2d };

__device__ unsigned shared(const void* p) { return __cvta_generic_to_shared(p); }
__device__ void syncCluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }
__device__ void finishStores() { asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory"); }

__device__ void prepare(unsigned* tile, unsigned bar, int bytes) {
  for (int n = threadIdx.x; n < kWords; n += blockDim.x) tile[n] = 0x3c003c00 + n + blockIdx.x;
  if (threadIdx.x == 0)
    asm volatile("mbarrier.init.shared.b64 [%0], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(bar), "r"(bytes));
  asm volatile("fence.proxy.async;" ::: "memory");
  syncCluster();
}

__device__ void collect(unsigned* tile, unsigned bar, unsigned* out) {
  int done = 0;
  for (int tries = 0; !done && tries < 200; ++tries) {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
                 : "=r"(done) : "r"(bar) : "memory");
  }
  for (int n = threadIdx.x; n < kWords; n += blockDim.x) out[blockIdx.x * kWords + n] = n == kWords - 1 ? done : tile[n];
  syncCluster();
}

__global__ void copyBox(const CUtensorMap* map, Mode mode, int4 at, int bytes, unsigned* out) {
  __shared__ alignas(1024) unsigned tile[kWords];
  __shared__ unsigned long long word;
  unsigned bar = shared(&word), to = shared(tile);
  prepare(tile, bar, bytes);
#define LOAD(form, rest)                                                                                 \
  asm volatile("cp.async.bulk.tensor." form ".mbarrier::complete_tx::bytes [%0], [%1, " rest ";" ::"r"(to), \
               "l"(map), "r"(bar), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "h"((short)1), "h"((short)2) : "memory")
#define STORE(form) asm volatile(form " [%0, {%1, %2}], [%3];" ::"l"(map), "r"(at.x), "r"(at.y), "r"(to) : "memory")
  if (threadIdx.x == 0) {
    if (mode == Replaced) {
      asm volatile("tensormap.replace.tile.global_dim.global.b1024.b32 [%0], 1, 3;"
                   "tensormap.replace.tile.swizzle_mode.global.b1024.b32 [%0], 2;"
                   "fence.proxy.tensormap::generic.release.gpu;"
                   "fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(map) : "memory");
    }
    if (mode == Load2d || mode == Replaced) LOAD("2d.shared::cluster.global", "{%3, %4}], [%2]");
    if (mode == Load3d) LOAD("3d.shared::cluster.global", "{%3, %4, %5}], [%2]");
    if (mode == Im2col) LOAD("4d.shared::cluster.global.im2col", "{%3, %4, %5, %6}], [%2], {%7, %8}");
    if (mode == Store2d) STORE("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group");
    if (mode == Reduce2d) STORE("cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group");
    finishStores();
  }
  collect(tile, bar, out);
}

// Block 0 multicasts to both blocks, and each block sends to the other in four ways.
__global__ void __cluster_dims__(2) exchange(const unsigned* in, unsigned* out) {
  __shared__ alignas(1024) unsigned tile[kWords];
  __shared__ unsigned long long word;
  unsigned bar = shared(&word), own = shared(tile), other, otherBar;
  asm("mapa.shared::cluster.u32 %0, %2, %4; mapa.shared::cluster.u32 %1, %3, %4;"
      : "=&r"(other), "=r"(otherBar) : "r"(own), "r"(bar), "r"(blockIdx.x ^ 1));
  prepare(tile, bar, 256 + 64 + 64 + 32 * 12);
  if (threadIdx.x + blockIdx.x == 0) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], 256, [%2], %3;"
                 ::"r"(own), "l"(in), "r"(bar), "h"((short)3) : "memory");
  }
  if (threadIdx.x == 0) {
    asm volatile("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0+256], [%1+2048], 64, [%2];"
                 "cp.reduce.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes.xor.b32 [%0+512], [%1+3072], 64, [%2];"
                 ::"r"(other), "r"(own), "r"(otherBar) : "memory");
  }
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0+1024], {%2, %4}, [%3];"
               "red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%1+1536], %2, [%3];"
               ::"r"(other + 8 * threadIdx.x), "r"(other), "r"(mix(threadIdx.x)), "r"(otherBar), "r"(threadIdx.x) : "memory");
  collect(tile, bar, out);
}

__global__ void reduce(unsigned* out) {
  __shared__ alignas(16) unsigned tile[64];
  tile[threadIdx.x] = threadIdx.x % 4 ? mix(threadIdx.x) : threadIdx.x;
  for (int n = 0; n < 5; ++n) out[64 * n + threadIdx.x] = threadIdx.x % 8 ? mix(~threadIdx.x) : 5;
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
#define REDUCE(n, form) \
  asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group." form " [%0], [%1], 256;" ::"l"(out + 64 * n), "r"(shared(tile)) : "memory")
  if (threadIdx.x != 0) return;
  REDUCE(0, "add.f32");
  REDUCE(1, "add.noftz.f16");
  REDUCE(2, "max.bf16");
  REDUCE(3, "min.s64");
  REDUCE(4, "dec.u32");
  finishStores();
}

// A short source is padded with zeros.
__global__ void padded(const unsigned* in, unsigned* out) {
  __shared__ uint4 tile[32];
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2; cp.async.wait_all;"
               ::"r"(shared(&tile[threadIdx.x])), "l"(in + 4 * threadIdx.x), "r"(threadIdx.x % 5 * 4) : "memory");
  ((uint4*)out)[threadIdx.x] = tile[threadIdx.x];
}

unsigned* tensor;
CUtensorMap* deviceMap;

void run(const char* name, const CUtensorMap& map, Mode mode, int4 at, int bytes) {
  std::vector<unsigned> words(kTensorWords);
  for (int n = 0; n < kTensorWords; ++n) words[n] = 0x40000000 + 0x1001 * n;
  cudaMemcpy(tensor, words.data(), 4 * kTensorWords, cudaMemcpyHostToDevice);
  cudaMemcpy(deviceMap, &map, sizeof map, cudaMemcpyHostToDevice);
  copyBox<<<1, 32>>>(deviceMap, mode, at, bytes, results());
  show(name, kWords, mode >= Store2d ? tensor : results());
}

void tiled(const char* name, Mode mode, CUtensorMapDataType type, int4 at, std::vector<cuuint32_t> box, int bytes,
           int swizzle = 0, bool nan = false, std::vector<cuuint32_t> steps = {1, 1, 1}, int interleave = 0) {
  cuuint64_t sizes[] = {interleave ? 4u : 38u, 10, 5}, strides[] = {320, 3200};
  CUtensorMap map;
  OK(cuTensorMapEncodeTiled(&map, type, box.size(), tensor, sizes, strides, box.data(), steps.data(),
                            CUtensorMapInterleave(interleave), CUtensorMapSwizzle(swizzle),
                            CU_TENSOR_MAP_L2_PROMOTION_NONE, CUtensorMapFloatOOBfill(nan)));
  else run(name, map, mode, at, bytes);
}

void im2col(const char* name, int4 at, cuuint32_t step) {
  cuuint64_t sizes[] = {8, 5, 4, 3}, strides[] = {32, 160, 640};
  int lower[] = {-1, -2}, upper[] = {-1, 0};
  cuuint32_t steps[] = {1, step, step, 1};
  CUtensorMap map;
  OK(cuTensorMapEncodeIm2col(&map, CU_TENSOR_MAP_DATA_TYPE_UINT32, 4, tensor, sizes, strides, lower, upper, 4, 64, steps,
                             CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  else run(name, map, Im2col, at, 1024);
}

int main(int argc, char**) {
  verbose = argc > 1;
  cudaMalloc(&tensor, 4 * kTensorWords);
  cudaMalloc(&deviceMap, sizeof *deviceMap);
  const auto u32 = CU_TENSOR_MAP_DATA_TYPE_UINT32, f32 = CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  const auto f16 = CU_TENSOR_MAP_DATA_TYPE_FLOAT16, tf32 = CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  tiled("swizzle 32", Load2d, u32, {4, -1}, {8, 12}, 384, 1);
  tiled("swizzle 64", Load2d, u32, {28, 0}, {16, 12}, 768, 2);
  tiled("swizzle 128, short rows", Load2d, u32, {0, 0}, {8, 10}, 320, 3);
  tiled("steps", Load3d, u32, {-4, 1, 1}, {8, 7, 4}, 192, 0, false, {1, 3, 2});
  tiled("NaN fill, f16", Load2d, f16, {32, 8}, {16, 4}, 128, 0, true);
  tiled("NaN fill, f32", Load2d, f32, {32, 8}, {8, 4}, 128, 0, true);
  tiled("NaN fill, f64", Load2d, CU_TENSOR_MAP_DATA_TYPE_FLOAT64, {36, 8}, {4, 4}, 128, 0, true);
  tiled("tf32", Load2d, tf32, {32, 8}, {8, 4}, 128, 0, true);
  tiled("replaced", Replaced, u32, {0, 0}, {16, 8}, 512);
  tiled("store", Store2d, u32, {28, 5}, {16, 8}, 0, 2);
  tiled("reduce, f16", Reduce2d, f16, {8, 7}, {16, 4}, 0);
  tiled("reduce, f32", Reduce2d, f32, {8, 2}, {8, 4}, 0, 1);
  im2col("im2col", {4, 1, 0, 1}, 1);
  im2col("im2col, steps", {0, 1, 0, 0}, 2);
  exchange<<<2, 32>>>(tensor, results());
  show("cluster", 2 * kWords);
  reduce<<<1, 64>>>(results());
  show("reductions", 320);
  padded<<<1, 32>>>(tensor, results());
  show("padded", 128);
  tiled("interleave 16, steps", Load3d, u32, {-1, 1, 1}, {8, 1, 2}, 128, 0, false, {2, 1, 1}, 1);
}
