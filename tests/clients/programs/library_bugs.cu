// Users' bugs that show inside Thrust and CUB, beside correct uses of the same kernels. The argument names one.
#include <thrust/copy.h>
#include <thrust/execution_policy.h>
#include <thrust/remove.h>
#include <thrust/unique.h>

#include <cub/block/block_reduce.cuh>
#include <cub/device/device_run_length_encode.cuh>
#include <string>

#include "sweep.h"

constexpr int n = 50'001;
constexpr auto on = thrust::device;

/// It looks at an element of the range that is being changed.
struct Equals {
  __host__ __device__ bool operator()(int x) const { return x == *other; }
  const int* other;
};

/// It races with itself, on other memory than the range that is being changed.
struct MarksAndLooks {
  __device__ bool operator()(int x) const { return x >= n / 6 ? (marks[x] = -1) != 0 : marks[x + n / 6] < 0; }
  int* marks;
};

__global__ void reuseStorage(int* values) {
  using Reduce = cub::BlockReduce<int, 128>;
  __shared__ Reduce::TempStorage storage;
  const int first = Reduce(storage).Sum(values[threadIdx.x]);
  const int second = Reduce(storage).Sum(values[128 + threadIdx.x]);
  if (threadIdx.x == 0) values[256] = first + second;
}

void findRuns(const int* in, int* offsets, int* lengths) {
  const Buffer<int> count(1);
  size_t size = 0;
  cub::DeviceRunLengthEncode::NonTrivialRuns(nullptr, size, in, offsets, lengths, count.data, n);
  cub::DeviceRunLengthEncode::NonTrivialRuns(Buffer<char>(size).data, size, in, offsets, lengths, count.data, n);
}

int main(int, char** arguments) {
  const std::string name = arguments[1];
  std::vector<int> values(2 * n);
  for (int i = 0; i < 2 * n; ++i) values[i] = i / 3;
  const Buffer<int> first = values, second = values, third(n), unwritten(n);
  int *a = first, *b = second;

  if (name == "correct") {
    thrust::unique(on, a, a + n);
    thrust::remove_if(on, b, b + n, IsOdd());
    thrust::unique_by_key(on, a + n, a + 2 * n, b + n);
    findRuns(b, a, third);
  }
  if (name == "copy-if-onto-itself") thrust::copy_if(on, a, a + n, a, IsOdd());
  if (name == "unique-copy-ahead") thrust::unique_copy(on, a, a + n, a + 20'000);
  if (name == "unique-copy-behind") thrust::unique_copy(on, a + 100, a + n, a);
  if (name == "unique-by-key-copy-ahead") thrust::unique_by_key_copy(on, a, a + n, b, a, b + 20'000);
  if (name == "stencil-in-range") thrust::remove_if(on, a + 10'000, a + n, a, IsOdd());
  if (name == "predicate-reads-range") thrust::remove_if(on, a, a + n, Equals{a + 20'000});
  if (name == "predicate-races-elsewhere") thrust::remove_if(on, a, a + n, MarksAndLooks{b});
  if (name == "runs-onto-input") findRuns(a, a, b);
  if (name == "unwritten-input") thrust::unique(on, unwritten.data, unwritten + n);
  if (name == "reused-storage") reuseStorage<<<1, 128>>>(a);
  return cudaDeviceSynchronize();
}
