// Host code beside device work. The argument names a scenario; with a second one, it takes its correct form.
// A line that a finding must name ends in the scenario's name.
#include <cuda.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#define REQUIRE(condition) ((condition) ? (void)0 : (printf("line %d fails\n", __LINE__), exit(9)))
#define SCENARIO(name)                                      \
  static void name();                                       \
  static const bool has_##name = (scenarios[#name] = name); \
  static void name()

static std::map<std::string, void (*)()> scenarios;
static bool correct;
static cudaStream_t stream;
static volatile long sink;

template <class T = int>
static T* pinned(size_t count) {
  T* memory;
  cudaMallocHost(&memory, count * sizeof(T));
  return static_cast<T*>(memset(memory, 0, count * sizeof(T)));
}

static int* onDevice(size_t count) {
  int* memory;
  cudaMalloc(&memory, count * sizeof(int));
  cudaMemset(memory, 1, count * sizeof(int));
  cudaDeviceSynchronize();
  return memory;
}

static void waitIfCorrect() {
  if (correct) cudaStreamSynchronize(stream);
}

template <class Body>
static cudaGraphExec_t captured(Body body) {
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  body();
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&exec, graph);
  return exec;
}

__global__ void fill(int* out, int value) {
  out[blockIdx.x * blockDim.x + threadIdx.x] = value;  // memcpyOut systemCall registeredKernel otherThread
}

__global__ void copy(int* out, const int* in) {
  const int n = blockIdx.x * blockDim.x + threadIdx.x;
  out[n] = in[n];  // oneTooFar
}

__global__ void await(volatile int* flag) {
  while (*flag == 0) continue;
}

// Races, each with its correct twin.

__managed__ int total;
__global__ void count() { atomicAdd(&total, 1); }  // variable

SCENARIO(variable) {
  total = 0;
  count<<<2, 32, 0, stream>>>();
  waitIfCorrect();
  sink = total;  // variable
}

SCENARIO(oneByte) {
  char* host = pinned<char>(64);
  cudaMemcpyAsync(host + 19, onDevice(8), 20, cudaMemcpyDeviceToHost, stream);  // oneByte
  sink = *reinterpret_cast<volatile int*>(host + (correct ? 15 : 16));          // oneByte
  sink = host[39];
}

