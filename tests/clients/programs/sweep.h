// What the sweeps of NVIDIA's libraries share. Each compares results with the host's, and prints those that differ.
#pragma once

#include <algorithm>
#include <cstdio>
#include <functional>
#include <numeric>
#include <random>
#include <vector>

inline int failures;

inline void expect(const char* what, bool holds) {
  if (!holds) std::printf("%s differs\n", what), ++failures;
}

/// Device memory that starts unwritten, unless it is given values.
template <class T>
struct Buffer {
  explicit Buffer(size_t size) { cudaMalloc(&data, size * sizeof(T)); }
  Buffer(const std::vector<T>& values) : Buffer(values.size()) { assign(values); }
  Buffer(const Buffer&) = delete;
  ~Buffer() { cudaFree(data); }
  void assign(const std::vector<T>& values) {
    cudaMemcpy(data, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
  }
  std::vector<T> first(size_t count) const {
    std::vector<T> values(count);
    cudaMemcpy(values.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost);
    return values;
  }
  operator T*() const { return data; }

  T* data;
};

template <class T>
void expect(const char* what, const Buffer<T>& got, const std::vector<T>& wanted) {
  expect(what, got.first(wanted.size()) == wanted);
}

/// Numbers below 100, so that sums are exact in every type.
template <class T>
std::vector<T> randomValues(int count) {
  std::vector<T> values(count);
  std::generate(values.begin(), values.end(), [engine = std::mt19937()]() mutable { return T(engine() % 100); });
  return values;
}

template <class T, class Order = std::less<>>
std::vector<T> sorted(std::vector<T> values, Order order = {}) {
  std::stable_sort(values.begin(), values.end(), order);
  return values;
}

template <class T, class Predicate>
std::vector<T> selected(const std::vector<T>& values, Predicate predicate) {
  std::vector<T> kept;
  std::copy_if(values.begin(), values.end(), std::back_inserter(kept), predicate);
  return kept;
}

template <class T>
std::vector<T> withoutRepeats(std::vector<T> values) {
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

template <class T>
std::vector<T> partialSums(std::vector<T> values) {
  std::partial_sum(values.begin(), values.end(), values.begin());
  return values;
}

template <class T>
std::vector<T> differences(std::vector<T> values) {
  std::adjacent_difference(values.begin(), values.end(), values.begin());
  return values;
}

struct IsOdd {
  template <class T>
  __host__ __device__ bool operator()(T x) const {
    return int(x) % 2 != 0;
  }
};

struct ByLastDigit {
  template <class T>
  __host__ __device__ bool operator()(T a, T b) const {
    return int(a) % 10 < int(b) % 10;
  }
};
