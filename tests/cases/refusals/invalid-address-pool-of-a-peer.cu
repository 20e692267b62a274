// Needs two devices. Peer access does not cover a pool, which has a list of its own.
// expect: invalid-address
// findings: 1
// options: --set executive.deviceCount=2
// says: another device's pool
__global__ void allowed(int* data) { *data = 1; }
__global__ void denied(int* data) {
  *data = 1;  // FAULT
}

int main() {
  int *open, *closed;
  cudaMemPool_t pool;
  const cudaMemPoolProps properties{cudaMemAllocationTypePinned, cudaMemHandleTypeNone, {cudaMemLocationTypeDevice, 0}};
  const cudaMemAccessDesc access{{cudaMemLocationTypeDevice, 1}, cudaMemAccessFlagsProtReadWrite};
  cudaMemPoolCreate(&pool, &properties);
  cudaMemPoolSetAccess(pool, &access, 1);
  cudaMallocFromPoolAsync(&open, 4, pool, 0);
  cudaMallocAsync(&closed, 4, 0);
  cudaDeviceSynchronize();
  cudaSetDevice(1);
  cudaDeviceEnablePeerAccess(0, 0);
  allowed<<<1, 1>>>(open);
  denied<<<1, 1>>>(closed);
  cudaDeviceSynchronize();
}
