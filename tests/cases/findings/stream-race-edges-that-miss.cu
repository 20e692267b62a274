// Three pairs of operations, each with an edge that comes close to ordering it.
// expect: stream-race
// findings: 3
// flags: -lcuda
#include <cuda.h>

__device__ int data, seen;
__global__ void produce() { data = 6; }  // FAULT
__global__ void consume() { seen = data; }  // FAULT
__global__ void store(int* p) { *p = 1; }  // FAULT
__global__ void add(int* p) { *p += 1; }  // FAULT
__global__ void copy(const int* in, int* out) { out[blockIdx.x * 256 + threadIdx.x] = in[blockIdx.x * 256 + threadIdx.x]; }  // FAULT
void CUDART_CB signalReady(void* word) { __atomic_store_n((int*)word, 1, __ATOMIC_RELEASE); }

int main() {
  // A stream that is made after a large launch clears the last word that it reads.
  const int n = 1 << 16;
  int *in, *out, *word, *managed;
  cudaMalloc(&in, 2 * n * sizeof(int));
  cudaMalloc(&out, n * sizeof(int));
  cudaMemset(in, 0, n * sizeof(int));
  cudaDeviceSynchronize();
  copy<<<n / 256, 256>>>(in, out);
  cudaStream_t a, b, side;
  cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
  cudaMemsetAsync(in + n - 1, 0, n * sizeof(int), side);  // FAULT

  // The host function comes before the kernel that it should announce.
  cudaStreamCreate(&a), cudaStreamCreate(&b);
  cudaHostAlloc(&word, 4, cudaHostAllocMapped);
  *word = 0;
  cudaLaunchHostFunc(a, signalReady, word);
  produce<<<1, 1, 0, a>>>();
  cuStreamWaitValue32(b, (CUdeviceptr)word, 1, CU_STREAM_WAIT_VALUE_EQ);
  consume<<<1, 1, 0, b>>>();

  // The prefetch is in a stream that orders no other.
  cudaMallocManaged(&managed, 4096);
  *managed = 0;
  store<<<1, 1, 0, a>>>(managed);
  cudaMemPrefetchAsync(managed, 4096, cudaMemLocation{cudaMemLocationTypeDevice, 0}, 0, side);
  add<<<1, 1, 0, b>>>(managed);
  cudaDeviceSynchronize();
}
