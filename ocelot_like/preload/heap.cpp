// Thin wrappers around the next allocator, by which a copy can tell that a host buffer is too small.

#include <dlfcn.h>
#include <malloc.h>

#include <atomic>
#include <cstdlib>

#include "ocelot_like/process/host_memory.h"

extern "C" [[gnu::weak, gnu::visibility("default")]] int __sanitizer_get_ownership(const volatile void* block);
extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_init();

namespace {

using cudaemu::process::forgetHeapBlock;
using cudaemu::process::noteHeapBlock;

/// The definition that `ours` hides. Since glibc 2.34, a look-up that succeeds does not allocate.
template <auto ours>
decltype(ours) next(const char* name) {
  static constinit std::atomic<void*> found = nullptr;
  if (found.load(std::memory_order_relaxed) == nullptr) found = dlsym(RTLD_NEXT, name);
  return reinterpret_cast<decltype(ours)>(found.load(std::memory_order_relaxed));
}

using Free = void (*)(void*);
Free nextFree() { return next<free>("free"); }

/// ThreadSanitizer cannot say the size of a block while it starts, so beside it none is tracked.
bool tracksBlocks() { return __tsan_init == nullptr; }

void* noted(void* block, size_t size) {
  nextFree();  // Later could be too late: the first block to be freed may be dlsym's last error, within dlsym.
  if (tracksBlocks()) noteHeapBlock(block, size);
  return block;
}

void forget(void* block) {
  if (block == nullptr || !tracksBlocks()) return;
  // A sanitizer aborts if it is asked the size of a freed block, or of one that it handed out while starting.
  if (__sanitizer_get_ownership != nullptr && __sanitizer_get_ownership(block) == 0) return;
  forgetHeapBlock(block, malloc_usable_size(block));
}

}  // namespace

extern "C" {
[[gnu::visibility("default")]] void* malloc(size_t size) noexcept { return noted(next<malloc>("malloc")(size), size); }

[[gnu::visibility("default")]] void* calloc(size_t count, size_t size) noexcept {
  return noted(next<calloc>("calloc")(count, size), count * size);
}

[[gnu::visibility("default")]] void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return noted(next<aligned_alloc>("aligned_alloc")(alignment, size), size);
}

[[gnu::visibility("default")]] int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  const int error = next<posix_memalign>("posix_memalign")(block, alignment, size);
  if (error == 0) noted(*block, size);
  return error;
}

[[gnu::visibility("default")]] void* realloc(void* block, size_t size) noexcept {
  forget(block);
  return noted(next<realloc>("realloc")(block, size), size);
}

[[gnu::visibility("default")]] void free(void* block) noexcept {
  forget(block);
  nextFree()(block);
}
}
