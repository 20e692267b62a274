#include "ocelot_like/runtime/entry_points.h"

#include <algorithm>

#include "ocelot_like/model/thread_state.h"
#include "ocelot_like/model/toolkit.h"
#include "ocelot_like/runtime/forward.h"

// Calls the chooser in %rax and jumps to its answer. No forwarded function takes a floating-point argument.
asm(R"(
  .pushsection .text
  .globl cudaemu_forward
  .hidden cudaemu_forward
cudaemu_forward:
  push %rdi; push %rsi; push %rdx; push %rcx; push %r8; push %r9; push %rax
  call *%rax
  pop %r9; pop %r9; pop %r8; pop %rcx; pop %rdx; pop %rsi; pop %rdi
  jmp *%rax
  .popsection
)");

// NOLINTBEGIN(*-reserved-identifier, *-redundant-declaration, bugprone-macro-parentheses)
#define DECLARE(name) extern "C" [[gnu::weak, gnu::visibility("default")]] int name();
#define X(name) DECLARE(name)
#define ALIAS(name, target) DECLARE(name)
#define PER_THREAD(name, target) DECLARE(name)
#define BY_TOOLKIT(name) DECLARE(name) DECLARE(name##_v1) DECLARE(name##_v2)
#include "ocelot_like/runtime/entry_points.def"
#undef X
#undef ALIAS
#undef PER_THREAD
#undef BY_TOOLKIT

#define X(name) \
  int name() { return cudaemu::runtime::notSupported(#name); }
#define ALIAS(name, target) CUDAEMU_FORWARD(name, return reinterpret_cast<void*>(target))
#define PER_THREAD(name, target) \
  CUDAEMU_FORWARD(name, cudaemu::model::thisThread().next.isPerThread = true; return reinterpret_cast<void*>(target))
#define BY_TOOLKIT(name) \
  CUDAEMU_FORWARD(name, return reinterpret_cast<void*>(cudaemu::model::isBuiltWithCuda12() ? name##_v1 : name##_v2))
#include "ocelot_like/runtime/entry_points.def"
#undef X
#undef ALIAS
#undef PER_THREAD
#undef BY_TOOLKIT
// NOLINTEND(*-reserved-identifier, *-redundant-declaration, bugprone-macro-parentheses)

namespace cudaemu::runtime {
namespace {

struct EntryPoint {
  std::string_view name;
  int (*function)();
};

// NOLINTNEXTLINE(*-avoid-c-arrays)
constinit const EntryPoint kEntryPoints[] = {
#define X(name, ...) {#name, name},
#define ALIAS X
#define PER_THREAD X
#define BY_TOOLKIT X
#include "ocelot_like/runtime/entry_points.def"
};

}  // namespace

void* findEntryPoint(std::string_view name) {
  const EntryPoint* found = std::ranges::lower_bound(kEntryPoints, name, {}, &EntryPoint::name);
  return found != std::end(kEntryPoints) && found->name == name ? reinterpret_cast<void*>(found->function) : nullptr;
}

}  // namespace cudaemu::runtime
