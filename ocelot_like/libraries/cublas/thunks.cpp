// The rows of entry_points.def that lead to another function. A family's parameters must fit NVIDIA's declaration.

#include "ocelot_like/api/common/thunk.h"
#include "ocelot_like/libraries/cublas/families.h"
#include "ocelot_like/libraries/cublas/support.h"

namespace cudaemu::cublas {
namespace {

[[gnu::noinline]] cublasStatus_t compute(const Routine& routine, Describe* describe, std::span<const Parameter> all,
                                         cublasHandle_t handle, std::span<const Value> values) {
  const auto body = [&] {
    const auto settings = BlasHandle::of(handle);
    Call one(all, values, routine.types);
    one.stem = routine.stem;
    one.stream = settings->stream;
    one.scalarsAreOnDevice = settings->pointerMode == CUBLAS_POINTER_MODE_DEVICE;
    requireSupportedTypes(one);
    describe(one);
  };
  return call(body, routine.name);
}

template <const auto& family, class... Types>
cublasStatus_t callRoutine(const Routine& routine, cublasHandle_t handle, Types... arguments) {
  static_assert(haveTypes<Types...>(family.parameters), "the family does not fit NVIDIA's declaration");
  return compute(routine, family.describe, family.parameters, handle, std::array{valueOf(arguments)...});
}

/// The type of a routine, from that of its `_64` twin. Some plain names are overloaded, so they cannot give it.
template <class T>
struct Narrowed : std::type_identity<T> {};
template <>
struct Narrowed<int64_t> : std::type_identity<int> {};
template <>
struct Narrowed<int64_t*> : std::type_identity<int*> {};
template <>
struct Narrowed<const int64_t*> : std::type_identity<const int*> {};
template <class... Types>
struct Narrowed<cublasStatus_t(Types...)> : std::type_identity<cublasStatus_t(typename Narrowed<Types>::type...)> {};

}  // namespace
}  // namespace cudaemu::cublas

using namespace cudaemu::cublas;

#define X(name)
#define TRANSFER(name, function, kind) \
  CUDAEMU_THUNK(name, decltype(name), call([&] { function(kind, arguments...); }, #name))
#define TYPED(name, Signature, family, types, stem) \
  CUDAEMU_THUNK(name, Signature, callRoutine<families::family>({#name, #types, #stem}, arguments...))
#define ROUTINE(name, ...) TYPED(name, decltype(name), __VA_ARGS__)
#define BOTH(name, ...) TYPED(name, Narrowed<decltype(name##_64)>::type, __VA_ARGS__) ROUTINE(name##_64, __VA_ARGS__)
#include "ocelot_like/libraries/cublas/entry_points.def"
