// Local arrays, for a build with -G. With an argument, each marked line leaves its array for a neighbour.
// A mark must stay on its line.
// clang-format off
#include <cstdio>

struct Pair {
  int key;
  float values[3];
};

struct View {
  int* data;
};

__device__ __noinline__ void fill(int* all, int count) {
  for (int i = 0; i < count; ++i) all[i] = i;  // FAULT out-of-bounds
}

__device__ __noinline__ int last(const View& view, int count) { return view.data[count - 1]; }  // FAULT out-of-bounds

__device__ __forceinline__ int inlined(int i) {
  int own[4] = {1, 2, 3, 4};
  return own[i];  // FAULT out-of-bounds
}

__device__ int recurse(int depth, int* outer, int i) {
  int own[2] = {1, 1}, other[2] = {1, 1};
  if (depth != 0) return recurse(depth - 1, depth == 2 ? own : outer, i) + other[depth % 2];
  return outer[i];  // FAULT out-of-bounds
}

__global__ void overrun(int* out, int bug) {
  int a[8] = {}, b[8] = {}, rows[2][4] = {}, far[64] = {};
  Pair pairs[2] = {}, one = {};
  fill(a, 8 + bug);
  int sum = last({b}, 8 + bug) + inlined(3) + inlined(3 + bug) + recurse(3, a, 1 + bug);
  sum += b[-bug];                  // FAULT out-of-bounds
  sum += a[7 + 40 * bug];          // FAULT out-of-bounds
  sum += rows[1 + bug][0];         // FAULT out-of-bounds
  pairs[1 + bug].values[1] = 2;    // FAULT out-of-bounds
  one.values[2 + bug] = 2;         // FAULT out-of-bounds
  int* either = threadIdx.x % 2 ? a : b;
  sum += either[7 + bug];  // FAULT out-of-bounds
  {
    char small[3] = {};
    sum += small[2 + bug];  // FAULT out-of-bounds
  }
  {
    int large[6] = {};
    sum += large[5 - bug];
  }
  for (int* p = b + 8; p != b;) *--p = 1;
  for (int* p = &a[7]; p >= a; --p) sum += *p;
  for (const int x : b) sum += x;
  const int* fromOne = &a[threadIdx.y] - 1;
  out[threadIdx.x] = sum + fromOne[8] + far[threadIdx.x] + int(&b[8] - b) + (&rows[0][0])[7];
}

int main(int count, char**) {
  int *out, sum;
  cudaMalloc(&out, 256);
  overrun<<<1, 40>>>(out, count > 1);
  cudaMemcpy(&sum, out, 4, cudaMemcpyDeviceToHost);
  // 0 + 4 + 4 + 4 from the calls, 7 from a, 28 and 8 from the loops, and then 7 and 8.
  puts(count > 1 || sum == 70 ? cudaGetErrorName(cudaGetLastError()) : "wrong");
}
