#pragma once

#include <dlfcn.h>

#include <atomic>

namespace cudaemu::preload {

/// The definition that `ours` hides. Since glibc 2.34, a look-up that succeeds does not allocate.
template <auto ours>
decltype(ours) next(const char* name) {
  static constinit std::atomic<void*> found = nullptr;
  if (found.load(std::memory_order_relaxed) == nullptr) found = dlsym(RTLD_NEXT, name);
  return reinterpret_cast<decltype(ours)>(found.load(std::memory_order_relaxed));
}

}  // namespace cudaemu::preload
