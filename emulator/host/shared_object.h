#pragma once

#include <dlfcn.h>

#include <stdexcept>

namespace cudaemu::emulator {

/// A function of a shared object, which then stays loaded. Throws std::runtime_error.
template <class Function>
Function loadFunction(const char* path, const char* name) {
  void* module = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  void* function = module == nullptr ? nullptr : dlsym(module, name);
  if (function == nullptr) throw std::runtime_error(dlerror());  // NOLINT(concurrency-mt-unsafe)
  return reinterpret_cast<Function>(function);
}

}  // namespace cudaemu::emulator
