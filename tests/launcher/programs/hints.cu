// Bugs, by name. With a second argument, each is mended just as its hint says.

#include <cooperative_groups.h>
#include <cuda_pipeline.h>

#include <cstdint>
#include <map>
#include <string>
#include <utility>

template <class T = int>
T* zeros(size_t count = 1024) {
  T* device;
  cudaMalloc(&device, count * sizeof(T));
  cudaMemset(device, 0, count * sizeof(T));
  return device;
}

template <bool Mended>
__global__ void reuse(int* out, int readers) {
  __shared__ int cell;
  if (threadIdx.x == 0) cell = 1;
  __syncthreads();
  if (threadIdx.x < readers) out[threadIdx.x] = cell;
  if (Mended) readers > 32 ? __syncthreads() : __syncwarp();
  if (threadIdx.x == 0) cell = 2;
  __syncthreads();
  out[128 + threadIdx.x] = cell;
}

template <bool Mended>
__global__ void oneLine(int* out) {
  __shared__ int cells[64];
  cells[threadIdx.x] = out[64], Mended ? __syncthreads() : void(), out[threadIdx.x] = cells[63 - threadIdx.x];
}

__global__ void tiles(int* out, int rounds, bool isMended) {
  __shared__ int tile[64];
  for (int round = 0; round < rounds; ++round) {
    tile[threadIdx.x] = round;
    __syncthreads();
    out[threadIdx.x] += tile[63 - threadIdx.x];
    if (isMended) __syncthreads();  // @skipped
  }
}

template <bool Mended>
__global__ void mirror(int* out) {
  __shared__ int values[64];
  values[threadIdx.x] = threadIdx.x;
  Mended ? __syncthreads() : __syncwarp();  // @warp-barrier
  out[threadIdx.x] = values[63 - threadIdx.x];
}

template <bool Mended>
__global__ void total(int* sum) {
  Mended ? atomicAdd(sum, blockIdx.x + 1) : * sum += blockIdx.x + 1;
}

template <bool Releases, bool Acquires, bool IsWide = true>
__global__ void handOver(int* data, int* flag) {
  if (blockIdx.x == 0) {
    *data = 7;
    if (Releases) IsWide ? __threadfence() : __threadfence_block();  // @fence
    atomicExch(flag, 1);                                             // @signal
  } else {
    while (atomicAdd(flag, 0) == 0) continue;  // @look
    if (Acquires) __threadfence();
    data[1] = *data;
  }
}

template <int Left, bool Commits = true, bool Meets = true>
__global__ void stages(const int* in, int* out) {
  __shared__ int stage[3][64];
  for (int n = 0; n < 3; ++n) {
    __pipeline_memcpy_async(&stage[n][threadIdx.x], &in[threadIdx.x], 4);
    if (Commits) __pipeline_commit();
  }
  __pipeline_wait_prior(Left);  // @wait
  if (Meets) __syncthreads();
  out[threadIdx.x] = stage[1][63 - threadIdx.x];
  __pipeline_commit();
  __pipeline_wait_prior(0);
}

__device__ unsigned sharedAddress(const void* pointer) { return __cvta_generic_to_shared(pointer); }
__device__ void initialise(uint64_t* barrier, int count) {
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(sharedAddress(barrier)), "r"(count));
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
}
__device__ void await(uint64_t* barrier) {
  for (unsigned done = 0; done == 0;) {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done)
                 : "r"(sharedAddress(barrier))
                 : "memory");
  }
}

template <bool Releases>
__global__ void produce(int* out, int count) {
  __shared__ uint64_t full;
  __shared__ int value[32];
  initialise(&full, count);
  const unsigned at = sharedAddress(&full);
  if (threadIdx.x < 32) {
    value[threadIdx.x] = 1;
    if (Releases) asm volatile("mbarrier.arrive.release.cta.shared.b64 _, [%0];" ::"r"(at) : "memory");
    if (!Releases) asm volatile("mbarrier.arrive.relaxed.cta.shared.b64 _, [%0];" ::"r"(at) : "memory");  // @arrive
  } else {
    await(&full);
    out[threadIdx.x] = value[threadIdx.x - 32];
  }
}

__global__ void fetch(const int* in, int expected) {
  __shared__ uint64_t full;
  __shared__ alignas(16) int tile[64];
  initialise(&full, 1);
  const unsigned at = sharedAddress(&full);
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(at), "r"(expected) : "memory");
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];" ::"r"(
                   sharedAddress(tile)),
               "l"(in), "r"(at)
               : "memory");
  await(&full);
}

__global__ void meet(int* count) {
  if (threadIdx.x == 0) {
    atomicAdd(count, 1);
    while (atomicAdd(count, 0) < gridDim.x) continue;
  }
  __syncthreads();
}

__global__ void gridWide() { cooperative_groups::this_grid().sync(); }

template <class Index>
__global__ void pick(const short* table, Index row, Index width, int* out) {
  *out = table[row * width + static_cast<Index>(threadIdx.x)];
}

__global__ void stash(int* out) {
  extern __shared__ int room[];
  room[threadIdx.x] = 1;
  __syncthreads();
  out[threadIdx.x] = room[0];
}

__global__ void twice(int* data) { data[threadIdx.x] *= 2; }

