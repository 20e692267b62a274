// System calls that take a path or a small structure, which may lie on a page that is closed to the host.

#include <optional>

#include "ocelot_like/preload/hidden_function.h"

namespace {

using cudaemu::preload::HiddenFunction;

/// The pages are opened beforehand, since a call such as `wait` or `accept` loses its result if it fails.
long withPointers(HiddenFunction& function, unsigned pointers, bool givesPointer,
                  const HiddenFunction::Arguments& arguments) {
  constexpr uint64_t kUsualBytes = 256;
  std::array<std::optional<cudaemu::emulator::OpenPages>, 6> open;
  for (size_t n = 0; pointers >> n != 0; ++n) {
    const auto start = static_cast<uint64_t>(arguments[n]);
    if ((pointers >> n & 1) != 0 && cudaemu::emulator::mayBeGuarded({start, start + 1}))
      open[n].emplace(cudaemu::emulator::HostRange{start, start + kUsualBytes});
  }
  return cudaemu::preload::repeatIfClosed(
      [&] { return function(arguments); },
      [&](long result) { return givesPointer ? result == 0 : static_cast<int>(result) == -1; });
}

}  // namespace

#define DEFINE_CALL(name, pointers, givesPointer)       \
  static constinit HiddenFunction hidden_##name(#name); \
  CUDAEMU_HIDE(name) { return withPointers(hidden_##name, pointers, givesPointer, {a, b, c, d, e, f}); }
#define CALL(name, pointers) DEFINE_CALL(name, pointers, false)
#define POINTER_CALL(name, pointers) DEFINE_CALL(name, pointers, true)
#include "ocelot_like/preload/pointer_calls.def"
#undef DEFINE_CALL

/// A signal handler must not be the first to look these up.
[[gnu::constructor]] static void findPointerCalls() {
#define CALL(name, pointers) hidden_##name.find();
#define POINTER_CALL CALL
#include "ocelot_like/preload/pointer_calls.def"
}
