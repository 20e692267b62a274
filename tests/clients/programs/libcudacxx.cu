// The atomics, barriers, latches, semaphores and pipelines of libcu++.
#include <cooperative_groups.h>

#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/latch>
#include <cuda/pipeline>
#include <cuda/semaphore>

#include "sweep.h"

#pragma nv_diag_suppress static_var_with_dynamic_init

constexpr int kThreads = 96, kBlocks = 2, n = kThreads * kBlocks;
constexpr auto kBlock = cuda::thread_scope_block, kDevice = cuda::thread_scope_device;

__device__ int wrong;
__device__ void require(bool holds) {
  if (!holds) atomicAdd(&wrong, 1);
}

/// Elements 0 and 2 are shared by all threads. Each odd one is a thread's own, and plain.
template <class T, cuda::thread_scope kScope>
__device__ void update(T* values) {
  const cuda::atomic_ref<T, kScope> sum(values[0]), last(values[2]);
  for (int round = 0; round < 2; ++round) {
    values[2 * threadIdx.x + 1] += 1;
    sum.fetch_add(1);
    require(sum.load() != 0);
    last.store(1), last.exchange(2), last.fetch_max(3);
    T expected = 3;
    last.compare_exchange_strong(expected, 4);
    require(last.load(cuda::memory_order_relaxed) != 0);
  }
}

template <class T>
__global__ void references(T* values) {
  __shared__ T staged[2 * kThreads];
  staged[threadIdx.x] = staged[kThreads + threadIdx.x] = 0;
  __syncthreads();
  update<T, kBlock>(staged);
  update<T, kDevice>(values);
  __syncthreads();
  require(staged[0] == 2 * kThreads && staged[2 * threadIdx.x + 1] == 2);
}

/// A flag for each block, side by side, publishes that block's value.
template <class T>
__global__ void publish(T* flags, cuda::atomic<T, kDevice>* count, int* values) {
  values[blockIdx.x] = blockIdx.x + 1;
  cuda::atomic_ref<T, kDevice>(flags[blockIdx.x]).store(1, cuda::memory_order_release);
  while (cuda::atomic_ref<T, kDevice>(flags[blockIdx.x ^ 1]).load(cuda::memory_order_acquire) == 0) {
  }
  require(values[blockIdx.x ^ 1] == (blockIdx.x ^ 1) + 1);
  if (count->fetch_add(1) == 0) count->wait(1);
  count->notify_all();
}

template <class T>
void atomics() {
  const Buffer<T> values = std::vector<T>(2 * kThreads), flags = std::vector<T>(8);
  references<<<1, kThreads>>>(values.data);
  expect("atomic_ref", values, {T(2 * kThreads), 2});
  const Buffer<long> count = std::vector<long>(1);
  publish<<<4, 1>>>(flags.data, reinterpret_cast<cuda::atomic<T, kDevice>*>(count.data), Buffer<int>(4));
}

template <cuda::thread_scope kScope>
struct Meeting {
  __device__ explicit Meeting(int threads) : barrier(threads), latch(threads), mutex(1), seats(1) {}
  __device__ void attend(int rank, int threads) {
    values[rank] = rank;
    latch.arrive_and_wait();
    for (int round = 1; round < 4; ++round) {
      const int value = values[(rank + 1) % threads];
      barrier.arrive_and_wait();
      values[rank] = value;
      barrier.wait(barrier.arrive());
    }
    require(values[rank] == (rank + 3) % threads);
    mutex.acquire(), ++first, mutex.release();
    seats.acquire(), ++second, seats.release();
    barrier.arrive_and_wait();
    require(first == threads && second == threads);
  }

  cuda::barrier<kScope> barrier;
  cuda::latch<kScope> latch;
  cuda::binary_semaphore<kScope> mutex;
  cuda::counting_semaphore<kScope, 8> seats;
  int values[n], first = 0, second = 0;
};

__global__ void meetInBlock(Meeting<kBlock>* inGlobal) {
  __shared__ alignas(8) char inShared[sizeof(Meeting<kBlock>)];
  auto* meeting = inGlobal ? inGlobal : reinterpret_cast<Meeting<kBlock>*>(inShared);
  if (threadIdx.x == 0) new (meeting) Meeting<kBlock>(kThreads);
  __syncthreads();
  meeting->attend(threadIdx.x, kThreads);
}

