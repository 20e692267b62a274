// Launches that are still running when the host begins to wait for them, so that they may leave no footprint.

#include <functional>
#include <string_view>
#include <thread>

constexpr int kCount = 1 << 16;

__global__ void slowCopy(const int* from, int* to, int* counts, int rounds) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  int value = from[i];
  for (int n = 0; n < rounds; ++n) value = value * value + n;
  to[i] = value;
  atomicAdd(&counts[i * 37 % 1000], 1);
}

__global__ void poke(int* word) { *word = 1; }

int main(int, char** arguments) {
  const std::string_view other = arguments[1], array = arguments[2];
  int *from, *to, *counts;
  cudaStream_t own, second;
  cudaEvent_t event;
  for (int** each : {&from, &to, &counts}) {
    cudaMalloc(each, kCount * sizeof(int));
    cudaMemset(*each, 0, kCount * sizeof(int));
  }
  cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
  cudaEventCreate(&event);
  const auto launch = [&](int rounds) { slowCopy<<<kCount / 128, 128, 0, own>>>(from, to, counts, rounds); };
  int* const word = (array == "from" ? from : array == "to" ? to : counts) + 999;
  const auto fill = [&] { cudaMemsetAsync(word, 1, 4, second); };
  cudaDeviceSynchronize();
  launch(1);
  cudaDeviceSynchronize();

  std::thread thread;
  std::function<void()> startThread = [&] {
    thread = std::thread([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      fill();
    });
  };
  if (other == "host-function") {
    launch(2000);  // The host is waiting by the time that the function runs.
    cudaLaunchHostFunc(own, [](void* start) { (*static_cast<std::function<void()>*>(start))(); }, &startThread);
  }
  if (other == "before") fill();
  launch(other == "thread" || other == "host-function" ? 100000 : 2000);
  if (other == "ordered") {
    cudaEventRecord(event, own);
    cudaStreamWaitEvent(second, event);
  }
  if (other == "after" || other == "ordered") fill();
  if (other == "joined-later") {
    fill();
    cudaEventRecord(event, second);
    cudaStreamWaitEvent(own, event);
    slowCopy<<<1, 1, 0, own>>>(from, to, counts, 1);
  }
  if (other == "dependent") {
    cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config{1, 1, 0, own, &early, 1};
    cudaLaunchKernelEx(&config, poke, array == "from" ? to : word);
  }
  if (other == "thread") startThread();
  cudaStreamSynchronize(own);
  if (thread.joinable()) thread.join();
  return cudaDeviceSynchronize();
}
