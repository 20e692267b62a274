// Uses a stream-ordered allocation in a stream that does not wait for the allocating one, which is still busy.
// expect: stream-race

__global__ void fill(int* buffer) {
  buffer[threadIdx.x] = threadIdx.x;  // FAULT
}

static void await(void* flag) {
  while (*static_cast<volatile bool*>(flag) == false) {
  }
}

int main() {
  cudaStream_t owner, worker;
  cudaStreamCreateWithFlags(&owner, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&worker, cudaStreamNonBlocking);
  static volatile bool isUsed = false;
  cudaLaunchHostFunc(owner, await, const_cast<bool*>(&isUsed));
  int* buffer;
  cudaMallocAsync(&buffer, 128 * sizeof(int), owner);  // FAULT
  fill<<<1, 128, 0, worker>>>(buffer);
  cudaStreamSynchronize(worker);
  isUsed = true;
  cudaFreeAsync(buffer, owner);
  cudaDeviceSynchronize();
}
