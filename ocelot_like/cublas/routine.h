#pragma once

#include "emulator/scheduling/computation.h"
#include "ocelot_like/model/stream.h"
#include "ocelot_like/model/thread_state.h"
#include "ocelot_like/runtime/api.h"

// cuBLAS is BLAS with a handle in front, so a routine checks its arguments and queues a call of OpenBLAS. One function
// serves all of a routine's names: the name that the program called gives the element type and the integers' width.

namespace cudaemu::cublas {

/// `cublasStatus_t`
enum class Status : int {  // NOLINT(performance-enum-size)
  Success = 0,
  NotInitialized = 1,
  AllocFailed = 3,
  InvalidValue = 7,
  MappingError = 11,
  ExecutionFailed = 13,
  NotSupported = 15,
};

Status statusOf(cudaError_t error);

struct Library : model::Object {
  cudaStream_t stream = nullptr;
  int pointerMode = 0;  ///< 1 if scalars are in device memory.
  int mathMode = 0;
  int atomicsMode = 0;
};

std::shared_ptr<Library> libraryOf(void* handle);

template <class Body>
Status call(Body body) noexcept {
  cudaError_t& lastError = model::thisThread().lastError;
  const cudaError_t before = lastError;
  const cudaError_t result = runtime::call(body);
  lastError = before;
  return statusOf(result);
}

/// An `int`, or in a `_64` routine an `int64_t`, as it arrives in a register or stack slot.
struct Int {
  operator int() const;  // NOLINT(*-explicit-*)
  int64_t bits;
};

struct Element {
  char letter;  ///< As in BLAS, or 'h', 'b' and 'i' for f16, bf16 and s8.

  unsigned bytes() const;
  bool isComplex() const { return letter == 'c' || letter == 'z'; }
  Element real() const { return {letter == 'c' ? 's' : letter == 'z' ? 'd' : letter}; }
};

/// Fortran takes everything by address: a value that was copied at the call, or memory.
struct Argument {
  Argument() = default;
  Argument(int number);                            // NOLINT(*-explicit-*)
  Argument(Int number) : Argument(int{number}) {}  // NOLINT(*-explicit-*)

  void* address(int64_t batch = 0) const { return memory != nullptr ? memory + batch * stride : value.data(); }

  alignas(8) mutable std::array<std::byte, 16> value{};
  std::byte* memory = nullptr;
  int64_t stride = 0;
};

/// The matrices of a batch, `stride` elements apart.
struct Batch {
  int count = 1;
  int64_t stride = 0;
};

/// One call in the making. Each method that gives an Argument fails, with a finding, if that is not valid.
class Routine {
 public:
  static constexpr bool kWritten = true;

  explicit Routine(void* handle);

  /// The letter that BLAS has for an enumerator.
  static Argument option(int value, std::string_view letters, const char* name);
  static void requireSizes(std::initializer_list<int> sizes);
  Argument scalar(const void* pointer, const char* name, Element type);
  Argument scalar(const void* pointer, const char* name) { return scalar(pointer, name, element); }
  Argument vector(const void* pointer, const char* name, int count, int increment, bool isWritten = false);
  Argument matrix(const void* pointer, const char* name, int rows, int columns, int leading, bool isWritten = false,
                  Batch batch = {});

  /// Queues `routine` for this element type, once for each of a batch.
  void blas(std::string_view routine, std::vector<Argument> arguments, int batchCount = 1);
  void run(std::function<void()> body);
  /// Runs `body`, which stores a result. In host pointer mode, waits for it.
  void produce(void* result, unsigned bytes, const std::function<void(void*)>& body);

  const std::shared_ptr<Library> library;
  const std::shared_ptr<model::Stream> stream;
  Element element;

 private:
  Argument operand(const void* pointer, const char* name, emulator::Box box, uint64_t rowPitch, uint64_t slicePitch,
                   bool isWritten);

  std::vector<emulator::Computation::Operand> operands_;
  emulator::OperationPtr queued_;
};

/// OpenBLAS is loaded on first use, as it is large and starts threads.
void* findInOpenBlas(const std::string& symbol);

}  // namespace cudaemu::cublas
