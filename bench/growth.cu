// growth SHAPE N: correct programs whose cost should be proportional to N, for growth.py.

#include <cooperative_groups.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <nvtx3/nvToolsExtMem.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

namespace {

constexpr int kRows = 256;

__global__ void fillStrided(int* data, size_t stride) { data[(blockIdx.x * blockDim.x + threadIdx.x) * stride] = 1; }
__global__ void addStrided(int* data, const int* from, size_t stride) {
  data[threadIdx.x * stride] += from[threadIdx.x * stride];
}
__global__ void bump(int* data) { ++data[threadIdx.x]; }
__global__ void bumpEach(int** lists) { ++*lists[blockIdx.x * blockDim.x + threadIdx.x]; }

__global__ void rounds(int* data) {
  const auto grid = cooperative_groups::this_grid();
  for (int i = 0; i < 20; ++i) {
    data[(grid.thread_rank() + blockDim.x * i) % grid.size()] += 1;
    grid.sync();
  }
}

__global__ void locked(int* lock) {
  while (atomicCAS(lock, 0, 1)) continue;
  __threadfence();
  ++lock[1];
  __threadfence();
  atomicExch(lock, 0);
}

void require(bool holds) {
  if (!holds) std::exit(1);
}

template <class T = int>
T* zeros(size_t count) {
  T* data = nullptr;
  cudaMalloc(&data, count * sizeof(T));
  cudaMemset(data, 0, count * sizeof(T));
  return data;
}

template <class T>
T* upload(const std::vector<T>& values) {
  T* data = zeros<T>(values.size());
  cudaMemcpy(data, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
  return data;
}

cudaStream_t newStream() {
  cudaStream_t stream = nullptr;
  cudaStreamCreate(&stream);
  return stream;
}

cudaEvent_t eventAfter(cudaStream_t stream) {
  cudaEvent_t event = nullptr;
  cudaEventCreate(&event);
  cudaEventRecord(event, stream);
  return event;
}

// Many operations on parts of one array.

void columnsIn(int* matrix, int n, const std::vector<cudaStream_t>& streams) {
  for (int c = 0; c < n; ++c) fillStrided<<<1, kRows, 0, streams[c % streams.size()]>>>(matrix + c, n);
}

void managedColumns(int n) {
  int* matrix = nullptr;
  cudaMallocManaged(&matrix, sizeof(int) * kRows * n);
  columnsIn(matrix, n, {nullptr});
}

void diagonals(int n) {
  int* matrix = zeros(size_t{kRows} * (n + 2));
  for (int d = 1; d < n; ++d) addStrided<<<1, kRows>>>(matrix + d, matrix + d - 1, n + 1);
}

/// Each launch touches most of what the one before it did, as in an elimination.
void windows(int n) {
  int* data = zeros(1024 + n);
  for (int at = 0; at < n; ++at) bump<<<1, 1024>>>(data + at);
}

void columnCopies(int n) {
  int* matrix = zeros(size_t{kRows} * n);
  const int* column = zeros(kRows);
  for (int c = 0; c < n; ++c) cudaMemcpy2DAsync(matrix + c, 4 * n, column, 4, 4, kRows, cudaMemcpyDefault);
}

void smallCopies(int n) {
  int *device = zeros(n), *host = nullptr;
  cudaMallocHost(&host, sizeof(int) * n);
  const cudaStream_t streams[] = {newStream(), newStream()};
  for (int i = 0; i < n; ++i) cudaMemcpyAsync(host + i, device + i, 4, cudaMemcpyDefault, streams[i % 2]);
}

// Many streams, events and nodes.

void streamsInTurn(int n) {
  int* data = zeros(32);
  for (int i = 0; i < n; ++i) {
    bump<<<1, 32, 0, newStream()>>>(data);
    cudaDeviceSynchronize();
  }
}

void streamsAtOnce(int n) {
  int* data = zeros(32 * n);
  const int* table = zeros(32);
  std::vector<cudaStream_t> streams(n);
  std::generate(streams.begin(), streams.end(), newStream);
  for (int round = 0; round < 2; ++round) {
    for (int i = 0; i < n; ++i) addStrided<<<1, 32, 0, streams[i]>>>(data + 32 * i, table, 1);
    for (int i = 0; i < n; ++i) bump<<<1, 32>>>(data);
  }
  for (cudaStream_t stream : streams) cudaStreamDestroy(stream);
}

void events(int n) {
  int* data = zeros(32 * (n + 1));
  const cudaStream_t trunk = newStream();
  for (int i = 1; i <= n; ++i) {
    const cudaStream_t branch = newStream();
    cudaStreamWaitEvent(branch, eventAfter(trunk));
    bump<<<1, 32, 0, branch>>>(data + 32 * i);
    bump<<<1, 32, 0, trunk>>>(data);
    cudaStreamWaitEvent(trunk, eventAfter(branch));
  }
}

/// The nodes lie side by side, before one that follows them all. Each launch first gives them new arguments.
void graph(int nodes, int launches) {
  int *data = zeros(32 * nodes), *part = nullptr;
  void* arguments[] = {&part};
  const cudaKernelNodeParams kernel{reinterpret_cast<void*>(bump), {1}, {32}, 0, arguments};
  cudaGraph_t graph = nullptr;
  cudaGraphCreate(&graph, 0);
  std::vector<cudaGraphNode_t> all(nodes);
  for (cudaGraphNode_t& node : all) cudaGraphAddKernelNode(&node, graph, nullptr, 0, &kernel);
  cudaGraphNode_t last = nullptr;
  cudaGraphAddEmptyNode(&last, graph, all.data(), all.size());
  cudaGraphExec_t executable = nullptr;
  cudaGraphInstantiate(&executable, graph);
  for (int launch = 0; launch < launches; ++launch) {
    for (int i = 0; i < nodes; ++i) {
      part = data + 32 * ((i + launch) % nodes);
      cudaGraphExecKernelNodeSetParams(executable, all[i], &kernel);
    }
    cudaGraphLaunch(executable, nullptr);
  }
}

// Many allocations, and sparse ones.

void allocations(int n) {
  std::vector<int*> all(n);
  for (int*& each : all) bump<<<1, 32>>>(each = zeros(32));
  bumpEach<<<n / 100, 100>>>(upload(all));
  for (int* each : all) cudaFree(each);
}

void pinnedAllocations(int n) {
  std::vector<int*> all(n);
  const int* device = zeros(32);
  for (int*& each : all) {
    cudaMallocHost(&each, 128);
    cudaMemcpyAsync(each, device, 128, cudaMemcpyDefault);
    bump<<<1, 32>>>(each);
  }
  for (int* each : all) cudaFreeHost(each);
}

void allocationsInStream(int n) {
  const cudaStream_t stream = newStream();
  for (int i = 0; i < n; ++i) {
    int* data = nullptr;
    cudaMallocAsync(&data, 128, stream);
    fillStrided<<<1, 32, 0, stream>>>(data, 1);
    cudaFreeAsync(data, stream);
  }
}

void poolPieces(int n) {
  int* pool = zeros(64 * n);
  const nvtxDomainHandle_t domain = nvtxDomainCreateA("pool");
  nvtxMemVirtualRangeDesc_t range{sizeof(int) * 64 * n, pool};
  const nvtxMemHeapDesc_t description{
      NVTX_EXT_COMPATID_MEM,         sizeof description, 0,     NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR,
      NVTX_MEM_TYPE_VIRTUAL_ADDRESS, sizeof range,       &range};
  const nvtxMemHeapHandle_t heap = nvtxMemHeapRegister(domain, &description);
  for (int i = 0; i < n; ++i) {
    range = {sizeof(int) * 32, pool + 64 * i};
    const nvtxMemRegionsRegisterBatch_t batch{
        NVTX_EXT_COMPATID_MEM, sizeof batch, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, heap, 1, sizeof range, &range};
    nvtxMemRegionsRegister(domain, &batch);
    fillStrided<<<1, 32>>>(pool + 64 * i, 1);
  }
}

void sparse(int n) {
  constexpr size_t kInts = size_t{16} << 30;
  int* data = nullptr;
  cudaMalloc(&data, sizeof(int) * kInts);
  fillStrided<<<n / 256, 256>>>(data, kInts / n);
}

// Libraries, long kernels and large modules.

void batches(int count) {
  constexpr int n = 48;
  std::vector<float> values(size_t{n} * n * count, 1);
  for (size_t column = 0; column < values.size() / n; ++column) values[column * n + column % n] = 100;
  float* matrices = upload(values);
  std::vector<float*> list;
  for (int m = 0; m < count; ++m) list.push_back(matrices + m * n * n);
  float** pointers = upload(list);
  int *pivots = zeros(n * count), *info = zeros(count);
  cublasHandle_t handle = nullptr;
  cublasCreate(&handle);
  const float one = 1;
  for (int call = 0; call < 2; ++call) {
    require(!cublasSgetrfBatched(handle, n, pointers, n, pivots, info, count));
    require(!cublasSgemmStridedBatched(handle, CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, 8, &one, matrices, n, n * n,
                                       matrices + 8, n, n * n, &one, matrices + 16, n, n * n, count));
  }
}

void longKernel(int length) {
  std::string text =
      ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k(.param .u64 p) {\n"
      ".reg .u64 a, o; .reg .u32 t; .reg .f32 x, y; ld.param.u64 a, [p]; mov.u32 t, %tid.x;\n"
      "mul.wide.u32 o, t, 4; add.u64 a, a, o; ld.global.f32 x, [a]; mov.f32 y, x;\n";
  for (int i = 0; i < length; ++i)
    text += i % 2 != 0 ? "fma.rn.f32 x, x, y, 0f3f000000;\n" : "fma.rn.f32 y, y, x, 0f3e000000;\n";
  text += "st.global.f32 [a], x; ret; }\n";
  int* data = zeros(128);
  void* arguments[] = {&data};
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  require(!cuModuleLoadData(&module, text.c_str()) && !cuModuleGetFunction(&kernel, module, "k") &&
          !cuLaunchKernel(kernel, 1, 1, 1, 128, 1, 1, 0, nullptr, arguments, nullptr));
}

// Threads that wait for each other.

void gridBarriers(int n) {
  int* data = zeros(128 * n);
  void* arguments[] = {&data};
  cudaLaunchCooperativeKernel(rounds, n, 128, arguments);
}

const std::map<std::string, void (*)(int)> kShapes{
    {"columns", [](int n) { columnsIn(zeros(kRows * n), n, {nullptr}); }},
    {"columns-in-two-streams", [](int n) { columnsIn(zeros(kRows * n), n, {newStream(), newStream()}); }},
    {"managed-columns", managedColumns},
    {"diagonals", diagonals},
    {"windows", windows},
    {"column-copies", columnCopies},
    {"small-copies", smallCopies},
    {"streams-in-turn", streamsInTurn},
    {"streams-at-once", streamsAtOnce},
    {"events", events},
    {"graph-nodes", [](int n) { graph(n, 2); }},
    {"graph-launches", [](int n) { graph(8, n); }},
    {"allocations", allocations},
    {"pinned-allocations", pinnedAllocations},
    {"allocations-in-stream", allocationsInStream},
    {"pool-pieces", poolPieces},
    {"sparse", sparse},
    {"batches", batches},
    {"long-kernel", longKernel},
    {"grid-barriers", gridBarriers},
    {"lock", [](int n) { locked<<<n / 256, 256>>>(zeros(2)); }},
};

}  // namespace

int main(int, char** argv) {
  kShapes.at(argv[1])(std::stoi(argv[2]));
  require(cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess);
}
