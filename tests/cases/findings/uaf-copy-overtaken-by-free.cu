// A stream-ordered free runs before a copy of the memory that was queued earlier, in a stream that is held up.
// expect: use-after-free

static void await(void* flag) {
  while (*static_cast<volatile bool*>(flag) == false) {
  }
}

int main() {
  cudaStream_t owner, worker;
  cudaStreamCreateWithFlags(&owner, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&worker, cudaStreamNonBlocking);
  int *buffer, *kept;
  cudaMalloc(&kept, 512);
  cudaMallocAsync(&buffer, 512, owner);
  cudaMemsetAsync(buffer, 0, 512, owner);
  cudaStreamSynchronize(owner);
  static volatile bool isFreed = false;
  cudaLaunchHostFunc(worker, await, const_cast<bool*>(&isFreed));
  cudaMemcpyAsync(kept, buffer, 512, cudaMemcpyDeviceToDevice, worker);  // FAULT
  cudaFreeAsync(buffer, owner);                                          // FAULT
  cudaStreamSynchronize(owner);
  isFreed = true;
  cudaDeviceSynchronize();
}
