// The collectives of cooperative groups, over every kind of group.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <cuda/atomic>
#include <cuda/barrier>

#include "sweep.h"

namespace cg = cooperative_groups;

constexpr int kThreads = 256;

__device__ int wrong;

template <class T, class Group>
__device__ void reduceAndScan(const Group& group, T* totals) {
  const int size = group.num_threads(), rank = group.thread_rank();
  const cuda::atomic_ref<T, cuda::thread_scope_device> total(totals[0]);
  for (int round = 1; round < 4; ++round) {
    const T step(round);
    if (cg::reduce(group, step, cg::plus<T>()) != T(round * size)) atomicAdd(&wrong, 1);
    if (cg::reduce(group, T(rank % 100), cg::greater<T>()) != T(min(size - 1, 99))) atomicAdd(&wrong, 1);
    if (cg::inclusive_scan(group, step) != T(round * (rank + 1))) atomicAdd(&wrong, 1);
    if (cg::exclusive_scan(group, step) != T(round * rank)) atomicAdd(&wrong, 1);
    cg::reduce_update_async(group, total, step, cg::plus<T>());
    cg::exclusive_scan_update(group, total, step);
    if (group.shfl(rank + round, size - 1) != size - 1 + round) atomicAdd(&wrong, 1);
    if (!group.any(rank == size - 1) || !group.all(rank < size)) atomicAdd(&wrong, 1);
    if (cg::invoke_one_broadcast(group, [&] { return step; }) != step) atomicAdd(&wrong, 1);
    cg::reduce_store_async(group, totals + 1 + threadIdx.x - rank, step, cg::plus<T>());
    group.sync();
  }
}

template <class T, int kSize>
__global__ void overTiles(T* totals) {
  __shared__ cg::block_tile_memory<kThreads> scratch;
  reduceAndScan(cg::tiled_partition<kSize>(cg::this_thread_block(scratch)), totals);
}

template <class T>
__global__ void overNestedTiles(T* totals) {
  __shared__ cg::block_tile_memory<kThreads> scratch;
  const auto outer = cg::tiled_partition<128>(cg::this_thread_block(scratch));
  if (cg::reduce(outer, 1, cg::plus<int>()) != 128) atomicAdd(&wrong, 1);
  reduceAndScan(cg::tiled_partition<64>(outer), totals);
}

template <class T>
__global__ void overLabels(T* totals) {
  reduceAndScan(cg::labeled_partition(cg::tiled_partition<32>(cg::this_thread_block()), threadIdx.x % 32 / 11), totals);
}

template <class T>
void sweep() {
  for (auto* kernel : {overTiles<T, 8>, overTiles<T, 64>, overTiles<T, 256>, overNestedTiles<T>, overLabels<T>}) {
    const Buffer<T> totals = std::vector<T>(1 + kThreads);
    kernel<<<1, kThreads>>>(totals);
    expect("the atomic total", totals, {T(12 * kThreads)});
  }
}

#if __CUDA_ARCH_LIST__ >= 900
/// Each block passes its neighbour's values through shared memory, and then its own through global memory.
__global__ void __cluster_dims__(2) exchange(const int* in, int* out) {
  __shared__ alignas(16) int tile[kThreads], again[kThreads];
  const auto block = cg::this_thread_block();
  const auto cluster = cg::this_cluster();
  cg::memcpy_async(block, tile, in + blockIdx.x * kThreads, sizeof tile);
  cg::wait(block);
  cluster.sync();
  out[cg::this_grid().thread_rank()] = cluster.map_shared_rank(tile, cluster.block_rank() ^ 1)[threadIdx.x];
  cluster.barrier_wait(cluster.barrier_arrive());
  cg::memcpy_async(block, again, out + blockIdx.x * kThreads, cuda::aligned_size_t<16>(sizeof again));
  cg::wait(block);
  if (again[kThreads - 1 - threadIdx.x] != in[(blockIdx.x ^ 1) * kThreads + kThreads - 1 - threadIdx.x])
    atomicAdd(&wrong, 1);
}
#endif

__global__ void reverse(int* values) {
  const auto grid = cg::this_grid();
  const int value = values[grid.size() - 1 - grid.thread_rank()];
  grid.sync();
  values[grid.thread_rank()] = value;
}

int main() {
  sweep<int>(), sweep<double>();
  const auto values = randomValues<int>(4 * kThreads);
  Buffer<int> in = values, out(values.size());
#if __CUDA_ARCH_LIST__ >= 900
  exchange<<<4, kThreads>>>(in, out);
#endif
  void* arguments[] = {&in.data};
  cudaLaunchCooperativeKernel(reverse, 4, kThreads, arguments);
  expect("grid.sync", in, {values.rbegin(), values.rend()});
  int count = -1;
  cudaMemcpyFromSymbol(&count, wrong, sizeof count);
  expect("a collective's result", count == 0);
  return failures;
}
