// A load of 32 bytes from a multiple of 16.
// expect: misaligned
// flags: -gencode arch=compute_100a,code=compute_100a
__global__ void sum(double* values) {
  double a, b, c, d;
  asm("ld.global.v4.f64 {%0, %1, %2, %3}, [%4];" : "=d"(a), "=d"(b), "=d"(c), "=d"(d) : "l"(values + 2));  // FAULT
  values[0] = a + b + c + d;
}

int main() {
  double* values;
  cudaMalloc(&values, 64);
  cudaMemset(values, 0, 64);
  sum<<<1, 1>>>(values);
  cudaDeviceSynchronize();
}
