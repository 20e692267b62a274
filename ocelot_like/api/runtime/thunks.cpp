// The rows of entry_points.def that lead to another function.

#include <array>
#include <cstring>

#include "ocelot_like/api/common/thunk.h"
#include "ocelot_like/api/runtime/undeclared.h"
#include "ocelot_like/device/toolkit.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

using namespace cudaemu::api;

namespace {

/// A name whose parameters depend on the toolkit has no one type. But each of its arguments comes in one register or
/// stack slot, so it takes as many words as any such function does, and ignores those that were not passed.
using Word = uint64_t;
using TakesWords = cudaError_t(Word, Word, Word, Word, Word, Word, Word, Word, Word);

template <class T>
T fromWord(Word word) {
  static_assert(sizeof(T) <= sizeof word && !std::is_floating_point_v<T>);
  T value;
  std::memcpy(&value, &word, sizeof value);
  return value;
}

template <class... Parameters, class... Words>
cudaError_t callWithWords(cudaError_t (*target)(Parameters...), Words... words) {
  return [&]<size_t... n>(std::index_sequence<n...>) {
    return target(fromWord<Parameters>(std::get<n>(std::array{words...}))...);
  }(std::index_sequence_for<Parameters...>());
}

}  // namespace

#define X(name)
#define ALIAS(name, target)             \
  CUDAEMU_EXPORT decltype(target) name; \
  CUDAEMU_THUNK(name, decltype(target), target(arguments...))
#define PER_THREAD(name, target)        \
  CUDAEMU_EXPORT decltype(target) name; \
  CUDAEMU_THUNK(name, decltype(target), forward({#target, Api::Runtime, true}, target, arguments...))
#define BY_TOOLKIT(name)                                                                      \
  CUDAEMU_EXPORT TakesWords byToolkit_##name asm(#name);                                      \
  CUDAEMU_THUNK(byToolkit_##name, TakesWords,                                                 \
                cudaemu::device::isBuiltWithCuda12() ? callWithWords(name##_v1, arguments...) \
                                                     : callWithWords(name##_v2, arguments...))
#define BY_TOOLKIT_PER_THREAD(name, target) \
  CUDAEMU_EXPORT TakesWords name;           \
  CUDAEMU_THUNK(name, TakesWords, forward({#target, Api::Runtime, true}, byToolkit_##target, arguments...))
#include "ocelot_like/api/runtime/entry_points.def"
