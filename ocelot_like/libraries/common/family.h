#pragma once

#include <bit>

#include "ocelot_like/libraries/common/call.h"

namespace cudaemu::libraries {

/// Gives each array of a call its shape, and queues the work.
using Describe = void(Call&);

/// Routines with the same parameters and shapes, whatever their types. The handle is not among the parameters.
template <size_t N>
struct Family {
  template <class... Parameters>
  constexpr Family(Describe* how, const Parameters&... all) : describe(how), parameters{all...} {}

  Describe* describe;
  std::array<Parameter, N> parameters;
};

template <class... Parameters>
Family(Describe*, Parameters...) -> Family<sizeof...(Parameters)>;

/// A row of a library's entry_points.def.
struct Routine {
  const char* name;
  const char* types;
  const char* stem;
};

template <class T>
using Pointee = std::remove_cv_t<std::remove_pointer_t<T>>;

template <class T>
constexpr bool canHaveType(const Parameter& parameter) {
  using enum Parameter::Kind;
  using One = Pointee<T>;  // A grouped call has an array of each size and option.
  switch (parameter.kind) {
    case Operation: return std::is_same_v<One, cublasOperation_t>;
    case FillMode: return std::is_same_v<T, cublasFillMode_t>;
    case Diagonal: return std::is_same_v<T, cublasDiagType_t>;
    case Side: return std::is_same_v<T, cublasSideMode_t>;
    case Array: return std::is_pointer_v<T>;
    case Stride: return std::is_same_v<T, long long>;
    case DataType: return std::is_same_v<T, cudaDataType>;
    case ComputeType: return std::is_same_v<T, cublasComputeType_t>;
    case HostInfo: return std::is_same_v<T, int*>;
    case Hint: return std::is_enum_v<T>;
    case Other: return true;
    default: return std::is_same_v<One, int> || std::is_same_v<One, int64_t>;
  }
}

template <class... Types>
constexpr bool haveTypes(std::span<const Parameter> all) {
  auto next = all.begin();
  return all.size() == sizeof...(Types) && (canHaveType<Types>(*next++) && ...);
}

template <class T>
Value valueOf(T argument) {
  if constexpr (std::is_pointer_v<T>) {
    return {reinterpret_cast<int64_t>(argument), std::is_pointer_v<Pointee<T>> ? 2U : 1U};
  } else if constexpr (std::is_floating_point_v<T>) {
    return {std::bit_cast<int64_t>(double{argument})};
  } else {
    return {static_cast<int64_t>(argument), 0, std::is_same_v<T, int64_t>};
  }
}

}  // namespace cudaemu::libraries
