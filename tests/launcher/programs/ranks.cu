// Three processes that use NCCL and IPC together. The argument names a scenario. Each checks its results by arithmetic.
#include <cuda_fp16.h>
#include <nccl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cassert>
#include <string>
#include <vector>

// Open MPI's, whose header is in a package of its own.
extern "C" {
extern char ompi_mpi_comm_world, ompi_mpi_byte;
int MPI_Init(int*, char***);
int MPI_Comm_rank(void*, int*);
int MPI_Bcast(void*, int, void*, int, void*);
int MPI_Barrier(void*);
int MPI_Finalize();
}

namespace {

constexpr int kRanks = 3;

struct Board {
  ncclUniqueId id;
  cudaIpcMemHandle_t memory;
  cudaIpcEventHandle_t event;
  std::atomic<int> arrivals;
};
Board* board;
int rank;

void meet() {
  const int end = (board->arrivals++ / kRanks + 1) * kRanks;
  while (board->arrivals < end) usleep(200);
}

template <class T>
T* upload(const std::vector<T>& values) {
  T* pointer = nullptr;
  cudaMalloc(&pointer, values.size() * sizeof(T));
  cudaMemcpy(pointer, values.data(), values.size() * sizeof(T), cudaMemcpyDefault);
  return pointer;
}

template <class T>
bool holds(const T* pointer, const std::vector<T>& expected) {
  std::vector<T> values(expected.size());
  cudaMemcpy(values.data(), pointer, values.size() * sizeof(T), cudaMemcpyDefault);
  return values == expected;
}

void collectives(ncclComm_t world) {
  const int next = (rank + 1) % kRanks;
  const int previous = (rank + 2) % kRanks;
  int* own = upload<int>({rank, 10 + rank, -rank});
  int* out = upload(std::vector<int>(9));
  ncclAllReduce(own, out, 3, ncclInt, ncclMax, world, nullptr);
  assert(holds(out, {2, 12, 0}));
  ncclReduceScatter(own, out, 1, ncclInt, ncclSum, world, nullptr);
  assert(holds(out, {std::vector{3, 33, -3}[rank]}));
  ncclAllGather(own, out, 2, ncclInt, world, nullptr);
  assert(holds(out, {0, 10, 1, 11, 2, 12}));
  ncclAlltoAll(own, out, 1, ncclInt, world, nullptr);
  assert(rank != 1 || holds(out, {10, 11, 12}));
  ncclBroadcast(rank == 2 ? own : nullptr, out, 3, ncclInt, 2, world, nullptr);
  assert(holds(out, {2, 12, -2}));
  ncclReduce(own + 1, rank == 1 ? out : nullptr, 1, ncclInt, ncclProd, 1, world, nullptr);
  assert(rank != 1 || holds(out, {1320}));
  ncclGroupStart();
  ncclSend(own, 2, ncclInt, next, world, nullptr);
  ncclRecv(out, 2, ncclInt, previous, world, nullptr);
  ncclGroupEnd();
  assert(holds(out, {previous, 10 + previous}));

  int* unwritten = nullptr;
  cudaMalloc(&unwritten, sizeof *unwritten);
  ncclAllReduce(unwritten, unwritten, 1, ncclInt, ncclSum, world, nullptr);

  // More calls than a process may have files open.
  const rlimit few{256, 256};
  setrlimit(RLIMIT_NOFILE, &few);
  ncclGroupStart();
  for (int n = 0; n < 200; ++n) ncclAllReduce(own, out, 1, ncclInt, ncclMin, world, nullptr);
  ncclGroupEnd();
  assert(holds(out, {0}));

  ncclComm_t part = nullptr;
  ncclCommSplit(world, rank % 2, -rank, &part, nullptr);
  ncclAllGather(own, out, 1, ncclInt, part, nullptr);
  assert(rank == 1 ? holds(out, {1}) : holds(out, {2, 0}));
  half* mean = upload<half>({rank * 3.0F});
  ncclAllReduce(mean, mean, 1, ncclHalf, ncclAvg, part, nullptr);
  assert(holds(mean, {half(3)}));

  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t ready = nullptr;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  ncclAllReduce(own, own, 1, ncclInt, ncclSum, world, stream);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&ready, graph);
  for (int n = 0; n < 3; ++n) cudaGraphLaunch(ready, stream);
  assert(holds(own, {27}));
}

void misuse(const std::string& name, ncclComm_t world) {
  float* data = upload(std::vector<float>(8));
  ncclComm_t twin = nullptr;
  ncclCommSplit(world, 0, rank, &twin, nullptr);
  const auto sum = [&](ncclComm_t comm, size_t count = 8) {
    ncclAllReduce(data, data, count, ncclFloat, ncclSum, comm, nullptr);  // @sum
  };
  if (name == "other-verb" && rank == 2) {
    ncclBcast(data, 8, ncclFloat, 0, world, nullptr);  // @broadcast
  } else if (name == "sends-first") {
    ncclSend(data, 8, ncclFloat, (rank + 1) % kRanks, world, nullptr);  // @send
    ncclRecv(data, 8, ncclFloat, (rank + 2) % kRanks, world, nullptr);
  } else if (name == "opposite-orders") {
    sum(rank == 0 ? twin : world);
    cudaDeviceSynchronize();
    sum(rank == 0 ? world : twin);
  } else if (name == "overlap") {
    ncclAllGather(data, data, 2, ncclFloat, world, nullptr);  // @gather
  } else if (name == "endless-group") {
    ncclGroupStart();
    sum(world);
  } else if (name == "unwritten") {
    float* half = nullptr;
    cudaMalloc(&half, 8 * sizeof(float));
    cudaMemset(half, 0, 4 * sizeof(float));
    ncclBroadcast(half, data, 8, ncclFloat, 0, world, nullptr);
    sum(world);
  } else if (name == "one-dozes" && rank == 1) {
    meet();
  } else if (name != "one-leaves" || rank != 1) {
    if (name == "one-is-late" && rank == 1) sleep(2);
    sum(world, name == "too-long" ? 9 : 8);
  }
  cudaDeviceSynchronize();
  if (name == "one-dozes" && rank != 1) meet();
}

