// PyTorch's pluggable allocator throws if it is asked for its segments, or to report new ones. NCCL's process groups
// ask both, even from a destructor. So our instance gets a copy of its class's table of virtual functions, in which it
// has no segments, as the allocator that it replaced has none.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "ocelot_like/api/common/call.h"

namespace cudaemu::python {
namespace {

struct Polymorphic {
  void** methods;
};

/// The result's place comes before `this`. The other parameters differ between releases, but fit in registers.
using Snapshot = void* (*)(void* result, Polymorphic* self, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

constexpr size_t kHeaderWords = 2;  // For `dynamic_cast`, before the first function.
constexpr size_t kMostMethods = 96;

constinit Polymorphic* replaced = nullptr;
constinit Snapshot snapshotOfReplaced = nullptr;

void* snapshot(void* result, Polymorphic* /*self*/, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d) {
  return snapshotOfReplaced(result, replaced, a, b, c, d);
}

void ignoreObserver() {}

}  // namespace

/// Both derive from one interface, so their methods stand in the same order.
CUDAEMU_EXPORT void cudaemu_torch_complete_allocator(Polymorphic* ours, Polymorphic* theirs) {
  static constinit std::array<void*, kHeaderWords + kMostMethods> table{};
  std::copy_n(ours->methods - kHeaderWords, table.size(), table.begin());
  ours->methods = &table[kHeaderWords];
  replaced = theirs;
  for (size_t n = 0; n < kMostMethods; ++n) {
    Dl_info symbol;
    if (dladdr(ours->methods[n], &symbol) == 0 || symbol.dli_sname == nullptr) continue;
    const auto isNamed = [&](const char* part) {
      return std::string_view(symbol.dli_sname).find(part) != std::string_view::npos;
    };
    if (!isNamed("CUDAPluggableAllocator")) continue;
    if (isNamed("attach")) ours->methods[n] = reinterpret_cast<void*>(ignoreObserver);
    if (isNamed("snapshot")) {
      snapshotOfReplaced = reinterpret_cast<Snapshot>(theirs->methods[n]);
      ours->methods[n] = reinterpret_cast<void*>(snapshot);
    }
  }
}

}  // namespace cudaemu::python
