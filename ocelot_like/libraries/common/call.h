#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ocelot_like/api/common/call.h"
#include "ocelot_like/libraries/common/element.h"
#include "ocelot_like/libraries/common/parameters.h"
#include "ocelot_like/libraries/common/task.h"

// NVIDIA's declarations give each entry point its C linkage, and here its visibility too.
#pragma GCC visibility push(default)
#include <cublas_v2.h>
#pragma GCC visibility pop

// cuBLAS and cuSOLVER are BLAS and LAPACK with a handle in front. A routine says what shape each of its arrays has, and
// what is to be computed; the checks, the batches, the narrow types and the place in a stream are the same for all, and
// are here.

namespace cudaemu::libraries {

/// For the sizes of a routine with 64-bit integers. Makes the run incomplete if one does not fit.
int toInt(int64_t size);

/// What the program passed for a parameter.
struct Value {
  int64_t bits;
  unsigned pointerDepth = 0;
  bool isWide = false;  ///< An `int64_t` where the plain routine has an `int`.
};

struct Argument : Parameter {
  /// The rows of a column that are touched, from the first to just past the last.
  using Part = std::function<std::pair<int64_t, int64_t>(int64_t column)>;

  bool isWritten() const { return writes(use); }
  bool isEmpty() const { return rows <= 0 || columns <= 0; }
  /// It is not read while that scalar is 0.
  Argument& scaledBy(std::string_view scalar) { return factor = scalar, *this; }
  Argument& only(Part touched) { return part = std::move(touched), *this; }

  int64_t value = 0;
  int fortran = 0;  ///< A size, or an option's letter.

  bool isList = false;  ///< It points to a pointer for each problem of the batch.
  bool isPerGroup = false;

  Element stored{0};
  Element working{};
  Use use = Use::Read;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t leading = 0;
  int64_t stride = 0;  ///< In elements, from one problem of the batch to the next.
  Part part{};
  bool isFilled = false;  ///< All of it is written, though only a part is read.
  std::string_view factor{};
  std::string_view source{};  ///< The vector of which it becomes a copy.
  bool isOnHost = false;
  std::vector<std::byte> copy{};  ///< Of an input on the host, which the program may change once the call returns.
};

class Call;
struct Fortran;

/// One problem of a batch as it is solved, with its arrays in a type that BLAS has.
class Problem {
 public:
  /// As Fortran takes it: sizes and options by address too.
  void* operator[](std::string_view name) const;
  int size(std::string_view name) const { return *static_cast<int*>((*this)[name]); }

  struct Matrix {
    Number operator()(int64_t row, int64_t column = 0) const { return type.load(base, row + column * leading); }
    void set(int64_t row, int64_t column, Number value) const { type.store(base, row + column * leading, value); }

    Element type;
    void* base;
    int64_t leading;
  };
  Matrix matrix(std::string_view name) const;
  Number scalar(std::string_view name) const { return matrix(name)(0); }
  /// Zeros, which last as long as the problem.
  Matrix scratch(int64_t rows, int64_t columns);
  /// Calls a routine of LAPACK with `before`, the workspace that it asks for, and `after`. Gives its `info`.
  int withWorkspace(const Fortran& routine, std::vector<const void*> before, std::span<const void* const> after = {});
  /// If the call has an `info` on the device.
  void setInfo(int info) const;

  const Call& call;
  std::vector<void*> addresses{};
  std::vector<std::vector<std::byte>> buffers{};
};

/// The failure of a call for one of its arguments.
struct Refusal : device::Failure {
  std::string_view name;
};

/// A function of OpenBLAS, which is loaded on first use, as it is large and starts threads.
struct Fortran {
  explicit Fortran(const std::string& symbol);
  void operator()(std::span<const void* const> arguments) const;
  void operator()(std::initializer_list<const void*> arguments) const { (*this)(std::span(arguments)); }

  void* address;
};

class Call {
 public:
  /// `types` has a letter for the arrays that have no `cudaDataType`, or three: for inputs, scalars and outputs.
  Call(std::span<const Parameter> parameters, std::span<const Value> values, std::string_view types);

  bool has(std::string_view name) const;
  size_t indexOf(std::string_view name) const;
  Argument& at(std::string_view name) { return arguments[indexOf(name)]; }
  const Argument& at(std::string_view name) const { return arguments[indexOf(name)]; }
  /// A size, or an option as cuBLAS numbers it.
  int operator[](std::string_view name) const { return static_cast<int>(at(name).value); }
  /// The call for one group, whose problems start at `first` in the lists.
  Call group(int index, int64_t first) const;
  /// Makes a finding, and fails.
  [[noreturn]] void refuse(std::string_view name, std::string what, std::string hint = {}) const;

  Argument& array(std::string_view name, int64_t rows, int64_t columns, int64_t leading, Use use = Use::Read);
  /// These two take the leading dimension or the increment that follows among the parameters.
  Argument& matrix(std::string_view name, int64_t rows, int64_t columns, Use use = Use::Read);
  Argument& vector(std::string_view name, int64_t count, Use use = Use::Read);
  /// On the host or the device, as the pointer mode says.
  Argument& scalar(std::string_view name, Use use = Use::Read, int count = 1);
  /// So many for each problem, one after another.
  Argument& integers(std::string_view name, int count, Use use);

  /// The routine with that name after the letter of `element`.
  Fortran fortran(std::string_view routine) const { return Fortran(element.letter + std::string(routine) + '_'); }
  /// Checks the arrays, and queues `solve` for each problem. Waits if a result goes to the host.
  void queue(std::function<void(Problem&)> solve);
  /// Queues the BLAS routine `stem`, whose parameters are the call's own.
  void queueBlas();

  std::vector<Argument> arguments;
  bool hasWideIntegers = false;
  Element element;  ///< What the arithmetic is done in.
  Element input, scale, output;
  std::string_view stem;
  cudaStream_t stream = nullptr;
  bool scalarsAreOnDevice = false;

 private:
  void assign(Argument& argument, int64_t bits) const;
  int following(std::string_view name) const;
  void check(Argument& argument, int count, const device::AccessRights& rights) const;
};

/// The triangle that `uplo` names, less its diagonal if `diag` says that it is all ones.
Argument::Part triangleOf(const Call& c);

}  // namespace cudaemu::libraries
