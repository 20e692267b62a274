// Makes nvcc use much of the grammar: initialisers with addresses, calls of each kind, scopes and debug sections.

#include <cassert>
#include <cstdio>

struct Shape {
  __device__ virtual int sides() const { return 0; }
};
struct Square : Shape {
  __device__ int sides() const override { return 4; }
};

__device__ int values[4] = {1, 2, 3};
__device__ int* third = &values[2];
__constant__ double weights[2] = {0.5, -1e300};
__managed__ float managed = 2;
extern __shared__ int dynamic[];

__device__ __noinline__ int factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
__device__ __noinline__ int sidesOf(const Shape* shape) { return shape->sides(); }

__global__ void __launch_bounds__(256, 2) variety(int* out, int n) {
  __shared__ int tile[32];
  int local[8];
  for (int k = 0; k < 8; ++k) local[k] = out[k];
  Square square;
  for (int k = 0; k < 2; ++k) {
    asm volatile("{ .reg .pred p; again: setp.eq.s32 p, %0, -1; @p bra again; }" ::"r"(n + k));
  }
  tile[threadIdx.x] = __shfl_xor_sync(~0u, local[n], 1) + sidesOf(&square) + factorial(n);
  __syncthreads();
  assert(n > 0);
  printf("%d %f\n", tile[n] + dynamic[n] + *third, weights[n] + managed);
}
