#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace cudaemu::libraries {

/// What a parameter of a routine means. Its type in NVIDIA's declaration says the rest: a pointer to pointers is a list
/// with an array for each problem of a batch, and a pointer to sizes or options has one for each group.
struct Parameter {
  enum class Kind : uint8_t {
    // clang-format off
    Operation, FillMode, Diagonal, Side,
    Size, Leading, Increment, Array,
    Count, Stride, DataType, ComputeType, HostInfo, Hint,  // BLAS has none of these.
    Other,  ///< Of any type, which its family reads for itself.
    // clang-format on
  };

  bool isOption() const { return kind <= Kind::Side; }
  bool isInBlas() const { return kind <= Kind::Array; }

  std::string_view name;
  Kind kind;
  bool isReal = false;                       ///< Even among complex numbers.
  std::array<std::string_view, 2> arrays{};  ///< Those whose type it gives.
};

/// Each has the name that NVIDIA's manual gives it.
namespace parameters {

using enum Parameter::Kind;

// clang-format off
inline constexpr Parameter trans{"trans", Operation}, transa{"transa", Operation}, transb{"transb", Operation};
inline constexpr Parameter uplo{"uplo", FillMode}, diag{"diag", Diagonal}, side{"side", Side};
inline constexpr Parameter m{"m", Size}, n{"n", Size}, k{"k", Size}, kl{"kl", Size}, ku{"ku", Size}, nrhs{"nrhs", Size};
inline constexpr Parameter lda{"lda", Leading}, ldb{"ldb", Leading}, ldc{"ldc", Leading}, ldd{"ldd", Leading};
inline constexpr Parameter incx{"incx", Increment}, incy{"incy", Increment};
inline constexpr Parameter A{"A", Array}, AP{"AP", Array}, B{"B", Array}, C{"C", Array}, D{"D", Array}, x{"x", Array},
    y{"y", Array}, alpha{"alpha", Array}, beta{"beta", Array}, result{"result", Array}, a{"a", Array}, b{"b", Array},
    c{"c", Array}, s{"s", Array}, d1{"d1", Array}, d2{"d2", Array}, x1{"x1", Array}, y1{"y1", Array},
    param{"param", Array}, pivots{"pivots", Array}, info{"info", Array}, tau{"tau", Array}, bias{"bias", Array},
    aux{"aux", Array}, aScale{"aScale", Array}, bScale{"bScale", Array}, cScale{"cScale", Array},
    dScale{"dScale", Array}, amax{"amax", Array};
inline constexpr Parameter batchCount{"batchCount", Count}, groupCount{"groupCount", Count};
inline constexpr Parameter strideA{"strideA", Stride}, strideB{"strideB", Stride}, strideC{"strideC", Stride},
    strideD{"strideD", Stride}, stridex{"stridex", Stride}, stridey{"stridey", Stride};
inline constexpr Parameter computeType{"computeType", ComputeType}, hostInfo{"hostInfo", HostInfo};
inline constexpr Parameter executionType{"executionType", Hint}, algo{"algo", Hint};
// clang-format on

constexpr Parameter real(const Parameter& array) { return {array.name, Array, true}; }

/// The `cudaDataType` of one array or two.
constexpr Parameter typeOf(const Parameter& array, const Parameter& other = {}) {
  return {"type", DataType, false, {array.name, other.name}};
}

}  // namespace parameters
}  // namespace cudaemu::libraries
