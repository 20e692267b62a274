// Bugs within one launch that an orderly run hides: proxies, mbarrier scopes, the lifetime of blocks, and volatile.
#include <cooperative_groups.h>
#include <cuda.h>

#include <cstdint>

#include "pairs.h"

namespace cg = cooperative_groups;

#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")

__device__ unsigned shared(const void* p) { return static_cast<unsigned>(__cvta_generic_to_shared(p)); }
__device__ unsigned inBlock(const void* p, unsigned rank) {
  unsigned address = 0;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared(p)), "r"(rank));
  return address;
}
__device__ void initialise(uint64_t* bar, int count) {
  PTX("mbarrier.init.shared.b64 [%0], %1;", "r"(shared(bar)), "r"(count));
  PTX("fence.proxy.async.shared::cta;");
}
__device__ void expect(uint64_t* bar, int bytes) {
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;", "r"(shared(bar)), "r"(bytes));
}
__device__ void await(uint64_t* bar, int parity) {
  PTX("{ .reg .pred p; W: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra W; }", "r"(shared(bar)),
      "r"(parity));
}
__device__ void awaitCluster(uint64_t* bar, int parity) {
  PTX("{ .reg .pred p; W: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%0], %1; @!p bra W; }",
      "r"(shared(bar)), "r"(parity));
}
__device__ void fetch(void* to, const void* from, int bytes, uint64_t* bar) {
  expect(bar, bytes);
  PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];", "r"(shared(to)),
      "l"(from), "r"(bytes), "r"(shared(bar)));
}
__device__ void send(void* to, const void* from, int bytes) {
  PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2; cp.async.bulk.commit_group;", "l"(to),
      "r"(shared(from)), "r"(bytes));
}

#define KERNEL(name, grid, block, ...)                      \
  template <bool Bug>                                       \
  __global__ __VA_ARGS__ void name##Kernel(int* a, int* b); \
  template <bool Bug>                                       \
  void name() {                                             \
    name##Kernel<Bug><<<grid, block>>>(zeros(), zeros());   \
  }                                                         \
  template <bool Bug>                                       \
  __global__ __VA_ARGS__ void name##Kernel(int* a, int* b)

// Two stores are under way. A wait for their reads frees the tile, but only a full wait shows the older one's result.
KERNEL(readBackAfterReadWait, 1, 1) {
  __shared__ alignas(16) int tile[4];
  for (int& value : tile) value = 3;
  PTX("fence.proxy.async;");
  send(a, tile, 16);
  send(a + 4, tile, 16);
  PTX("cp.async.bulk.wait_group.read 0;");
  tile[0] = 4;
  if (!Bug) PTX("cp.async.bulk.wait_group 1;");
  *b = *static_cast<volatile int*>(a);
  PTX("cp.async.bulk.wait_group 0;");
}

KERNEL(reduceIntoClearedOutput, 1, 32) {
  __shared__ alignas(16) int tile[32];
  a[threadIdx.x] = 1;
  tile[threadIdx.x] = 2;
  if (Bug) PTX("fence.proxy.async.shared::cta;");
  if (!Bug) PTX("fence.proxy.async;");
  __syncthreads();
  if (threadIdx.x != 0) return;
  PTX("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.s32 [%0], [%1], 128;", "l"(a), "r"(shared(tile)));
  PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;");
}

KERNEL(fetchOverPadding, 1, 64) {
  __shared__ alignas(16) int tile[64];
  __shared__ uint64_t full;
  if (threadIdx.x == 0) initialise(&full, 1);
  tile[threadIdx.x] = -1;
  if (!Bug) PTX("fence.proxy.async.shared::cta;");
  __syncthreads();
  if (threadIdx.x == 0) fetch(tile, a, 192, &full);
  await(&full, 0);
  b[threadIdx.x] = tile[threadIdx.x];
}

// A fence helps only if it lies between the write and the copy.
KERNEL(fenceInBystander, 1, 64) {
  __shared__ alignas(16) int tile[64];
  tile[threadIdx.x] = 5;
  __syncthreads();
  if (threadIdx.x == 0) PTX("fence.proxy.async;");
  if (!Bug) __syncthreads();
  if (threadIdx.x != 32) return;
  send(a, tile, sizeof tile);
  PTX("cp.async.bulk.wait_group 0;");
}

