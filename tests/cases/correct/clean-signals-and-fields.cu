// A host function tells the host that its stream has come so far, and the host then goes on in another stream.
// The kernels keep fields within words, with 32-bit atomics on a rounded address, as libcu++ does for narrow objects.
// expect: clean
#include <atomic>
#include <cstdio>
#include <cuda/atomic>

template <unsigned Bits>
__device__ void addToField(unsigned char* field, unsigned value) {
  cuda::atomic_ref<unsigned, cuda::thread_scope_device> word(*(unsigned*)((size_t)field & ~size_t(3)));
  const unsigned shift = ((size_t)field & 3) * 8, mask = ((1u << Bits) - 1) << shift;
  unsigned old = word.load(cuda::memory_order_relaxed);
  while (!word.compare_exchange_weak(old, (old & ~mask) | ((old + (value << shift)) & mask), cuda::memory_order_relaxed)) {}
}

__global__ void addToBytes(unsigned char* bytes) {
  addToField<8>(bytes + threadIdx.x % 4, 1);
  if (threadIdx.x == 40) atomicAdd((unsigned*)bytes, 1);
}

__global__ void addToMiddle(unsigned char* bytes) { addToField<16>(bytes + 4 * threadIdx.x + 1, 0x1234); }

int main() {
  unsigned char* bytes;
  cudaMalloc(&bytes, 4);
  cudaMemset(bytes, 0, 4);
  cudaStream_t first, second;
  cudaStreamCreate(&first), cudaStreamCreate(&second);
  static std::atomic<bool> isDone;
  addToBytes<<<1, 64, 0, first>>>(bytes);
  cudaLaunchHostFunc(first, [](void*) { isDone = true; }, nullptr);
  while (!isDone) {}
  addToMiddle<<<1, 1, 0, second>>>(bytes);
  unsigned word;
  cudaMemcpy(&word, bytes, 4, cudaMemcpyDeviceToHost);
  printf("%08x\n", word);  // 0x10101010 + 1 + 0x123400
}
