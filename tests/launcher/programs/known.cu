// Correct uses of cooperative groups and libcu++ that draw known findings, and users' bugs in the same places.
// The arguments name the kernels to run. A wrong result fails an assertion.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <cassert>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <map>
#include <string>

#pragma nv_diag_suppress static_var_with_dynamic_init

namespace cg = cooperative_groups;

template <class T>
using Ref = cuda::atomic_ref<T, cuda::thread_scope_device>;
using Byte = unsigned char;

constexpr int kThreads = 128;

struct Memory {
  Byte* zeros;
  Byte* unwritten;  // Five bytes.
};

template <bool kWaits>
__global__ void reduce(Memory) {
  __shared__ cg::block_tile_memory<kThreads> scratch;
  __shared__ int sum;
  const auto tile = cg::tiled_partition<kThreads>(cg::this_thread_block(scratch));
  const int mine = cg::reduce(tile, 1, cg::plus<int>());
  if (threadIdx.x == 0) sum = mine;
  if (kWaits) tile.sync();
  assert(*static_cast<volatile int*>(&sum) == kThreads || !kWaits);
  assert(cg::reduce(tile, int(threadIdx.x), cg::greater<int>()) == kThreads - 1);
  assert(tile.any(threadIdx.x == 70));
}

/// The library's own way to wait, in the user's code.
__global__ void reduceThenShuffleFlag(Memory memory) {
  __shared__ cg::block_tile_memory<kThreads> scratch;
  __shared__ int flag, data;
  if (threadIdx.x == 0) flag = 0;
  const auto tile = cg::tiled_partition<kThreads>(cg::this_thread_block(scratch));
  const int sum = cg::reduce(tile, 1, cg::plus<int>());
  const cuda::atomic_ref<int, cuda::thread_scope_block> ready(flag);
  if (threadIdx.x == 32) data = sum, ready.store(1);
  if (threadIdx.x >= 32) return;
  int seen = 0;
  while (threadIdx.x == 0 && seen == 0) seen = ready.fetch_or(0, cuda::memory_order_acq_rel);
  if (__shfl_sync(~0U, seen, 0) != 0) memory.zeros[threadIdx.x] = data;
}

/// Element 0 is for all threads, and element 1 is plain.
template <class T>
__global__ void beside(Memory memory) {
  T* values = reinterpret_cast<T*>(memory.zeros);
  const Ref<T> shared(values[0]);
  if (threadIdx.x == 77) values[1] += 5;
  shared.store(T(~0)), shared.store(0), shared.exchange(threadIdx.x + 1);
  shared.fetch_or(4), shared.fetch_and(T(threadIdx.x)), shared.fetch_xor(1), shared.fetch_min(7), shared.fetch_sub(1);
  T expected = shared.load();
  shared.compare_exchange_strong(expected, 3);
  __syncthreads();
  assert(values[1] == 5);
}

/// The rest of each word is unwritten, or no memory of the program's.
__global__ void alone(Memory memory) {
  __shared__ bool found;
  if (threadIdx.x == 0) Ref<bool>(found).store(false), Ref<Byte>(memory.unwritten[1]).store(0), memory.unwritten[4] = 0;
  __syncthreads();
  if (threadIdx.x == 50) Ref<bool>(found).store(true);
  Ref<Byte>(memory.unwritten[1]).fetch_add(1), Ref<Byte>(memory.unwritten[4]).fetch_add(1);
  __syncthreads();
  assert(Ref<bool>(found).load() && memory.unwritten[1] == kThreads && memory.unwritten[4] == kThreads);
}

/// Byte 3 publishes a value. Byte 2 does not, though a swap of it reads byte 3 too.
template <int kAcquired>
__global__ void publish(Memory memory) {
  const Ref<Byte> flag(memory.zeros[3]);
  if (threadIdx.x == 32) memory.zeros[64] = 7, flag.store(1, cuda::memory_order_release);
  if (threadIdx.x != 0) return;
  while (flag.load(cuda::memory_order_relaxed) == 0) continue;
  Ref<Byte>(memory.zeros[kAcquired]).fetch_add(1, cuda::memory_order_acquire);
  assert(memory.zeros[64] == 7);
}