SCENARIO(oneTooFar) {
  const int half = (1 << 16) + 256;
  int* both = pinned(2 * half);
  copy<<<half / 256, 256, 0, stream>>>(onDevice(half), both + half);
  usleep(300'000);
  for (int n = 0; n < half + !correct; ++n) both[n] = n + 1;  // oneTooFar
}

SCENARIO(memcpyOut) {
  int* host = pinned(8192);
  std::vector<int> kept(8192);
  fill<<<4, 256, 0, stream>>>(host + 4096, 1);
  memcpy(kept.data(), host, (correct ? 4096 : 8192) * sizeof(int));  // memcpyOut
  sink = kept[sink];
}

SCENARIO(systemCall) {
  int* host = pinned(512);
  fill<<<1, 256, 0, stream>>>(host + 256, 1);
  const int file = open("/dev/null", O_WRONLY);
  REQUIRE(write(file, host, 1024 + !correct) >= 1024);  // systemCall
}

struct List {
  int* values;
};
__global__ void follow(List* list) { list->values[threadIdx.x] = 1; }  // throughPointer amongManyAllocations

SCENARIO(throughPointer) {
  List* list;
  cudaMallocManaged(&list, sizeof *list);
  cudaMallocManaged(&list->values, 64 * sizeof(int));
  follow<<<1, 32, 0, stream>>>(list);
  list->values[correct ? 32 : 31] = 2;  // throughPointer
}

SCENARIO(behindLongKernel) {
  int *flag = pinned(1), *host = pinned(64), *device = onDevice(64);
  cudaStream_t other;
  cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
  await<<<1, 1, 0, other>>>(flag);
  cudaMemcpyAsync(host, device, 256, cudaMemcpyDeviceToHost, stream);  // behindLongKernel
  waitIfCorrect();
  sink = host[9];  // behindLongKernel
  *static_cast<volatile int*>(flag) = 1;
}

SCENARIO(registeredKernel) {
  std::vector<int> host(5000);
  cudaHostRegister(host.data(), 5000 * sizeof(int), cudaHostRegisterMapped);
  fill<<<16, 256, 0, stream>>>(host.data(), 1);
  sink = host[correct ? 4096 : 4095];  // registeredKernel
  cudaHostUnregister(host.data());
}

SCENARIO(graphToStack) {
  int results[8] = {}, *device = onDevice(8);
  cudaGraphLaunch(captured([&] { cudaMemcpyAsync(results, device, 32, cudaMemcpyDeviceToHost, stream); }), stream);
  REQUIRE(getppid() > 0);
  waitIfCorrect();
  sink = results[3];  // graphToStack
  cudaStreamSynchronize(stream);
}

SCENARIO(graphFromHeap) {
  std::vector<int> input(40);
  const std::string path = "/dev/null/../null, a neighbour on the heap";
  int* device = onDevice(40);
  cudaGraphLaunch(captured([&] { cudaMemcpyAsync(device, input.data(), 160, cudaMemcpyHostToDevice, stream); }),
                  stream);
  REQUIRE(open(path.c_str(), O_RDONLY) < 0 && errno == ENOTDIR);
  waitIfCorrect();
  input[39] = 1;  // graphFromHeap
  cudaStreamSynchronize(stream);
}

__global__ void serve(volatile int* flags, const int* question, int* answer, int rounds) {
  for (int round = 1; round <= rounds; ++round) {
    while (flags[0] != round) continue;
    __threadfence_system();
    *answer = *question + 1;
    __threadfence_system();
    flags[1] = round;
  }
}

__global__ void consume(volatile int* flag, const int* question, int* answer) {
  while (*flag == 0) continue;
  __threadfence_system();
  *answer = *question;  // writtenAfterFlag
}

SCENARIO(writtenAfterFlag) {
  int* box = pinned(2);
  consume<<<1, 1, 0, stream>>>(box, box + 1, onDevice(1));
  if (correct) box[1] = 7;
  __atomic_store_n(box, 1, __ATOMIC_RELEASE);
  if (!correct) box[1] = 7;  // writtenAfterFlag
}

__global__ void produce(volatile int* flag, int* early, int* late, long long delay) {
  for (const long long start = clock64(); clock64() - start < delay;) continue;
  *early = 1;
  __threadfence_system();
  *flag = 1;
  *late = 1;  // readAfterLongPoll
}

SCENARIO(readAfterLongPoll) {
  int* box = pinned(3);
  produce<<<1, 1, 0, stream>>>(box, box + 1, box + 2, 200'000'000);
  while (__atomic_load_n(box, __ATOMIC_ACQUIRE) == 0) continue;
  sink = box[correct ? 1 : 2];  // readAfterLongPoll
}

__global__ void publish(volatile int* flag, int* results, bool meets) {
  results[threadIdx.x] = 1;  // flagWithoutBarrier
  if (meets) __syncthreads();
  if (threadIdx.x != 0) return;
  __threadfence_system();
  *flag = 1;
}

SCENARIO(flagWithoutBarrier) {
  int *flag = pinned(1), *results = pinned(64);
  publish<<<1, 64, 0, stream>>>(flag, results, correct);
  while (__atomic_load_n(flag, __ATOMIC_ACQUIRE) == 0) continue;
  sink = results[0];
  sink = results[63];  // flagWithoutBarrier
}

__global__ void raiseFlag(volatile int* flag) { *flag = 1; }

SCENARIO(flagBehindCopy) {
  int *host = pinned(64), *flag = pinned(1), *device = onDevice(64);
  if (!correct) raiseFlag<<<1, 1, 0, stream>>>(flag);
  cudaMemcpyAsync(host, device, 256, cudaMemcpyDeviceToHost, stream);  // flagBehindCopy
  if (correct) raiseFlag<<<1, 1, 0, stream>>>(flag);
  while (*static_cast<volatile int*>(flag) == 0) continue;
  sink = host[1];  // flagBehindCopy
}

SCENARIO(hostFunctionWrites) {
  int *host = pinned(64), *device = onDevice(64);
  cudaStream_t other;
  cudaStreamCreate(&other);
  const cudaHostFn_t write = [](void* to) { static_cast<int*>(to)[3] = 1; };  // hostFunctionWrites
  cudaLaunchHostFunc(correct ? stream : other, write, host);
  cudaMemcpyAsync(device, host, 256, cudaMemcpyHostToDevice, stream);  // hostFunctionWrites
}

SCENARIO(otherThread) {
  int* host = pinned(32);
  fill<<<1, 32, 0, stream>>>(host, 1);
  std::atomic<bool> isDone{false};
  std::thread reader([&] {
    do usleep(correct ? 1000 : 200'000);
    while (correct && !isDone);
    sink = host[0];  // otherThread
  });
  cudaStreamSynchronize(stream);
  isDone = true;
  reader.join();
}

SCENARIO(loopOnCopiedResult) {
  int *more = pinned(1), *device = onDevice(1), rounds = 0;
  *more = 1;
  do {
    cudaMemcpyAsync(more, device, 4, cudaMemcpyDeviceToHost, stream);  // loopOnCopiedResult
    waitIfCorrect();
  } while (*more != 0 && ++rounds < 5);  // loopOnCopiedResult
}

SCENARIO(sumOfCopiedResults) {
  int *parts = pinned(4), *device = onDevice(4), sum = 0;
  for (int n = 0; n < 4; ++n)
    cudaMemcpyAsync(parts + n, device, 4, cudaMemcpyDeviceToHost, stream);  // sumOfCopiedResults
  waitIfCorrect();
  for (int n = 0; n < 4; ++n) sum += parts[n];  // sumOfCopiedResults
  sink = sum;
}

__global__ void claim(int* slots) { atomicCAS(slots + threadIdx.x, 0, 1); }  // swappedWord swappedTable

SCENARIO(swappedWord) {
  int* slot = pinned(1);
  claim<<<1, 1, 0, stream>>>(slot);
  while (correct && *static_cast<volatile int*>(slot) == 0) continue;
  sink = *slot;  // swappedWord
}

SCENARIO(swappedTable) {
  int *slots = pinned(32), used = 0;
  claim<<<1, 32, 0, stream>>>(slots);
  waitIfCorrect();
  for (int n = 0; n < 32; ++n) used += slots[n];  // swappedTable
  sink = used;
}

SCENARIO(behindHostFunction) {
  int *host = pinned(64), *device = onDevice(64);
  cudaLaunchHostFunc(stream, [](void*) { usleep(2000); }, nullptr);
  cudaMemcpyAsync(host, device, 256, cudaMemcpyDeviceToHost, stream);  // behindHostFunction
  waitIfCorrect();
  sink = host[3];  // behindHostFunction
}

SCENARIO(amongManyAllocations) {
  List* list = pinned<List>(1);
  for (int n = 0; n < 300; ++n) list->values = pinned(32);
  follow<<<1, 32, 0, stream>>>(list);
  waitIfCorrect();
  sink = list->values[3];  // amongManyAllocations
}

SCENARIO(oftenAmongManyAllocations) {
  List* list = pinned<List>(1);
  for (int n = 0; n < 300; ++n) list->values = pinned(32);
  for (int n = 0; n < 100; ++n) follow<<<1, 32, 0, stream>>>(list);
}

// Other kinds.

SCENARIO(threadsShareBuffer) {
  int *device = onDevice(64), *host = pinned(64);
  std::atomic<bool> isDone{false};
  std::thread second([&] {
    usleep(100'000);
    while (correct && !isDone) continue;
    cudaMemsetAsync(device, 0, 256, cudaStreamPerThread);  // threadsShareBuffer
    cudaStreamSynchronize(cudaStreamPerThread);
  });
  cudaMemcpyAsync(host, device, 256, cudaMemcpyDeviceToHost, stream);  // threadsShareBuffer
  cudaStreamSynchronize(stream);
  isDone = true;
  second.join();
}

SCENARIO(freedPinned) {
  int* host = pinned(4096);
  if (!correct) cudaFreeHost(host);
  host[2000] = 1;  // freedPinned
}

static double table[12];

SCENARIO(staticArray) {
  cudaMemcpy(onDevice(64), table + 2, correct ? 80 : sizeof table, cudaMemcpyHostToDevice);  // staticArray
}

static void download(void* to, size_t bytes) { cudaMemcpy(to, onDevice(64), bytes, cudaMemcpyDeviceToHost); }

SCENARIO(callersArray) {
  struct Pair {
    int first[4], second[4];
  } pair;
  download(&pair, sizeof pair);
  cudaMemcpy(pair.first, onDevice(8), sizeof(pair), cudaMemcpyDeviceToHost);
  float values[10];
  download(values, (correct ? 10 : 11) * sizeof(float));  // callersArray
}

[[gnu::noinline]] static cudaGraphExec_t uploadFrom(const int* kept, int* device) {
  int sizes[4] = {1, 2, 3, 4};
  return captured([&] { cudaMemcpyAsync(device, correct ? kept : sizes, 16, cudaMemcpyHostToDevice, stream); });
}

SCENARIO(graphFromEndedFrame) {
  const int kept[4] = {};
  cudaGraphLaunch(uploadFrom(kept, onDevice(4)), stream);  // graphFromEndedFrame
  cudaStreamSynchronize(stream);
}

__global__ void twice(int* out, const int* in) {
  out[threadIdx.x] = 2 * in[threadIdx.x];  // untouchedPage untouchedAfterVolatile
}

SCENARIO(untouchedPage) {
  int* host;
  cudaMallocHost(&host, 64 * 4096);
  host[0] = 0;
  twice<<<1, 32, 0, stream>>>(onDevice(32), host + (correct ? 512 : 50 * 1024));
}

SCENARIO(untouchedAfterVolatile) {
  int *host, *device = onDevice(32);
  cudaMallocManaged(&host, 128);
  await<<<1, 1, 0, stream>>>(device);
  if (correct) memset(host, 0, 128);
  twice<<<1, 32, 0, stream>>>(device, host);
}

// Correct programs, which must behave as they would unwatched. A kernel has the first half of their page meanwhile.

__global__ void holdAndFill(volatile int* flag, int* out) {
  while (*flag == 0) continue;
  out[threadIdx.x] = 1;
}

template <class Body>
static void besideKernel(Body body) {
  int *flag = pinned(1), *host = pinned(1 << 16);
  holdAndFill<<<1, 256, 0, stream>>>(flag, host);
  body(reinterpret_cast<char*>(host + 256));
  *static_cast<volatile int*>(flag) = 1;
  cudaStreamSynchronize(stream);
  REQUIRE(host[255] == 1);
}

SCENARIO(systemCalls) {
  besideKernel([](char* free) {
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    strcpy(free, "abcd");
    const iovec parts[] = {{free + 8, 2}, {free + 12, 2}};
    REQUIRE(send(ends[0], free, 4, 0) == 4 && readv(ends[1], parts, 2) == 4 && free[13] == 'd');
    FILE* zeros = fopen("/dev/zero", "r");
    REQUIRE(fread(free + 16, 4, 20000, zeros) == 20000 && pread(fileno(zeros), free + 16, 9, 0) == 9);
    REQUIRE(syscall(SYS_read, fileno(zeros), free + 16, 9) == 9 && std::ifstream("/dev/zero").read(free + 16, 90000));
    REQUIRE(fwrite(free, 1, 90000, tmpfile()) == 90000 && strlen(free) == 4);
  });
}

SCENARIO(pathsAndStructures) {
  besideKernel([](char* free) {
    strcpy(free, "/dev/null");
    auto* status = reinterpret_cast<struct stat*>(free + 64);
    auto* ends = reinterpret_cast<int*>(free + 512);
    auto* watched = new (free + 600) pollfd{open(free, O_RDONLY), POLLIN, 0};
    REQUIRE(fopen(free, "r") && stat(free, status) == 0 && S_ISCHR(status->st_mode) && poll(watched, 1, 0) == 1);
    REQUIRE(pipe(ends) == 0 && getcwd(free + 1024, 4096) && syscall(SYS_access, free, R_OK) == 0);
    const iovec from{free, 10}, to{free + 16, 10};
    REQUIRE(process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 10 || errno != EFAULT);
    REQUIRE(access(reinterpret_cast<char*>(8), R_OK) == -1 && errno == EFAULT);
    memset(free, 'a', 30000);
    REQUIRE(fputs(free, tmpfile()) >= 0);
  });
}

SCENARIO(conditionVariable) {
  struct Shared {
    std::mutex lock;
    std::condition_variable changed;
    bool isDone = false;
    int results[32];
  };
  for (int round = 0; round < 40; ++round) {
    auto* shared = new (pinned<Shared>(1)) Shared;
    const auto chat = [=] {
      std::unique_lock<std::mutex> held(shared->lock);
      for (; shared->changed.notify_all(), !shared->isDone;) shared->changed.wait(held);
    };
    std::thread first(chat), second(chat);
    usleep(300);
    fill<<<1, 32, 0, stream>>>(shared->results, 1);
    cudaStreamSynchronize(stream);
    shared->lock.lock();
    shared->isDone = true;
    shared->lock.unlock();
    shared->changed.notify_all();
    first.join();
    second.join();
  }
}

SCENARIO(timerBesideGraph) {
  static struct {
    volatile int ticks;
    int results[64];
  } neighbours;
  int* device = onDevice(64);
  const auto graph =
      captured([&] { cudaMemcpyAsync(neighbours.results, device, 256, cudaMemcpyDeviceToHost, stream); });
  signal(SIGALRM, [](int) { neighbours.ticks = neighbours.ticks + 1; });
  const itimerval often{{0, 200}, {0, 200}};
  setitimer(ITIMER_REAL, &often, nullptr);
  for (int round = 0; round < 1000; ++round) {
    cudaGraphLaunch(graph, stream);
    usleep(300);
    cudaStreamSynchronize(stream);
  }
  REQUIRE(neighbours.ticks > 0 && neighbours.results[63] == 0x01010101);
}

SCENARIO(pollWithSleep) {
  int *host = pinned(64), *flag = pinned(1), *device = onDevice(64);
  for (int round = 0; round < 3; ++round) {
    *flag = 0;
    cudaMemcpyAsync(host, device, 256, cudaMemcpyDeviceToHost, stream);
    cudaMemcpyAsync(flag, device, 4, cudaMemcpyDeviceToHost, stream);
    while (*static_cast<volatile int*>(flag) == 0) std::this_thread::sleep_for(std::chrono::microseconds(50));
    REQUIRE(host[3] == 0x01010101 && *flag == 0x01010101);
  }
}

SCENARIO(pollWithQuery) {
  int *flag = pinned(1), *device = onDevice(1);
  cudaMemcpyAsync(flag, device, 4, cudaMemcpyDeviceToHost, stream);
  while (*static_cast<volatile int*>(flag) == 0) cudaStreamQuery(stream);
}

SCENARIO(blockedRead) {
  int ends[2];
  char* host = pinned<char>(2048);
  REQUIRE(pipe(ends) == 0);
  std::thread reader([&] { REQUIRE(read(ends[0], host + 1024, 4) == 4); });
  usleep(20'000);
  fill<<<1, 256, 0, stream>>>(reinterpret_cast<int*>(host), 1);
  REQUIRE(write(ends[1], "abcd", 4) == 4);
  reader.join();
}

static sigjmp_buf escape;
static char* volatile forAlarm;

SCENARIO(ownHandlers) {
  static char small[16384];
  const stack_t stack{small, 0, sizeof small};
  sigaltstack(&stack, nullptr);
  auto* closed = static_cast<volatile char*>(mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const auto early = +[](int) { siglongjmp(escape, 1); };
  signal(SIGSEGV, early);
  besideKernel([&](char* free) {
    free[0] = 1;
    if (sigsetjmp(escape, 1) == 0) REQUIRE(*closed == 5);
    struct sigaction action{}, before{};
    action.sa_handler = [](int) { siglongjmp(escape, 2); };
    action.sa_flags = SA_ONSTACK;
    sigfillset(&action.sa_mask);
    REQUIRE(sigaction(SIGSEGV, &action, &before) == 0 && before.sa_handler == early);
    free[1] = 1;
    if (sigsetjmp(escape, 1) != 2) REQUIRE(*closed == 5);
    forAlarm = free;
    action.sa_handler = [](int) { forAlarm[2] = 1; };
    sigaction(SIGALRM, &action, nullptr);
    raise(SIGALRM);
    sigset_t now;
    pthread_sigmask(SIG_BLOCK, &action.sa_mask, nullptr);
    free[3] = 1;
    pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, &now);
    REQUIRE(sigismember(&now, SIGSEGV) && free[0] + free[1] + free[2] + free[3] == 4);
  });
}

SCENARIO(forked) {
  besideKernel([](char* free) {
    free[0] = 1;
    if (fork() == 0) _exit(free[0]++);
    int status;
    wait(&status);
    REQUIRE(WIFEXITED(status) && WEXITSTATUS(status) == 1 && free[0] == 1 && system("true") == 0);
  });
}

SCENARIO(threadsWithLock) {
  besideKernel([](char* free) {
    auto* lock = new (free) std::mutex;
    std::vector<std::thread> threads;
    for (int n = 0; n < 4; ++n) {
      threads.emplace_back([=] {
        for (int round = 0; round < 20000; ++round) ++reinterpret_cast<volatile int*>(free)[2000 + n];
        for (int round = 0; round < 20; ++round) {
          const std::lock_guard held(*lock);
          usleep(++free[64]);
        }
      });
    }
    for (std::thread& thread : threads) thread.join();
    REQUIRE(free[64] == 80 && reinterpret_cast<int*>(free)[2003] == 20000);
  });
}

SCENARIO(conversation) {
  int* box = pinned(4);
  serve<<<1, 1, 0, stream>>>(box, box + 2, box + 3, 50);
  for (int round = 1; round <= 50; ++round) {
    box[2] = round;
    __atomic_store_n(box, round, __ATOMIC_RELEASE);
    while (__atomic_load_n(box + 1, __ATOMIC_ACQUIRE) != round) std::this_thread::yield();
    REQUIRE(box[3] == round + 1);
  }
}

SCENARIO(streamSetsFlag) {
  int *host = pinned(64), *flags = pinned(2), *device = onDevice(64);
  cudaMemcpyAsync(host, device, 128, cudaMemcpyDeviceToHost, stream);
  cudaMemsetAsync(flags, 1, 4, stream);
  while (*static_cast<volatile int*>(flags) == 0) continue;
  REQUIRE(host[0] == 0x01010101);
  cudaMemcpyAsync(host + 32, device, 128, cudaMemcpyDeviceToHost, stream);
  cuStreamWriteValue32(stream, reinterpret_cast<CUdeviceptr>(flags + 1), 1, 0);
  while (__atomic_load_n(flags + 1, __ATOMIC_ACQUIRE) == 0) continue;
  REQUIRE(host[32] == 0x01010101);
}

SCENARIO(streamAwaitsHost) {
  int *host = pinned(64), *flag = pinned(1), *device = onDevice(64);
  cuStreamWaitValue32(stream, reinterpret_cast<CUdeviceptr>(flag), 1, CU_STREAM_WAIT_VALUE_EQ);
  cudaMemcpyAsync(device, host, 128, cudaMemcpyHostToDevice, stream);
  host[0] = 1;
  __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
  static std::atomic<int> stage;
  cudaLaunchHostFunc(
      stream,
      [](void*) {
        while (stage == 0) usleep(100);
      },
      nullptr);
  cudaMemcpyAsync(host + 32, device, 128, cudaMemcpyDeviceToHost, stream);
  cudaLaunchHostFunc(stream, [](void*) { stage = 2; }, nullptr);
  host[32] = 5;
  for (stage = 1; stage != 2;) usleep(100);
  REQUIRE(host[32] == 1);
}

/// Prints how long the host takes to fill one half of a buffer while the other is uploaded, for comparison by hand.
static void doubleBuffer(size_t half, int rounds) {
  int *host = pinned(2 * half), *device = onDevice(half);
  const auto start = std::chrono::steady_clock::now();
  for (int round = 0; round < rounds; ++round) {
    half < 1024 ? void(cudaMemcpyAsync(device, host + round % 2 * half, half * 4, cudaMemcpyHostToDevice, stream))
                : copy<<<64, 256, 0, stream>>>(device, host + round % 2 * half);
    volatile int* next = host + (round + 1) % 2 * half;
    for (size_t n = 0; n < half; ++n) next[n] = round;
    cudaStreamSynchronize(stream);
  }
  fprintf(stderr, "%.3f s\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}

SCENARIO(smallHalves) { doubleBuffer(500, 50000); }
SCENARIO(largeHalves) { doubleBuffer((1 << 22) + 100, 40); }

int main(int count, char** arguments) {
  correct = count > 2;
  cudaStreamCreate(&stream);
  scenarios.at(arguments[1])();
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess || !correct);
  puts("ok");
}
