// The kernel stores its result only for a match, and there is none. So the host copies a value that nothing wrote.
// expect: uninitialized-read
// severity: warning
#include <cstdio>

__global__ void find(int wanted, int* result) {
  if (threadIdx.x == wanted) *result = threadIdx.x;
}

int main() {
  int *result, found;
  cudaMalloc(&result, sizeof *result);
  find<<<1, 32>>>(40, result);
  cudaMemcpy(&found, result, sizeof found, cudaMemcpyDeviceToHost);  // FAULT
}
