#pragma once

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cerrno>

#include "emulator/host/page_guard.h"

namespace cudaemu::preload {

/// A function of the C library's that one of ours hides. It takes up to six integers or pointers, which all travel in
/// registers, so its type need not be known.
class HiddenFunction {
 public:
  using Arguments = std::array<long, 6>;

  constexpr explicit HiddenFunction(const char* name, const char* version = nullptr) : name_(name), version_(version) {}

  void* find() {
    if (void* known = found_.load(std::memory_order_relaxed)) return known;
    void* found = version_ != nullptr ? dlvsym(RTLD_NEXT, name_, version_) : dlsym(RTLD_NEXT, name_);
    // The C library may come before us, and then only our own calls lead here.
    return found_ = found != nullptr ? found : dlsym(RTLD_DEFAULT, name_);
  }

  long operator()(const Arguments& a) {
    return reinterpret_cast<long (*)(long, ...)>(find())(a[0], a[1], a[2], a[3], a[4], a[5]);
  }

 private:
  const char* name_;
  const char* version_;
  std::atomic<void*> found_ = nullptr;
};

/// A system call may follow pointers that we know nothing of. If one leads to a closed page, it is made again.
template <class Call, class Fails>
long repeatIfClosed(Call call, Fails fails) {
  constexpr emulator::HostRange kAnywhere{emulator::kPageSize, uint64_t{1} << 56};
  const long result = call();
  if (!fails(result) || errno != EFAULT || !emulator::mayBeGuarded(kAnywhere)) return result;
  const emulator::OpenPages open(kAnywhere);
  return call();
}

}  // namespace cudaemu::preload

/// Defines the exported function `name`, whose body sees `a` to `f`. The C library's declaration does not get in the
/// way.
#define CUDAEMU_HIDE(name)                                                                                   \
  extern "C" [[gnu::visibility("default")]] long hide_##name(long, long, long, long, long, long) asm(#name); \
  extern "C" long hide_##name(long a, long b, long c, long d, long e, long f)
