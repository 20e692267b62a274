// The first stream's host function would tell the host when to go on, but the host does not wait for it.
// expect: stream-race
#include <atomic>

__global__ void put(int* value) { *value = 1; }  // FAULT
__global__ void add(int* value) { *value += 2; }  // FAULT

int main() {
  int* value;
  cudaMalloc(&value, 4);
  cudaStream_t first, second;
  cudaStreamCreate(&first), cudaStreamCreate(&second);
  cudaMemset(value, 0, 4);
  add<<<1, 1, 0, first>>>(value);
  static std::atomic<bool> isDone;
  cudaLaunchHostFunc(first, [](void*) { isDone = true; }, nullptr);
  put<<<1, 1, 0, second>>>(value);
  cudaDeviceSynchronize();
}