/// Two of the three processes have ranks. All may wait in MPI for the third, which is slow.
void underMpi(const std::string& name) {
  void* everyone = &ompi_mpi_comm_world;
  ncclUniqueId id;
  ncclComm_t pair = nullptr;
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(everyone, &rank);
  ncclGetUniqueId(&id);
  MPI_Bcast(&id, sizeof id, &ompi_mpi_byte, 0, everyone);
  if (rank < 2) ncclCommInitRank(&pair, 2, id, rank);
  int* value = rank < 2 ? upload<int>({rank + 1}) : nullptr;
  const auto sum = [&] { ncclAllReduce(value, value, 1, ncclInt, ncclSum, pair, nullptr); };  // @pair
  if (rank == 0) sum();
  if (rank == 0 && name == "mpi-stuck") cudaDeviceSynchronize();
  if (rank == 2) sleep(3);
  MPI_Barrier(everyone);  // @barrier
  if (rank == 1 && name != "mpi-stuck") sum();
  assert(rank == 2 || name == "mpi-stuck" || holds(value, {3}));
  ncclCommDestroy(pair);
  MPI_Finalize();
}

/// NCCL's manual asks for a group here.
void fromOneThread() {
  const int devices[] = {0, 0};
  ncclComm_t ranks[2];
  ncclCommInitAll(ranks, 2, devices);
  int* values = upload<int>({1, 2});
  for (int n = 0; n < 2; ++n) {
    cudaStream_t stream = nullptr;
    cudaStreamCreate(&stream);
    ncclAllReduce(values + n, values + n, 1, ncclInt, ncclSum, ranks[n], stream);  // @ungrouped
  }
  cudaDeviceSynchronize();
}

__global__ void add(int* values, int index, int amount) {
  values[index] += amount;  // @add
}

/// Each rank polls for its turn in memory that they share.
__global__ void takeTurn(int* turn, int own) {
  while (atomicAdd_system(turn, 0) != own) __nanosleep(100);
  atomicAdd_system(turn, 1);
}

void share(const std::string& name) {
  int* values = nullptr;
  cudaEvent_t filled = nullptr;
  if (rank == 0) {
    values = upload(std::vector<int>(4));
    cudaEventCreateWithFlags(&filled, cudaEventInterprocess | cudaEventDisableTiming);
    cudaIpcGetMemHandle(&board->memory, values);
    cudaIpcGetEventHandle(&board->event, filled);
    cudaLaunchHostFunc(nullptr, [](void*) { usleep(300'000); }, nullptr);
    add<<<1, 1>>>(values, 1, 5);
    cudaEventRecord(filled);
  }
  meet();
  if (rank != 0) {
    cudaIpcOpenMemHandle(reinterpret_cast<void**>(&values), board->memory, cudaIpcMemLazyEnablePeerAccess);
    cudaIpcOpenEventHandle(&filled, board->event);
    cudaStreamWaitEvent(nullptr, filled);
    assert(holds(values + 1, {5}));
  }
  takeTurn<<<1, 1>>>(values, kRanks - 1 - rank);
  cudaDeviceSynchronize();
  meet();
  assert(holds(values, {3, 5, 0, 0}));
  meet();
  if (name == "ipc-freed" && rank == 0) cudaFree(values);  // @free
  meet();
  if (name != "ipc" && rank == 1) add<<<1, 1>>>(values, name == "ipc-overrun" ? 4 : 0, 1);
  if (rank != 0) cudaIpcCloseMemHandle(values);
  meet();
  if (name != "ipc-freed" && rank == 0) cudaFree(values);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::string name = argv[1];
  if (name.rfind("mpi", 0) == 0) return underMpi(name), 0;
  if (name == "ungrouped") return fromOneThread(), 0;
  board = static_cast<Board*>(mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  ncclGetUniqueId(&board->id);
  for (rank = 1; rank < kRanks && fork() != 0;) ++rank;
  rank %= kRanks;
  if (name.rfind("ipc", 0) == 0) {
    share(name);
  } else {
    ncclComm_t world = nullptr;
    ncclCommInitRank(&world, kRanks, board->id, rank);
    name == "collectives" ? collectives(world) : misuse(name, world);
    ncclCommDestroy(world);
  }
  int failures = 0;
  for (int status = 0; wait(&status) > 0;) failures += WIFSIGNALED(status) ? 1 : 0;
  return failures;
}
