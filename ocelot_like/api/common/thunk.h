#pragma once

#include <bit>
#include <tuple>
#include <type_traits>
#include <utility>

#include "ocelot_like/api/common/call.h"

// Entry points that only lead to another. Their parameters come from a declaration, so the compiler checks each.

/// Defines `function`, which is declared with the type `Signature`, to return an expression of `arguments...`. A friend
/// is the one kind of function that a template can define under a plain name. Taking its address has it emitted.
#define CUDAEMU_THUNK(function, Signature, ...)                                                  \
  template <class>                                                                               \
  struct Thunk_##function;                                                                       \
  template <class Result, class... Parameters>                                                   \
  struct Thunk_##function<Result(Parameters...)> {                                               \
    friend Result function(Parameters... arguments) { return static_cast<Result>(__VA_ARGS__); } \
  };                                                                                             \
  template struct Thunk_##function<Signature>;                                                   \
  [[gnu::used]] static constexpr std::add_pointer_t<Signature> kAddressOf_##function = function;

namespace cudaemu::api {

template <class T>
concept Complete = std::is_object_v<T> && requires { sizeof(T); };

/// The driver and the runtime have types of their own for the same things. They must at least agree in size.
template <class To, class From>
To twinOf(From value) {
  using Source = std::remove_pointer_t<From>;
  using Target = std::remove_pointer_t<To>;
  if constexpr (std::is_pointer_v<From> && std::is_pointer_v<To> && Complete<Source> && Complete<Target>)
    static_assert(sizeof(Source) == sizeof(Target), "these point to different things");
  return std::bit_cast<To>(value);
}

/// Calls `target` as the body of `call`. Arguments past those that it takes are dropped.
template <class Result, class... Parameters, class... Arguments>
[[gnu::noinline]] cudaError_t forward(const ApiCall& call, Result (*target)(Parameters...), Arguments... arguments) {
  auto body = [&]<size_t... n>(std::index_sequence<n...>) {
    [[maybe_unused]] const std::tuple all{arguments...};
    return static_cast<cudaError_t>(target(twinOf<Parameters>(std::get<n>(all))...));
  };
  const auto run = [](void* erased) {
    return (*static_cast<decltype(body)*>(erased))(std::index_sequence_for<Parameters...>());
  };
  return enterErased(call, run, &body);
}

}  // namespace cudaemu::api
