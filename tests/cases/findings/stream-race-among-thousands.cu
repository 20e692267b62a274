// Every stream adds to the same total.
// expect: stream-race

__global__ void add(int *total) {
  *total += 1;  // FAULT
}

int main() {
  int *total;
  cudaMalloc(&total, sizeof(int));
  cudaMemset(total, 0, sizeof(int));
  for (int n = 0; n < 10000; ++n) {
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    add<<<1, 1, 0, stream>>>(total);
    cudaStreamDestroy(stream);
  }
  cudaDeviceSynchronize();
}
