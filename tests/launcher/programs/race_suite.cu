// Pairs of kernels in the manner of labelled race suites: scoped atomics, locks and fences, and patterns over graphs.
// By chapter 8 of the PTX manual, NAME<true> has a race and NAME<false> has none. The labels are model-labelled.

#include <initializer_list>

#define PAIR(name, ...) \
  template <bool Racy>  \
  __global__ void __VA_ARGS__ name(int* data, int* flag)
#define WORD(op, address, value) asm volatile(op ".b32 [%0], %1;" ::"l"(address), "r"(value) : "memory")
#define READ(op, address)                                                  \
  ({                                                                       \
    int v;                                                                 \
    asm volatile(op ".b32 %0, [%1];" : "=r"(v) : "l"(address) : "memory"); \
    v;                                                                     \
  })
#define SHARED(pointer) "r"((unsigned)__cvta_generic_to_shared(pointer))

constexpr int kBlocks = 4, kThreads = 64, kNodes = kBlocks * kThreads;
__device__ int self() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ int neighbour(int k) { return (self() * 7 + k * 45 + 1) % kNodes; }
__device__ void await(int* flag, int value) {
  while (atomicAdd(flag, 0) != value) {
  }
}

PAIR(counterScope) { Racy ? atomicAdd_block(data, 1) : atomicAdd(data, 1); }
PAIR(oneNarrowAtomic) {
  if (threadIdx.x == 0) blockIdx.x == 2 ? atomicMax_block(data + !Racy, 5) : atomicMax(data, 3);
}
PAIR(fenceScope) {
  if (self() == 0) {
    data[0] = 1;
    Racy ? __threadfence_block() : __threadfence();
    atomicExch(flag, 1);
  }
  if (self() == 70) {
    await(flag, 1);
    __threadfence();
    data[1] = data[0];
  }
}
PAIR(fenceWithinBlock) {
  if (self() == 0) {
    data[0] = 1;
    __threadfence_block();
    atomicExch_block(flag, 1);
  }
  if (self() == 40) {
    await(flag, 1);
    if (!Racy) __threadfence_block();
    data[1] = *(volatile int*)data;
  }
}
PAIR(lockScope) {
  if (threadIdx.x % 32 != 0) return;
  while (atomicCAS(flag, 0, 1) != 0) {
  }
  __threadfence();
  ++*data;
  __threadfence();
  Racy ? atomicExch_block(flag, 0) : atomicExch(flag, 0);
}
PAIR(twoLocks) {
  if (threadIdx.x != 0) return;
  int* lock = flag + (Racy ? blockIdx.x % 2 : 0);
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  __threadfence();
  ++*data;
  __threadfence();
  atomicExch(lock, 0);
}
PAIR(transitiveScopes) {
  if (self() == 0) {
    data[0] = 1;
    __threadfence_block();
    atomicExch_block(flag, 1);
  }
  if (self() == 40) {
    await(flag, 1);
    Racy ? __threadfence_block() : __threadfence();
    atomicExch(flag + 1, 1);
  }
  if (self() == 200) {
    await(flag + 1, 1);
    __threadfence();
    data[0] = 2;
  }
}
PAIR(acquireThroughShuffle) {
  if (self() == 0) {
    data[0] = 1;
    WORD("st.release.gpu", flag, 1);
  }
  if (self() / 32 != 5) return;
  if (self() == 160)
    while (READ("ld.acquire.gpu", flag) == 0) {
    }
  if (!Racy) __syncwarp();
  data[self()] = data[__shfl_sync(~0u, threadIdx.x % 32, 0)];
}
// The patterns of 8.8 that have two operations, with another thread's store between the two.
PAIR(relaxedThenAcquire) {
  if (self() == 0) {
    data[0] = 1;
    WORD("st.release.gpu", flag, 1);
  }
  if (self() == 70) {
    await(flag + 1, 1);
    WORD("st.relaxed.gpu", flag, 2);
  }
  if (self() != 140) return;
  await(flag, 1);
  atomicExch(flag + 1, 1);
  await(flag, 2);
  data[1] = READ("ld.acquire.gpu", flag + 2 * Racy);
  data[0] = 2;
}
PAIR(releaseThenRelaxed) {
  if (self() == 0) {
    data[0] = 1;
    WORD("st.release.gpu", flag, 1);
    await(flag, 2);
    atomicExch(flag + 1, 1);
  }
  if (self() == 70) {
    await(flag, 1);
    WORD("st.relaxed.gpu", flag, 2);
  }
  if (self() == (Racy ? 200 : 0)) {
    await(flag + 1, 1);
    WORD("st.relaxed.gpu", flag, 3);
    atomicExch(flag + 2, 1);
  }
  if (self() == 140) {
    await(flag + 2, 1);
    data[0] = READ("ld.acquire.gpu", flag);
  }
}
// Hundreds of strong stores cover the first. In the end it alone is not ordered before a weak one.
PAIR(firstOfManyStores) {
  if (self() != 0) await(flag + 1, 1);
  WORD("st.relaxed.gpu", data + (self() % 3 == 0 ? 0 : self() * 5 % 7), 1);
  if (!Racy || self() != 0) __threadfence();
  atomicExch(flag + 1, 1);
  if (atomicAdd(flag, 1) == kNodes - 1) {
    __threadfence();
    data[0] = 2;
  }
}
PAIR(exitBeforeClusterBarrier, __cluster_dims__(2, 1, 1)) {
  if (threadIdx.x >= 48) {
    data[self()] = 1;
    return;
  }
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  if (threadIdx.x < 16) flag[self()] = data[(blockIdx.x ^ (Racy ? 2 : 1)) * kThreads + 48 + threadIdx.x];
}
PAIR(copyGroups) {
  __shared__ int tiles[2][kThreads];
  for (int k = 0; k < 2; ++k) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;" ::SHARED(&tiles[k][threadIdx.x]),
                 "l"(flag + self())
                 : "memory");
  }
  asm volatile("cp.async.wait_group 1;" ::: "memory");
  __syncthreads();
  data[self()] = tiles[Racy][threadIdx.x ^ 33];
  asm volatile("cp.async.wait_all;" ::: "memory");
  data[self()] += tiles[1][threadIdx.x];
}
PAIR(reuseAfterBulkStore) {
  __shared__ alignas(16) int tile[kThreads];
  tile[threadIdx.x] = self();
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  if (threadIdx.x == 0)
    asm volatile(
        "cp.async.bulk.global.shared::cta.bulk_group [%1], [%0], 256; cp.async.bulk.commit_group;" ::SHARED(tile),
        "l"(data + self())
        : "memory");
  if (threadIdx.x == Racy) asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
  __syncthreads();
  ((volatile int*)tile)[threadIdx.x] = -1;
}
// Each block's atomics are morally strong with each other, and with no other block's.
PAIR(manyNarrowStores) {
  for (int k = 0; k < 40; ++k)
    Racy ? atomicExch_block(data + (self() + k) % 7, k) : atomicExch(data + (self() + k) % 7, k);
}
PAIR(push) {
  for (int k = 0; k < 3; ++k)
    Racy ? data[neighbour(k)] = max(data[neighbour(k)], self()) : atomicMax(data + neighbour(k), self());
}
PAIR(pull) { (Racy ? data : flag)[self()] = data[neighbour(0)] + data[neighbour(1)] + 1; }
PAIR(worklist) {
  if (neighbour(0) % 5 == 0) data[Racy ? (*flag)++ : atomicAdd(flag, 1)] = self();
}
PAIR(guardedUpdate) {
  if ((Racy ? +*data : +*(volatile int*)data) < self()) atomicMax(data, self());
}
PAIR(pathCompression) {
  const int parent = Racy ? data[neighbour(0)] : atomicAdd(data + neighbour(0), 0);
  atomicCAS(data + self(), 0, parent + 1);
}
PAIR(blockMaximum) {
  __shared__ int best[kThreads];
  best[threadIdx.x] = neighbour(0);
  for (int half = kThreads / 2; half > 0; half /= 2) {
    if (!Racy || half > 8) __syncthreads();
    if (threadIdx.x < half) best[threadIdx.x] = best[threadIdx.x] + best[threadIdx.x + half];
    asm volatile("" ::: "memory");
  }
  if (threadIdx.x == 0) atomicMax(data, best[0]);
}

int main() {
  int* memory;
  cudaMalloc(&memory, 2 * kNodes * sizeof(int));
#define BOTH(name) name<true>, name<false>
  for (auto kernel : {BOTH(counterScope),
                      BOTH(oneNarrowAtomic),
                      BOTH(fenceScope),
                      BOTH(fenceWithinBlock),
                      BOTH(lockScope),
                      BOTH(twoLocks),
                      BOTH(transitiveScopes),
                      BOTH(acquireThroughShuffle),
                      BOTH(relaxedThenAcquire),
                      BOTH(releaseThenRelaxed),
                      BOTH(firstOfManyStores),
                      BOTH(exitBeforeClusterBarrier),
                      BOTH(push),
                      BOTH(pull),
                      BOTH(worklist),
                      BOTH(guardedUpdate),
                      BOTH(pathCompression),
                      BOTH(blockMaximum),
                      BOTH(copyGroups),
                      BOTH(reuseAfterBulkStore),
                      BOTH(manyNarrowStores)}) {
    cudaMemset(memory, 0, 2 * kNodes * sizeof(int));
    kernel<<<kBlocks, kThreads>>>(memory, memory + kNodes);
  }
  return cudaDeviceSynchronize();
}