__global__ void convene(Meeting<kDevice>* meeting) { new (meeting) Meeting<kDevice>(n); }
__global__ void meetInGrid(Meeting<kDevice>* meeting) { meeting->attend(blockIdx.x * kThreads + threadIdx.x, n); }

__global__ void completion() {
  __shared__ int values[kThreads], sum;
  const auto add = [] {
    sum = 0;
    for (const int value : values) sum += value;
  };
  using Barrier = cuda::barrier<kBlock, decltype(add)>;
  __shared__ alignas(Barrier) char storage[sizeof(Barrier)];
  if (threadIdx.x == 0) new (storage) Barrier(kThreads, add);
  __syncthreads();
  for (int round = 1; round < 4; ++round) {
    values[threadIdx.x] = round;
    reinterpret_cast<Barrier*>(storage)->arrive_and_wait();
    require(sum == round * kThreads);
  }
}

/// Each round copies what the last one wrote, into a tile that it read and wrote.
template <int kAlignment>
__global__ void copyByBarrier(int* values) {
  __shared__ alignas(16) int tile[kThreads];
  __shared__ cuda::barrier<kBlock> barrier;
  const auto block = cooperative_groups::this_thread_block();
  if (threadIdx.x == 0) init(&barrier, kThreads);
  block.sync();
  for (int round = 0; round < 4; ++round) {
    cuda::memcpy_async(block, tile, values, cuda::aligned_size_t<kAlignment>(sizeof tile), barrier);
    barrier.arrive_and_wait();
    if (round % 2) tile[threadIdx.x] = ~tile[threadIdx.x];
    block.sync();
    values[threadIdx.x] = tile[kThreads - 1 - threadIdx.x];
    block.sync();
  }
}

template <int kAlignment>
__global__ void copyByPipeline(const int* in, int rounds) {
  __shared__ alignas(16) int tiles[2][kThreads];
  __shared__ cuda::pipeline_shared_state<kBlock, 2> state;
  const auto block = cooperative_groups::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  for (int round = 0, fetched = 0; round < rounds; ++round) {
    for (; fetched < rounds && fetched < round + 2; ++fetched) {
      pipeline.producer_acquire();
      cuda::memcpy_async(block, tiles[fetched % 2], in + fetched * kThreads,
                         cuda::aligned_size_t<kAlignment>(sizeof tiles[0]), pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    require(tiles[round % 2][threadIdx.x ^ 31] == in[round * kThreads + (threadIdx.x ^ 31)]);
    pipeline.consumer_release();
  }
}

__global__ void copyByThread(const int* in, int rounds) {
  __shared__ int tile[kThreads];
  auto pipeline = cuda::make_pipeline();
  for (int round = 0; round < rounds; ++round) {
    pipeline.producer_acquire();
    cuda::memcpy_async(tile + threadIdx.x, in + round * kThreads + threadIdx.x, sizeof(int), pipeline);
    pipeline.producer_commit();
    pipeline.consumer_wait();
    require(tile[threadIdx.x] == in[round * kThreads + threadIdx.x]);
    pipeline.consumer_release();
  }
}

int main() {
  atomics<unsigned char>(), atomics<short>(), atomics<int>(), atomics<double>();

  const Buffer<Meeting<kBlock>> ofBlock(1);
  const Buffer<Meeting<kDevice>> ofGrid(1);
  meetInBlock<<<kBlocks, kThreads>>>(nullptr);
  meetInBlock<<<1, kThreads>>>(ofBlock);
  convene<<<1, 1>>>(ofGrid);
  meetInGrid<<<kBlocks, kThreads>>>(ofGrid);
  completion<<<kBlocks, kThreads>>>();

  const auto values = randomValues<int>(6 * kThreads);
  const Buffer<int> in = values;
  for (auto* kernel : {copyByBarrier<1>, copyByBarrier<4>, copyByBarrier<16>}) kernel<<<1, kThreads>>>(in);
  expect("memcpy_async", in, values);
  for (auto* kernel : {copyByPipeline<4>, copyByPipeline<16>, copyByThread}) kernel<<<kBlocks, kThreads>>>(in, 6);
  int count = -1;
  cudaMemcpyFromSymbol(&count, wrong, sizeof count);
  expect("a result", count == 0);
  return failures;
}