KERNEL(fenceOfOwnBlockOnly, 2, 32, __cluster_dims__(2)) {
  __shared__ alignas(16) int tile[32];
  cg::cluster_group cluster = cg::this_cluster();
  cluster.sync();
  cluster.map_shared_rank(tile, blockIdx.x ^ 1)[threadIdx.x] = 5;
  if (Bug) PTX("fence.proxy.async.shared::cta;");
  if (!Bug) PTX("fence.proxy.async.shared::cluster;");
  cluster.sync();
  if (threadIdx.x != 0) return;
  send(a + 32 * blockIdx.x, tile, sizeof tile);
  PTX("cp.async.bulk.wait_group 0;");
}

template <bool IsArrivalNarrow, bool IsWaitNarrow>
__device__ void handOver(int* out) {
  __shared__ int mail;
  __shared__ uint64_t ready;
  cg::cluster_group cluster = cg::this_cluster();
  initialise(&ready, 1);
  cluster.sync();
  if (blockIdx.x == 0) {
    *cluster.map_shared_rank(&mail, 1) = 9;
    if (IsArrivalNarrow) PTX("mbarrier.arrive.shared::cluster.b64 _, [%0];", "r"(inBlock(&ready, 1)));
    if (!IsArrivalNarrow) PTX("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];", "r"(inBlock(&ready, 1)));
    return;
  }
  IsWaitNarrow ? await(&ready, 0) : awaitCluster(&ready, 0);
  *out = mail;
}
KERNEL(narrowArrival, 2, 1, __cluster_dims__(2)) { handOver<Bug, false>(a); }
KERNEL(narrowWait, 2, 1, __cluster_dims__(2)) { handOver<false, Bug>(a); }

KERNEL(restrictedFenceAndGlobalData, 2, 1, __cluster_dims__(2)) {
  __shared__ int mail;
  __shared__ uint64_t ready;
  cg::cluster_group cluster = cg::this_cluster();
  initialise(&ready, 1);
  cluster.sync();
  if (blockIdx.x == 0) {
    (Bug ? *a : mail) = 9;
    PTX("fence.release.sync_restrict::shared::cta.cluster;");
    PTX("mbarrier.arrive.relaxed.cluster.shared::cluster.b64 _, [%0];", "r"(inBlock(&ready, 1)));
  } else {
    awaitCluster(&ready, 0);
    *b = Bug ? *a : *cluster.map_shared_rank(&mail, 0);
  }
  cluster.sync();
}

// Block 0 multicasts each round. Its stage comes back by arrivals of the default scope, as in CUTLASS.
KERNEL(lastArrivalFindsNobody, 2, 1, __cluster_dims__(2)) {
  __shared__ alignas(16) int stage[4];
  __shared__ uint64_t full, empty;
  initialise(&full, 1);
  initialise(&empty, 2);
  cg::this_cluster().sync();
  for (int round = 0; round < 3; ++round) {
    expect(&full, 16);
    if (blockIdx.x == 0) {
      if (round != 0) await(&empty, (round - 1) % 2);
      PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], 16, [%2], "
          "%3;",
          "r"(shared(stage)), "l"(a + 4 * round), "r"(shared(&full)), "h"(uint16_t{3}));
    }
    await(&full, round % 2);
    b[2 * round + blockIdx.x] = stage[1] + 1;
    PTX("fence.proxy.async.shared::cta;");
    PTX("mbarrier.arrive.shared::cluster.b64 _, [%0];", "r"(inBlock(&empty, 0)));
  }
  if (!Bug && blockIdx.x == 0) await(&empty, 0);
}

KERNEL(storeBeforeOthersStart, 4, 32, __cluster_dims__(4)) {
  __shared__ int parts[4];
  cg::cluster_group cluster = cg::this_cluster();
  if (!Bug) PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
  if (threadIdx.x == 0) cluster.map_shared_rank(parts, 0)[blockIdx.x] = 1;
  cluster.sync();
  if (blockIdx.x == 0 && threadIdx.x < 4) a[threadIdx.x] = parts[threadIdx.x];
}

