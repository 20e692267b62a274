// How this library alone allocates its over-aligned objects, such as registers. Each launch makes dozens. glibc's
// `memalign` is slow, and does not use a freed block again for the same request, so the heap would grow without end.

#include <cstdint>
#include <new>

#include "emulator/common/lanes.h"

void* operator new(size_t size, std::align_val_t alignment) {
  const auto step = static_cast<size_t>(alignment);
  if (size > SIZE_MAX / 2) throw std::bad_alloc();
  void* block = operator new(size + step + sizeof block);
  const uint64_t address = cudaemu::emulator::roundUp(reinterpret_cast<uint64_t>(block) + sizeof block, step);
  reinterpret_cast<void**>(address)[-1] = block;
  return reinterpret_cast<void*>(address);
}

void operator delete(void* object, std::align_val_t /*alignment*/) noexcept {
  if (object != nullptr) operator delete(static_cast<void**>(object)[-1]);
}

// The standard library's forms of these would call its own.
void* operator new[](size_t size, std::align_val_t alignment) { return operator new(size, alignment); }
void operator delete[](void* object, std::align_val_t alignment) noexcept { operator delete(object, alignment); }
void operator delete(void* object, size_t /*size*/, std::align_val_t alignment) noexcept {
  operator delete(object, alignment);
}
void operator delete[](void* object, size_t /*size*/, std::align_val_t alignment) noexcept {
  operator delete(object, alignment);
}