/// Each warp in turn, with no order between them: an atomic on byte 1, another on byte 0, and a store to byte 1.
template <bool kLoads>
__global__ void storeOverAtomic(Memory memory) {
  const Ref<int> turn(*reinterpret_cast<int*>(memory.zeros + 64));
  const int warp = threadIdx.x / 32;
  if (threadIdx.x % 32 != 0) return;
  while (turn.load(cuda::memory_order_relaxed) != warp) continue;
  if (warp == 0) memory.zeros[2] = 1;
  if (warp == 1 && kLoads) memory.zeros[128] = Ref<Byte>(memory.zeros[1]).load(cuda::memory_order_relaxed);
  if (warp == 1 && !kLoads) Ref<Byte>(memory.zeros[1]).fetch_or(0, cuda::memory_order_relaxed);
  if (warp == 2) Ref<Byte>(memory.zeros[0]).fetch_add(1, cuda::memory_order_relaxed);
  if (warp == 3) memory.zeros[1] = 9;
  turn.store(warp + 1, cuda::memory_order_relaxed);
}

__global__ void addToUnwritten(Memory memory) { Ref<Byte>(memory.unwritten[1]).fetch_add(1); }
__global__ void loadUnwritten(Memory memory) {
  if (Ref<Byte>(memory.unwritten[1]).load() == 77) memory.zeros[threadIdx.x] = 1;
}
__global__ void storePastEnd(Memory memory) { Ref<Byte>(memory.unwritten[5]).store(1); }

enum class Slip { None, OneLateWrite, EarlyRead, OwnBulkCopy };

template <Slip kSlip>
__global__ void copy(Memory memory) {
  __shared__ alignas(16) Byte tile[kThreads];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (threadIdx.x == 0) init(&barrier, kThreads);
  // Lane 1's byte is ordered before the copy, and lane 2's is not.
  const bool isLate = kSlip == Slip::OneLateWrite && threadIdx.x == 2;
  if (kSlip == Slip::OneLateWrite) __syncthreads();
  if (kSlip != Slip::OneLateWrite || threadIdx.x < 3) memory.zeros[threadIdx.x] = 1 + threadIdx.x;
  if (kSlip != Slip::OneLateWrite) __syncthreads();
  if (!isLate) __syncwarp(kSlip == Slip::OneLateWrite && threadIdx.x < 32 ? ~4U : ~0U);
  const cuda::aligned_size_t<16> size(sizeof tile);
  if (threadIdx.x == 0 && kSlip == Slip::OwnBulkCopy) {
#if __CUDA_ARCH__ >= 900
    cuda::device::barrier_expect_tx(barrier, size);
    cuda::device::memcpy_async_tx(tile, memory.zeros, size, barrier);
#endif
  } else if (threadIdx.x == 0) {
    cuda::memcpy_async(tile, memory.zeros, size, barrier);
  }
  if (kSlip == Slip::EarlyRead) memory.zeros[kThreads + threadIdx.x] = tile[threadIdx.x];
  barrier.arrive_and_wait();
  assert(tile[1] == 2);
}

/// The thread reads its word, and then copies over it.
__global__ void copyAgain(Memory memory) {
  __shared__ int words[kThreads];
  auto pipeline = cuda::make_pipeline();
  for (int round = 0; round < 2; ++round) {
    cuda::memcpy_async(words + threadIdx.x, reinterpret_cast<int*>(memory.zeros) + round, sizeof(int), pipeline);
    pipeline.producer_commit();
    pipeline.consumer_wait();
    assert(words[threadIdx.x] == 0);
  }
}

int main(int count, char** names) {
  const std::map<std::string, void (*)(Memory)> kernels{
      {"reduce", reduce<true>},
      {"reduce-then-read", reduce<false>},
      {"reduce-then-shuffle-flag", reduceThenShuffleFlag},
      {"beside-byte", beside<Byte>},
      {"beside-short", beside<short>},
      {"alone", alone},
      {"publish", publish<3>},
      {"acquire-neighbour", publish<2>},
      {"store-over-update", storeOverAtomic<false>},
      {"store-over-load", storeOverAtomic<true>},
      {"add-to-unwritten", addToUnwritten},
      {"load-unwritten", loadUnwritten},
      {"store-past-end", storePastEnd},
      {"copy", copy<Slip::None>},
      {"copy-again", copyAgain},
      {"copy-late-write", copy<Slip::OneLateWrite>},
      {"copy-early-read", copy<Slip::EarlyRead>},
      {"own-bulk-copy", copy<Slip::OwnBulkCopy>},
  };
  for (int n = 1; n < count; ++n) {
    Memory memory;
    cudaMalloc(&memory.zeros, 2 * kThreads);
    cudaMemset(memory.zeros, 0, 2 * kThreads);
    cudaMalloc(&memory.unwritten, 5);
    kernels.at(names[n])<<<1, kThreads>>>(memory);
  }
  return cudaDeviceSynchronize();
}
