// Two rounds of a product in tensor memory, and a pair that allocates together. The argument names one flaw, or none.
#include <cuda_fp16.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

// clang-format off
#define FLAWS(X) X(none) X(no_proxy_fence) X(no_wait_for_product) X(operand_overwritten) X(commit_by_another) \
  X(unwritten_operand) X(first_accumulates) X(unwritten_column) X(other_quarter) X(column_too_far) X(no_wait_for_store) \
  X(no_wait_for_load) X(load_is_used) X(no_fence) X(freed_too_soon) X(used_after_free) X(freed_twice) X(never_freed) \
  X(allocates_after_relinquishing) X(allocates_too_much) X(bad_descriptor) X(cancels) X(pair) X(pair_at_once) \
  X(peer_exits) X(pair_in_opposite_orders)
// clang-format on
#define AS_NAME(name) name,
#define AS_TEXT(name) #name,
enum Flaw { FLAWS(AS_NAME) };

#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")

__device__ unsigned at(const void* variable) { return static_cast<unsigned>(__cvta_generic_to_shared(variable)); }

__device__ void meet(Flaw flaw) {
  if (flaw != no_fence) PTX("tcgen05.fence::before_thread_sync;");
  __syncthreads();
  if (flaw != no_fence) PTX("tcgen05.fence::after_thread_sync;");
}

__global__ void multiply(Flaw flaw, float* out) {
  __shared__ alignas(128) half ones[128 * 16];
  __shared__ uint64_t done;
  __shared__ unsigned allocated;
  const unsigned t = threadIdx.x;
  out += blockIdx.x * 128;
  for (int n = flaw == unwritten_operand ? 1 : 0; n < 16; ++n) ones[n * 128 + t] = 1;  // @fill
  if (t == 0) PTX("mbarrier.init.shared.b64 [%0], 1;", "r"(at(&done)));
  if (t < 32) {
    if (flaw == allocates_after_relinquishing) PTX("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;");
    for (int n = 0; n < (flaw == allocates_too_much ? 17 : 1); ++n)
      PTX("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 32;", "r"(at(&allocated)));  // @allocate
  }
  if (flaw != no_proxy_fence) PTX("fence.proxy.async;");
  meet(flaw);
  const unsigned base = allocated;
  const unsigned own = base + (flaw == other_quarter ? 0 : t / 32 << 21);
  const uint64_t matrix = at(ones) / 16 | 8 << 16 | uint64_t{16} << 32 | uint64_t{1} << 46;
  const unsigned shape = 1 << 4 | 1 << 17 | (flaw == bad_descriptor ? 3 : 8) << 24;
  const unsigned column = flaw == unwritten_column ? 9 : flaw == column_too_far ? 32 : 0;
  float total = 0;
#pragma unroll 1
  for (unsigned round = 0; round < 2; ++round) {
    const unsigned adds = round != 0 || flaw == first_accumulates ? 1 : 0;
    // clang-format off
    if (t == 0) PTX("{.reg .pred p; setp.ne.u32 p, %3, 0; tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %1, %2, p;}", "r"(base), "l"(matrix), "r"(shape), "r"(adds));  // @product
    if (t == (flaw == commit_by_another ? 1 : 0)) PTX("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];", "r"(at(&done)));
    if (flaw == operand_overwritten && t == 0 && round == 1) ones[0] = 2;  // @overwrite
    if (flaw == no_wait_for_product) meet(flaw);
    else PTX("{.reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again;}", "r"(at(&done)), "r"(round));
    if (flaw != no_fence) PTX("tcgen05.fence::after_thread_sync;");
    float sum = 0;
    if (flaw == load_is_used) {
      asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1];" : "=f"(sum) : "r"(own));
      out[t] = sum;
      meet(flaw);
    } else {
      asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1];" : "=f"(sum) : "r"(own + column));  // @load
      if (flaw != no_wait_for_load) PTX("tcgen05.wait::ld.sync.aligned;");
      PTX("bar.warp.sync -1;");
      meet(flaw);
    }
    asm volatile("add.f32 %0, %0, %1;" : "+f"(total) : "f"(sum));
    // clang-format on
  }
  PTX("tcgen05.st.sync.aligned.32x32b.x1.b32 [%0], {%1};", "r"(own + 20), "f"(total));  // @store
  if (flaw != no_wait_for_store) PTX("tcgen05.wait::st.sync.aligned;");
  asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1];" : "=f"(total) : "r"(own + 20));  // @reload
  PTX("tcgen05.wait::ld.sync.aligned;");
  if (flaw == no_wait_for_store) PTX("tcgen05.wait::st.sync.aligned;");
  out[t] = total;
  if (flaw != freed_too_soon) meet(flaw);
  for (int n = 0; t >= 96 && n < (flaw == never_freed ? 0 : flaw == freed_twice ? 2 : 1); ++n)
    PTX("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 32;", "r"(base));  // @free
  if (flaw == used_after_free && t >= 96)
    PTX("tcgen05.st.sync.aligned.32x32b.x1.b32 [%0], {%1};", "r"(own), "r"(t));  // @late
}

__global__ void __cluster_dims__(2) allocateTogether(Flaw flaw) {
  __shared__ unsigned allocated;
  __shared__ alignas(16) char rows[128];
  if (flaw == pair_at_once) PTX("barrier.cluster.arrive; barrier.cluster.wait;");
  if (flaw == peer_exits && blockIdx.x == 1) return;
  PTX("tcgen05.alloc.cta_group::2.sync.aligned.shared::cta.b32 [%0], 64;", "r"(at(&allocated)));  // @together
  if (flaw == pair_at_once) {
    __shared__ uint64_t done;
    if (threadIdx.x == 0) {
      PTX("mbarrier.init.shared.b64 [%0], 1;", "r"(at(&done)));
      PTX("tcgen05.cp.cta_group::2.32x128b.warpx4 [%0], %1;", "r"(allocated + 4 * blockIdx.x),
          "l"(at(rows) / 16 | uint64_t{1} << 46));
      PTX("tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.b64 [%0];", "r"(at(&done)));
      PTX("{.reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again;}", "r"(at(&done)));
    }
    __syncwarp();
  }
  const bool freesFirst = flaw == pair_in_opposite_orders && blockIdx.x == 1;
  if (!freesFirst) PTX("barrier.cluster.arrive; barrier.cluster.wait;");
  PTX("tcgen05.dealloc.cta_group::2.sync.aligned.b32 %0, 64;", "r"(allocated));  // @apart
  if (freesFirst) PTX("barrier.cluster.arrive; barrier.cluster.wait;");
}

__global__ void cancelOne() {
  __shared__ int4 response;
  __shared__ uint64_t done;
  PTX("mbarrier.init.shared.b64 [%1], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%1], 16;"
      "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [%0], [%1];"
      "{.reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%1], 0; @!p bra again;}",
      "r"(at(&response)), "r"(at(&done)));
}

int main(int /*argc*/, char** argv) {
  const std::vector<std::string> names{FLAWS(AS_TEXT)};
  const auto flaw = static_cast<Flaw>(std::find(names.begin(), names.end(), argv[1]) - names.begin());
  float* out = nullptr;
  cudaMallocManaged(&out, 8 * 128 * sizeof *out);
  std::fill_n(out, 128, 0.0F);
  if (flaw == cancels) cancelOne<<<32, 1>>>();
  flaw >= pair ? allocateTogether<<<2, 32>>>(flaw) : multiply<<<8, 128>>>(flaw, out);
  if (cudaDeviceSynchronize() == cudaSuccess) std::printf("%g\n", out[127]);
}