template <class T>
__device__ T load(const T* from, int index) {
  return from[index];  // @load
}

template <class T>
__global__ void overrun(const T* in, T* out) {
  *out = load(in, 4);
}

template <int... Numbers>
struct List {};

template <class... Lists>
__global__ void longName(int* out) {
  out[1024] = 1;
}

template <int... Numbers>
void launchLongName(std::integer_sequence<int, Numbers...>) {
  longName<List<Numbers, 1000 + Numbers>...><<<1, 1>>>(zeros());
}

void runGraph() {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  int* data = zeros(16);
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  twice<<<1, 17, 0, stream>>>(data);  // @capture
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph);
  cudaGraphLaunch(executable, stream);  // @replay
}

void upload(size_t bytes) {
  static int values[64];
  int* data;
  cudaMalloc(&data, sizeof values);
  cudaMemcpy(data, values, bytes, cudaMemcpyHostToDevice);
  twice<<<1, 64>>>(data);
}

void consumeDownload(bool isInOneStream) {
  int* host;
  cudaMallocHost(&host, sizeof(int));
  cudaStream_t streams[2];
  for (cudaStream_t& stream : streams) cudaStreamCreate(&stream);
  cudaMemcpyAsync(host, zeros(), sizeof(int), cudaMemcpyDeviceToHost, streams[0]);
  cudaLaunchHostFunc(streams[isInOneStream ? 0 : 1], [](void* value) { ++*static_cast<int*>(value); }, host);
}

/// The bytes are written by the time their old value is used.
__global__ void takeAndReset(int* data, int* out) {
  const int old = data[threadIdx.x];
  data[threadIdx.x] = 0;
  out[threadIdx.x] = old + 1;
}

void updateInPlace(bool isCleared) {
  int* data;
  cudaMalloc(&data, 64 * sizeof(int));
  if (isCleared) cudaMemset(data, 0, 64 * sizeof(int));
  takeAndReset<<<1, 64>>>(data, zeros());
}

template <bool M>
void run(const std::string& name) {
  if (name == "lanes") reuse<M><<<1, 128>>>(zeros(), 32);
  if (name == "warps") {
    for (const int readers : {32, 128}) reuse<M><<<1, 128>>>(zeros(), readers);
  }
  if (name == "one-line") oneLine<M><<<1, 64>>>(zeros());
  if (name == "host-function") consumeDownload(M);
  if (name == "in-place") updateInPlace(M);
  if (name == "rounds") tiles<<<1, 64>>>(zeros(), 9, M);
  if (name == "warp-barrier") mirror<M><<<1, 64>>>(zeros());
  if (name == "update") total<M><<<4, 1>>>(zeros());
  if (name == "no-fences") handOver<M, M><<<2, 1>>>(zeros(), zeros());
  if (name == "no-release") handOver<M, true><<<2, 1>>>(zeros(), zeros());
  if (name == "no-acquire") handOver<true, M><<<2, 1>>>(zeros(), zeros());
  if (name == "narrow-fence") handOver<true, true, M><<<2, 1>>>(zeros(), zeros());
  if (name == "group-short") stages<M ? 1 : 2><<<1, 64>>>(zeros(), zeros());
  if (name == "uncommitted") stages<0, M><<<1, 64>>>(zeros(), zeros());
  if (name == "waited-alone") stages<0, true, M><<<1, 64>>>(zeros(), zeros());
  if (name == "relaxed") produce<M><<<1, 64>>>(zeros(), 32);
  if (name == "arrivals") produce<true><<<1, 64>>>(zeros(), M ? 32 : 64);
  if (name == "bytes") fetch<<<1, 1>>>(zeros(), M ? 256 : 512);
  if (name == "resident") meet<<<M ? 4 : 5, 1024>>>(zeros());
  if (name == "grid") M ? void(cudaLaunchCooperativeKernel(gridWide, 2, 32, nullptr)) : gridWide<<<2, 32>>>();
  if (name == "overflow")
    pick<std::conditional_t<M, int64_t, int>><<<1, 1>>>(zeros<short>(2'200'000'000), 2'150'000, 1000, zeros());
  if (name == "unsigned") pick<std::conditional_t<M, int, unsigned>><<<1, 1>>>(zeros<short>() + 8, -1, 1, zeros());
  if (name == "shared-elements") stash<<<1, 64, M ? 256 : 64>>>(zeros());
  if (name == "shared-short") stash<<<1, 64, M ? 256 : 252>>>(zeros());
  if (name == "copy-elements") upload(M ? 256 : 64);
  if (name == "copy-short") upload(M ? 256 : 200);
  if (name == "copy-long") upload(M ? 256 : 260);
}

int main(int argc, char** argv) {
  const std::string name = argv[1];
  argc > 2 ? run<true>(name) : run<false>(name);
  if (name == "graph") runGraph();
  if (name == "refused") twice<<<1, 2048>>>(zeros());  // @refused
  if (name == "long-name") launchLongName(std::make_integer_sequence<int, 6>());
  if (name == "mangled") launchLongName(std::make_integer_sequence<int, 70>());
  if (name == "instances") {
    overrun<<<1, 1>>>(zeros<int>(4), zeros<int>());
    overrun<<<1, 1>>>(zeros<float>(4), zeros<float>());
  }
  cudaDeviceSynchronize();
}
