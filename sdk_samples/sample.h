#pragma once

#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call) check((call), #call, __FILE__, __LINE__)

inline void check(cudaError_t error, const char* call, const char* file, int line) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "%s:%d: %s FAILED: %s\n", file, line, call, cudaGetErrorString(error));
  std::exit(1);
}

template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(size_t count) : count_(count) { CHECK(cudaMalloc(&data_, bytes())); }
  explicit DeviceArray(const std::vector<T>& values) : DeviceArray(values.size()) {
    CHECK(cudaMemcpy(data_, values.data(), bytes(), cudaMemcpyHostToDevice));
  }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { CHECK(cudaFree(data_)); }

  T* data() const { return data_; }
  size_t bytes() const { return count_ * sizeof(T); }
  std::vector<T> download() const {
    CHECK(cudaGetLastError());
    std::vector<T> values(count_);
    CHECK(cudaMemcpy(values.data(), data_, bytes(), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  T* data_ = nullptr;
  size_t count_;
};

/// Whole numbers below `limit`. Sums of small ones are exact in float, so results can be compared for equality.
template <class T>
std::vector<T> wholeNumbers(size_t count, unsigned limit, unsigned seed) {
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(((seed = seed * 1664525 + 1013904223) >> 16) % limit);
  return values;
}

inline int conclude(bool isRight) {
  std::puts(isRight ? "PASSED" : "FAILED");
  return isRight ? 0 : 1;
}
