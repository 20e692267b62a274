#pragma once

#include <driver_types.h>

#include <string>

namespace cudaemu::device {

/// Ends an API call with this error. The entry point catches it; nothing is thrown into the program.
struct Failure {
  cudaError_t error;
  // For the finding, should the program ignore the error:
  std::string why{};
  std::string kernel{};  ///< The one that was to be launched.
};

[[noreturn]] inline void fail(cudaError_t error, std::string why = {}) { throw Failure{error, std::move(why)}; }

inline void require(bool condition, cudaError_t error = cudaErrorInvalidValue, const char* why = "") {
  if (!condition) fail(error, why);
}

/// Makes the run incomplete, and fails. The reason names the thing and the remedy.
[[noreturn]] void giveUp(std::string reason, cudaError_t error = cudaErrorNotSupported);

/// What an argument points to. Fails if it is null.
template <class T>
T& at(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

/// For an output that the caller may decline.
template <class T, class Value>
void setIfAsked(T* pointer, const Value& value) {
  if (pointer != nullptr) *pointer = value;
}

}  // namespace cudaemu::device
