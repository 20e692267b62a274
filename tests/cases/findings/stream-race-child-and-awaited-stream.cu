// The host waits for one stream while a parent kernel runs in another. That orders nothing for the child to come.
// expect: stream-race
// flags: -rdc=true -lcudadevrt
__device__ int data;
__global__ void child() { data = 1; }  // FAULT
__global__ void other() { data = 2; }  // FAULT
__global__ void parent() {
  for (const long long end = clock64() + 100'000'000; clock64() < end;) {}
  child<<<1, 1>>>();
}

int main() {
  cudaStream_t a, b;
  cudaStreamCreate(&a), cudaStreamCreate(&b);
  parent<<<1, 1, 0, a>>>();
  other<<<1, 1, 0, b>>>();
  cudaStreamSynchronize(b);
  cudaDeviceSynchronize();
}
