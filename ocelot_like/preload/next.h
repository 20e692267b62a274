#pragma once

#include <dlfcn.h>

#include <atomic>

namespace cudaemu::preload {

[[gnu::tls_model("initial-exec")]] inline constinit thread_local volatile bool isLookingUp = false;

/// The definition that `ours` hides.
template <auto ours>
decltype(ours) next(const char* name) {
  static constinit std::atomic<void*> found = nullptr;
  if (found.load(std::memory_order_relaxed) == nullptr) {
    isLookingUp = true;
    found = dlsym(RTLD_NEXT, name);
    isLookingUp = false;
  }
  return reinterpret_cast<decltype(ours)>(found.load(std::memory_order_relaxed));
}

}  // namespace cudaemu::preload