KERNEL(arrivesButDoesNotWait, 2, 32, __cluster_dims__(2)) {
  __shared__ int value;
  cg::cluster_group cluster = cg::this_cluster();
  if (threadIdx.x == 0) value = 4;
  cluster.sync();
  a[32 * blockIdx.x + threadIdx.x] = *cluster.map_shared_rank(&value, 1);
  PTX("barrier.cluster.arrive.relaxed;");
  if (!Bug) PTX("barrier.cluster.wait;");
}

KERNEL(ownerPollsItsCounter, 2, 1, __cluster_dims__(2)) {
  __shared__ int counter;
  cg::cluster_group cluster = cg::this_cluster();
  counter = 0;
  cluster.sync();
  atomicAdd(cluster.map_shared_rank(&counter, 1), 1);
  while (!Bug && blockIdx.x == 1 && atomicAdd(&counter, 0) != 2) {
  }
}

KERNEL(mbarrierUsedAtOnce, 1, 32) {
  __shared__ uint64_t met;
  if (threadIdx.x == 0) initialise(&met, 32);
  if (!Bug) __syncwarp();
  PTX("mbarrier.arrive.shared.b64 _, [%0];", "r"(shared(&met)));
  await(&met, 0);
}

enum class MapBug { None, NoRelease, NoAcquire, OtherMap, NoWait };

// The second of two maps is pointed at another matrix, and is then changed again under its copy.
template <MapBug Bug>
__global__ void retargetKernel(CUtensorMap* maps, int* other, int* out) {
  __shared__ alignas(128) int tile[32];
  __shared__ uint64_t full;
  initialise(&full, 1);
  PTX("tensormap.replace.tile.global_address.global.b1024.b64 [%0], %1;", "l"(maps + 1), "l"(other));
  if (Bug != MapBug::NoRelease) PTX("fence.proxy.tensormap::generic.release.gpu;");
  if (Bug != MapBug::NoAcquire)
    PTX("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;", "l"(Bug == MapBug::OtherMap ? maps : maps + 1));
  expect(&full, sizeof tile);
  PTX("cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0}], [%2];",
      "r"(shared(tile)), "l"(maps + 1), "r"(shared(&full)));
  if (Bug != MapBug::NoWait) PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;");
  PTX("tensormap.replace.tile.global_address.global.b1024.b64 [%0], %1;", "l"(maps + 1), "l"(out));
  await(&full, 0);
  *out = tile[0];
}

template <MapBug Bug>
void retarget() {
  CUtensorMap map;
  const cuuint64_t size = 32;
  const cuuint32_t box = 32, step = 1;
  cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 1, zeros(), &size, &size, &box, &step,
                         CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                         CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  auto* maps = zeros<CUtensorMap>(2);
  for (int n = 0; n < 2; ++n) cudaMemcpy(maps + n, &map, sizeof map, cudaMemcpyHostToDevice);
  retargetKernel<Bug><<<1, 1>>>(maps, zeros(), zeros());
}
template <bool Bug>
void mapNotReleased() {
  retarget<Bug ? MapBug::NoRelease : MapBug::None>();
}
template <bool Bug>
void mapNotAcquired() {
  retarget<Bug ? MapBug::NoAcquire : MapBug::None>();
}
template <bool Bug>
void otherMapAcquired() {
  retarget<Bug ? MapBug::OtherMap : MapBug::None>();
}
template <bool Bug>
void mapChangedUnderCopy() {
  retarget<Bug ? MapBug::NoWait : MapBug::None>();
}

// In place, each thread may read before it writes. A second sweep reads what the first wrote.
__global__ void sweeps(const int* __restrict__ in, int* out, int count) {
  for (int n = 0; n < count; ++n) {
    const int i = (blockIdx.x * blockDim.x + threadIdx.x + n * 32768) % 32768;
    out[i] = __ldg(in + i) + 1;
  }
}
template <bool Bug>
void readOnlyLoadInSecondSweep() {
  int* data = zeros(32768);
  sweeps<<<128, 256>>>(data, data, Bug ? 2 : 1);
}

