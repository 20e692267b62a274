// Kernels whose bugs show only under some orders, and their correct twins. See test_schedules.py for the arguments.
#include <cstdio>
#include <cstdlib>
#include <cuda/ptx>
#include <string>

struct Box {
  int lock, other, visits, setting, seen, total;
  unsigned tickets;
  int parts[20000];
};
__device__ Box box;

__device__ void enter(int* lock) {
  while (atomicCAS(lock, 0, 1)) {
  }
  __threadfence();
}
__device__ void leave(int* lock) {
  __threadfence();
  atomicExch(lock, 0);
}

/// The writer takes the lock only after its write. That is correct if it is the reader too.
__device__ void visit(Box& at, int self, int writer, int reader) {
  if (self == writer) at.setting = 5;
  enter(&at.lock);
  ++at.visits;
  leave(&at.lock);
  if (self == reader) at.seen = at.setting;
}

/// Part `summer` sums, whatever ticket it drew. Correctly, with -1, the holder of the last ticket does.
__device__ void sum(Box& at, int self, int count, int summer) {
  at.parts[self] = 1;
  __threadfence();
  const unsigned ticket = atomicAdd(&at.tickets, 1);
  __threadfence();
  if (summer < 0 ? ticket != count - 1 : self != summer || ticket >= count) return;
  for (int n = 0; n < count; ++n) at.total += at.parts[n];
}

__global__ void visitBlocks(int writer, int reader) {
  if (threadIdx.x == 0) visit(box, blockIdx.x, writer, reader);
}
__global__ void visitWarps(int writer, int reader) {
  if (threadIdx.x % 32 == 0) visit(box, threadIdx.x / 32, writer, reader);
}
__global__ void sumBlocks(int summer) {
  if (threadIdx.x == 0) sum(box, blockIdx.x, gridDim.x, summer);
}
__global__ void sumWarps(int summer) {
  if (threadIdx.x % 32 == 0) sum(box, threadIdx.x / 32, blockDim.x / 32, summer);
}

/// Each block waits for the one `step` before it, as in a chained scan or a split-K product.
__global__ void chain(int step) {
  if (threadIdx.x == 0) {
    int before = 0;
    while (blockIdx.x >= step && (before = atomicAdd(&box.parts[blockIdx.x - step], 0)) == 0) {
    }
    atomicExch(&box.parts[blockIdx.x], before + 1);
    if (blockIdx.x == gridDim.x - 1) box.total = before + 1;
  }
  __syncthreads();
}

/// Blocks meet in teams of consecutive indices.
__global__ void teams(int size) {
  if (threadIdx.x == 0) {
    int* arrived = &box.parts[blockIdx.x / size];
    atomicAdd(arrived, 1);
    while (atomicAdd(arrived, 0) < size) {
    }
    atomicAdd(&box.total, 1);
  }
  __syncthreads();
}

__global__ void queue(int* order) {
  if (threadIdx.x % 32 == 0) order[atomicAdd(&box.tickets, 1) % 8] = blockIdx.x + threadIdx.x / 32;
}

__global__ void transfer(int crosses, int first) {
  if (threadIdx.x % 32 != 0) return;
  const bool turns = crosses && first + blockIdx.x + threadIdx.x != 0;
  enter(turns ? &box.other : &box.lock);
  enter(turns ? &box.lock : &box.other);
  leave(&box.other);
  leave(&box.lock);
}

/// Without `loops`, it takes one look at the barrier for a wait.
__global__ void fetch(const int* from, int loops) {
  namespace ptx = cuda::ptx;
  __shared__ alignas(16) int tile[4];
  __shared__ uint64_t barrier;
  ptx::mbarrier_init(&barrier, 1);
  ptx::fence_proxy_async();
  ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &barrier, sizeof tile);
  ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, tile, from, sizeof tile, &barrier);
  while (!ptx::mbarrier_try_wait_parity(&barrier, 0) && loops) {
  }
  box.total = tile[0] + 1;
}

int main(int count, char** words) {
  const std::string name = words[1];
  const auto number = [&](int n) { return n + 2 < count ? atoi(words[n + 2]) : 0; };
  const int size = number(0), a = number(1), b = number(2);
  int* numbers;
  cudaMalloc(&numbers, 8 * sizeof(int));
  cudaMemset(numbers, 0, 8 * sizeof(int));
  if (name == "visitBlocks") visitBlocks<<<size, 64>>>(a, b);
  if (name == "visitWarps") visitWarps<<<1, 32 * size>>>(a, b);
  if (name == "sumBlocks") sumBlocks<<<size, 64>>>(a);
  if (name == "sumWarps") sumWarps<<<1, 32 * size>>>(a);
  if (name == "chain") chain<<<size, 1024>>>(a);
  if (name == "teams") teams<<<size, 1024>>>(a);
  if (name == "transferBlocks") transfer<<<size, 1>>>(a, 0);
  if (name == "transferWarps") transfer<<<1, 32 * size>>>(a, 0);
  if (name == "fetch") fetch<<<1, 1>>>(numbers, a);
  for (int n = 0; name == "transferStreams" && n < size; ++n) {
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    transfer<<<1, 1, 0, stream>>>(a, n);
  }
  for (int n = 0; name == "queue" && n < size; ++n) {
    int order[8];
    queue<<<a, 256 / a>>>(numbers);
    cudaMemcpy(order, numbers, sizeof order, cudaMemcpyDeviceToHost);
    for (int each : order) printf("%d", each);
    puts("");
  }
  if (name == "echo") {
    sumBlocks<<<2, 1>>>(-1);
    char line[20] = "";
    if (fgets(line, sizeof line, stdin) == nullptr) return 3;
    fputs(line, stdout);
  }
  int total = 0;
  cudaMemcpyFromSymbol(&total, box, sizeof total, offsetof(Box, total));
  printf("%d\n", total);
}
