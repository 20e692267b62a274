// Thin wrappers around the next allocator, by which a copy can tell that a host buffer is too small, or freed.

#include <malloc.h>

#include <cstdlib>
#include <cstring>

#include "emulator/host/access_watch.h"
#include "ocelot_like/preload/next.h"
#include "ocelot_like/process/heap_leases.h"
#include "ocelot_like/process/host_memory.h"

extern "C" [[gnu::weak, gnu::visibility("default")]] int __sanitizer_get_ownership(const volatile void* block);
extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_init();

namespace {

using cudaemu::emulator::HostRange;
using cudaemu::preload::isLookingUp;
using cudaemu::preload::next;
using cudaemu::process::forgetHeapBlock;
using cudaemu::process::HeapLease;
using cudaemu::process::noteHeapBlock;

using Free = void (*)(void*);
Free nextFree() { return next<free>("free"); }

/// ThreadSanitizer cannot say the size of a block while it starts, so beside it none is tracked.
bool tracksBlocks() { return __tsan_init == nullptr; }

void* noted(void* block, size_t size) {
  nextFree();  // Later could be too late: the first block to be freed may be dlsym's last error, within dlsym.
  if (tracksBlocks()) noteHeapBlock(block, size);
  return block;
}

/// Gives its bytes, if they are known.
HostRange forget(void* block) {
  if (block == nullptr || !tracksBlocks()) return {};
  // A sanitizer aborts if it is asked the size of a freed block, or of one that it handed out while starting.
  if (__sanitizer_get_ownership != nullptr && __sanitizer_get_ownership(block) == 0) return {};
  const HostRange bytes = HostRange::of(block, malloc_usable_size(block));
  forgetHeapBlock(block, bytes.size());
  noteHostAccess("free", bytes, true, cudaemu::emulator::HostAccess::Kind::Free);
  return bytes;
}

void release(void* block, HostRange bytes) {
  if (!HeapLease::keep(bytes, nextFree())) nextFree()(block);
}

}  // namespace

extern "C" {
[[gnu::visibility("default")]] void* malloc(size_t size) noexcept { return noted(next<malloc>("malloc")(size), size); }

[[gnu::visibility("default")]] void* calloc(size_t count, size_t size) noexcept {
  // Before glibc 2.34, a thread's first `dlsym` calls this for a place to keep its errors, and can do without.
  if (isLookingUp) return nullptr;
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
  const HostRange bytes = forget(block);
  if (!HeapLease::isLeased(bytes)) return noted(next<realloc>("realloc")(block, size), size);
  if (size != 0 && size <= bytes.size()) return noted(block, size);
  void* moved = size == 0 ? nullptr : malloc(size);
  if (moved != nullptr) std::memcpy(moved, block, bytes.size());
  if (moved != nullptr || size == 0) release(block, bytes);
  return moved;
}

[[gnu::visibility("default")]] void free(void* block) noexcept { release(block, forget(block)); }
}