__global__ void storeThenFetch(cudaTextureObject_t texture, int* data, int* out) {
  data[threadIdx.x] = 7;
  __threadfence();
  __syncthreads();
  out[threadIdx.x] = tex1Dfetch<int>(texture, static_cast<int>(threadIdx.x));
}
template <bool Bug>
void textureOfOwnOutput() {
  int* data = zeros();
  cudaResourceDesc resource{};
  resource.resType = cudaResourceTypeLinear;
  resource.res.linear = {data, cudaCreateChannelDesc<int>(), 256};
  const cudaTextureDesc how{};
  cudaTextureObject_t texture = 0;
  cudaCreateTextureObject(&texture, &resource, &how, nullptr);
  storeThenFetch<<<1, 64>>>(texture, Bug ? data : data + 64, zeros());
}

KERNEL(volatileMaximum, 4, 32) {
  volatile int* best = a + (Bug ? 0 : blockIdx.x);
  if (threadIdx.x == 3) *best = max(*best, b[blockIdx.x] + 1);
}

// The holder of a ticket lock passes it on by a volatile update. The bug does not wait for its turn.
KERNEL(ticketLock, 8, 1) {
  volatile int* serving = a + 1;
  const int ticket = atomicAdd(a, 1);
  while (!Bug && *serving != ticket) __nanosleep(20);
  __threadfence();
  if (!Bug) ++*b;
  __threadfence();
  *serving = *serving + 1;
}

KERNEL(volatileReductionOfTwoWarps, 1, 64) {
  __shared__ volatile int sums[64];
  sums[threadIdx.x] = a[threadIdx.x] + 1;
  if (!Bug) __syncthreads();
  if (threadIdx.x < 32) b[threadIdx.x] = sums[threadIdx.x] + sums[threadIdx.x + 32];
}

// Under -G, even max() is a call.
__device__ __noinline__ int atLeastThree(int value) { return value < 3 ? 3 : value; }
KERNEL(volatileDataThroughCall, 1, 64) {
  __shared__ volatile int values[64];
  values[threadIdx.x] = threadIdx.x + 1;
  if (!Bug) __syncthreads();
  if (threadIdx.x >= 32) b[threadIdx.x] = atLeastThree(values[threadIdx.x - 32]);
}

// A value that is its own flag may be polled for, and a flag that only ends a search needs no order.
KERNEL(valueThatIsItsOwnFlag, 1, 96) {
  __shared__ volatile int slot, found;
  if (threadIdx.x == 0) slot = found = 0;
  __syncthreads();
  if (threadIdx.x == 0) slot = 5, found = 1;
  if (threadIdx.x == 64 && !found) b[1] = 1;
  if (threadIdx.x != 32) return;
  while (!Bug && slot == 0) __nanosleep(20);
  *b = slot;
}

// The stores wrap round the ring's end, and the load finds them at its start.
template <bool Bug>
__global__ void wrapAround(int* ring, int* out) {
  ring[kRingWords - 16 + threadIdx.x] = 1;
  if (!Bug) PTX("fence.proxy.alias;");
  __syncthreads();
  out[threadIdx.x] = ring[threadIdx.x];
}
template <bool Bug>
void ringWithoutAliasFence() {
  wrapAround<Bug><<<1, 32>>>(ring(), zeros());
}

int main(int argc, char** argv) {
  return runPair(argc, argv,
                 {PAIR(readBackAfterReadWait),
                  PAIR(reduceIntoClearedOutput),
                  PAIR(fetchOverPadding),
                  PAIR(fenceInBystander),
                  PAIR(fenceOfOwnBlockOnly),
                  PAIR(narrowArrival),
                  PAIR(narrowWait),
                  PAIR(restrictedFenceAndGlobalData),
                  PAIR(lastArrivalFindsNobody),
                  PAIR(storeBeforeOthersStart),
                  PAIR(arrivesButDoesNotWait),
                  PAIR(ownerPollsItsCounter),
                  PAIR(mbarrierUsedAtOnce),
                  PAIR(mapNotReleased),
                  PAIR(mapNotAcquired),
                  PAIR(otherMapAcquired),
                  PAIR(mapChangedUnderCopy),
                  PAIR(readOnlyLoadInSecondSweep),
                  PAIR(textureOfOwnOutput),
                  PAIR(volatileMaximum),
                  PAIR(ticketLock),
                  PAIR(volatileReductionOfTwoWarps),
                  PAIR(volatileDataThroughCall),
                  PAIR(valueThatIsItsOwnFlag),
                  PAIR(ringWithoutAliasFence)});
}
