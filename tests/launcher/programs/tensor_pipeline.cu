// A pair of blocks multiplies two tiles, each with a warp for copies, one for products and four for the results. The
// argument names one flaw, or none.
#include <cuda.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

// clang-format off
#define FLAWS(X) X(none) X(stage_returned_early) X(peer_not_awaited) X(commit_to_one) X(copy_without_group) \
  X(peer_still_loads) X(all_lanes_issue) X(hopper_descriptor) X(address_by_thread) X(one_thread_frees) \
  X(barriers_not_ready) X(free_without_peer)
// clang-format on
#define AS_NAME(name) name,
#define AS_TEXT(name) #name,
enum Flaw { FLAWS(AS_NAME) };

#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")

constexpr unsigned kTiles = 2, kSteps = 3, kStages = 2;
constexpr unsigned kBytes = 128 * 16 * sizeof(half);  // Of a stage. B is the first eight rows of each block's A.

__device__ unsigned at(const void* variable) { return static_cast<unsigned>(__cvta_generic_to_shared(variable)); }
__device__ unsigned inLeader(unsigned address) { return address & 0xfeffffff; }

__device__ void await(const uint64_t& barrier, unsigned phase) {
  PTX("{.reg .pred p; again: mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%0], %1; @!p bra again;}"
      "tcgen05.fence::after_thread_sync;",
      "r"(at(&barrier)), "r"(phase % 2));
}

__device__ void commit(const uint64_t& barrier, uint16_t blocks) {
  PTX("tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [%0], %1;",
      "r"(at(&barrier)), "h"(blocks));
}

// clang-format off
__global__ void __cluster_dims__(2) multiply(Flaw flaw, const __grid_constant__ CUtensorMap map, float* out) {
  __shared__ alignas(256) char stages[kStages][kBytes];
  __shared__ uint64_t filled[kStages], emptied[kStages], summed, drained;
  __shared__ unsigned allocated;
  const unsigned t = threadIdx.x, warp = t / 32, rank = blockIdx.x;
  if (t == 0) {
    for (const uint64_t* each : {filled, filled + 1, emptied, emptied + 1, &summed})
      PTX("mbarrier.init.shared.b64 [%0], 1;", "r"(at(each)));  // @initialise
    PTX("mbarrier.init.shared.b64 [%0], %1; fence.proxy.async;", "r"(at(&drained)), "r"(flaw == peer_still_loads ? 128 : 256));
  }
  if (warp == 5) PTX("tcgen05.alloc.cta_group::2.sync.aligned.shared::cta.b32 [%0], 32;", "r"(at(&allocated)));
  if (flaw == barriers_not_ready) __syncthreads();
  else PTX("barrier.cluster.arrive; barrier.cluster.wait;");
  const unsigned base = allocated;

  for (unsigned n = 0; t == 128 && n < kTiles * kSteps; ++n) {
    const unsigned stage = n % kStages;
    const bool isAlone = flaw == peer_not_awaited;
    if (n >= kStages) await(emptied[stage], n / kStages - 1);
    if (rank == 0 || isAlone) PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;", "r"(at(&filled[stage])), "r"(isAlone ? kBytes : 2 * kBytes));
    const unsigned signal = isAlone ? at(&filled[stage]) : inLeader(at(filled)) + 8 * stage;
    if (flaw == copy_without_group)
      PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];", "r"(at(stages[stage])), "l"(&map), "r"(16 * n), "r"(128 * rank), "r"(signal));  // @lone-copy
    else
      PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.cta_group::2 [%0], [%1, {%2, %3}], [%4];", "r"(at(stages[stage])), "l"(&map), "r"(16 * n), "r"(128 * rank), "r"(signal));  // @copy
  }

  for (unsigned n = 0; warp == 5 && rank == 0 && n < kTiles * kSteps; ++n) {
    const unsigned stage = n % kStages;
    const uint64_t matrix = at(stages[stage]) / 16 | uint64_t{16} << 32 | uint64_t{flaw != hopper_descriptor} << 46 | uint64_t{6} << 61;
    if (n == kSteps) await(drained, 0);
    await(filled[stage], n / kStages);
    if (t == 160 || flaw == all_lanes_issue)
      PTX("{.reg .pred p; setp.ne.u32 p, %3, 0; tcgen05.mma.cta_group::2.kind::f16 [%0], %1, %1, %2, p;}", "r"(base), "l"(matrix), "r"(1 << 4 | 2 << 17 | 16 << 24), "r"(n % kSteps));  // @product
    for (unsigned block = 0; t == 160 && flaw == stage_returned_early && block < 2; ++block)
      PTX("{.reg .b32 a; mapa.shared::cluster.u32 a, %0, %1; mbarrier.arrive.release.cluster.shared::cluster.b64 _, [a];}", "r"(at(&emptied[stage])), "r"(block));
    if (t == 160 && flaw != stage_returned_early) commit(emptied[stage], flaw == commit_to_one ? 1 : 3);
    if (t == 160 && n % kSteps == kSteps - 1) commit(summed, 3);
    __syncwarp();
  }

  for (unsigned tile = 0; warp < 4 && tile < kTiles; ++tile) {
    await(summed, tile);
    const unsigned own = base + ((flaw == address_by_thread ? t : warp * 32) << 16) + 9;
    asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1]; tcgen05.wait::ld.sync.aligned;" : "=f"(out[(2 * tile + rank) * 128 + t]) : "r"(own));  // @load
    if (tile == 0 && (flaw != peer_still_loads || rank == 0))
      PTX("tcgen05.fence::before_thread_sync; mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];", "r"(inLeader(at(&drained))));
  }
  if (flaw == free_without_peer) __syncthreads();
  else PTX("barrier.cluster.arrive; barrier.cluster.wait;");
  if (flaw == one_thread_frees ? t == 0 : warp == 0) PTX("tcgen05.dealloc.cta_group::2.sync.aligned.b32 %0, 32;", "r"(base));  // @free
}
// clang-format on

int main(int /*argc*/, char** argv) {
  const std::vector<std::string> names{FLAWS(AS_TEXT)};
  const auto flaw = static_cast<Flaw>(std::find(names.begin(), names.end(), argv[1]) - names.begin());
  constexpr unsigned kDepth = 16 * kTiles * kSteps;
  half* a = nullptr;
  float* out = nullptr;
  cudaMallocManaged(&a, 256 * kDepth * sizeof *a);
  cudaMallocManaged(&out, kTiles * 256 * sizeof *out);
  const auto element = [](unsigned row, unsigned k) { return static_cast<float>((row * 3 + k * k) % 7) - 3; };
  for (unsigned n = 0; n < 256 * kDepth; ++n) a[n] = element(n / kDepth, n % kDepth);
  CUtensorMap map;
  const cuuint64_t sizes[] = {kDepth, 256}, strides[] = {kDepth * sizeof *a};
  const cuuint32_t box[] = {16, 128}, steps[] = {1, 1};
  cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, a, sizes, strides, box, steps, {},
                         CU_TENSOR_MAP_SWIZZLE_32B, {}, {});
  multiply<<<2, 192>>>(flaw, map, out);
  if (cudaDeviceSynchronize() != cudaSuccess) return 0;
  int right = 0;
  for (unsigned n = 0; n < kTiles * 256; ++n) {
    float sum = 0;  // Column 9 of B is row 1 of the second block.
    for (unsigned k = n / 256 * 16 * kSteps; k < (n / 256 + 1) * 16 * kSteps; ++k)
      sum += element(n % 256, k) * element(129, k);
    right += out[n] == sum ? 1 : 0;
  }
  std::printf("%d\n", right);
}
