#pragma once

#include <pthread.h>

#include <system_error>
#include <utility>

namespace cudaemu::emulator {

/// The calling thread's own `T`. A `thread_local` one would be destroyed before the exit handlers, whose small launches
/// run on the same thread.
template <class T>
T& perThread() {
  thread_local T* own = nullptr;
  if (own != nullptr) return *own;
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    if (const int error = pthread_key_create(&made, [](void*) { delete std::exchange(own, nullptr); }))
      throw std::system_error(error, std::generic_category(), "cannot keep a thread's state");
    return made;
  }();
  pthread_setspecific(key, own = new T{});
  return *own;
}

}  // namespace cudaemu::emulator
