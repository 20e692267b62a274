// Thrust's and CUB's algorithms, each compared with the standard library's. It prints those that differ.
#include <thrust/binary_search.h>
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/extrema.h>
#include <thrust/inner_product.h>
#include <thrust/partition.h>
#include <thrust/scan.h>
#include <thrust/set_operations.h>
#include <thrust/sort.h>
#include <thrust/unique.h>

#include <algorithm>
#include <cstdio>
#include <cub/cub.cuh>
#include <numeric>
#include <random>
#include <vector>

using Device = thrust::device_vector<int>;
using Host = std::vector<int>;

static int failures;
static void expect(const char* what, bool holds) {
  if (!holds) std::printf("%s differs\n", what), ++failures;
}
static void expect(const char* what, const Device& got, const Host& wanted) {
  Host copy(wanted.size());
  thrust::copy_n(got.begin(), copy.size(), copy.begin());
  expect(what, copy == wanted);
}

struct IsOdd {
  __host__ __device__ bool operator()(int x) const { return x % 2 != 0; }
};
struct ByLastDigit {
  __host__ __device__ bool operator()(int a, int b) const { return a % 10 < b % 10; }
};

template <class Algorithm>
void withStorage(Algorithm algorithm) {
  size_t size = 0;
  void* storage = nullptr;
  algorithm(storage, size);
  cudaMalloc(&storage, size);
  expect("a status", algorithm(storage, size) == cudaSuccess);
  cudaFree(storage);
}

int main() {
  constexpr int n = 50'001;
  Host values(n), wanted(n);
  std::generate(values.begin(), values.end(), [engine = std::mt19937()]() mutable { return engine() % 100; });
  Host sorted = values;
  std::sort(sorted.begin(), sorted.end());
  const Device input = values;
  Device work = input, output(n);

  thrust::sort(work.begin(), work.end());
  expect("sort", work, sorted);
  thrust::lower_bound(work.begin(), work.end(), input.begin(), input.end(), output.begin());
  for (int i = 0; i < n; ++i) wanted[i] = std::lower_bound(sorted.begin(), sorted.end(), values[i]) - sorted.begin();
  expect("lower_bound", output, wanted);
  Host counts(100), keys(100), rest;
  for (const int value : values) ++counts[value];
  std::iota(keys.begin(), keys.end(), 0);
  Device unique = keys;
  thrust::set_difference(work.begin(), work.end(), unique.begin(), unique.end(), output.begin());
  std::set_difference(sorted.begin(), sorted.end(), keys.begin(), keys.end(), std::back_inserter(rest));
  expect("set_difference", output, rest);
  thrust::reduce_by_key(work.begin(), work.end(), Device(n, 1).begin(), unique.begin(), output.begin());
  expect("reduce_by_key", output, counts);
  thrust::unique_copy(work.begin(), work.end(), output.begin());
  expect("unique_copy", output, keys);

  work = input, wanted = values;
  thrust::stable_sort(work.begin(), work.end(), ByLastDigit());
  std::stable_sort(wanted.begin(), wanted.end(), ByLastDigit());
  expect("stable_sort", work, wanted);
  thrust::stable_partition(work.begin(), work.end(), IsOdd());
  std::stable_partition(wanted.begin(), wanted.end(), IsOdd());
  expect("stable_partition", work, wanted);
  thrust::inclusive_scan(input.begin(), input.end(), output.begin());
  std::partial_sum(values.begin(), values.end(), wanted.begin());
  expect("inclusive_scan", output, wanted);
  expect("inner_product", thrust::inner_product(input.begin(), input.end(), input.begin(), 0) ==
                              std::inner_product(values.begin(), values.end(), values.begin(), 0));
  expect("max_element", thrust::max_element(input.begin(), input.end()) - input.begin() ==
                            std::max_element(values.begin(), values.end()) - values.begin());

  const int* in = input.data().get();
  int* out = output.data().get();
  withStorage(
      [&](void* p, size_t& size) { return cub::DeviceHistogram::HistogramEven(p, size, in, out, 101, 0, 100, n); });
  expect("HistogramEven", output, counts);
  withStorage(
      [&](void* p, size_t& size) { return cub::DeviceSelect::If(p, size, in, out, unique.data().get(), n, IsOdd()); });
  wanted.erase(std::copy_if(values.begin(), values.end(), wanted.begin(), IsOdd()), wanted.end());
  expect("If", output, wanted);
  const Host bounds{0, 3, 3, 700, 20'000, n};
  const Device offsets = bounds;
  const int* starts = offsets.data().get();
  withStorage([&](void* p, size_t& size) {
    return cub::DeviceSegmentedRadixSort::SortKeys(p, size, in, out, n, 5, starts, starts + 1);
  });
  wanted = values;
  for (int i = 0; i < 5; ++i) std::sort(wanted.begin() + bounds[i], wanted.begin() + bounds[i + 1]);
  expect("SortKeys", output, wanted);
  return failures;
}
