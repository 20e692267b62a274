#include "ocelot_like/device/thread_state.h"

#include <pthread.h>

#include "ocelot_like/device/state.h"

namespace cudaemu::device {
namespace {

thread_local ThreadState* current = nullptr;

void endThread(void* thread) {
  const std::unique_ptr<ThreadState> ended(static_cast<ThreadState*>(thread));
  if (!ended->streams.empty()) {
    const std::scoped_lock lock(state().mutex);
    ended->streams.clear();
  }
  current = nullptr;
}

}  // namespace

// A `thread_local` object would be destroyed at the start of `exit`, before the program's last calls.
ThreadState& thisThread() {
  if (current == nullptr) {
    static const pthread_key_t key = [] {
      pthread_key_t made{};
      pthread_key_create(&made, endThread);
      return made;
    }();
    pthread_setspecific(key, current = new ThreadState);
  }
  return *current;
}

}  // namespace cudaemu::device
