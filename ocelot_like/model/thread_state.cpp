#include "ocelot_like/model/thread_state.h"

#include <pthread.h>

#include "ocelot_like/model/process.h"

namespace cudaemu::model {
namespace {

thread_local ThreadState* current = nullptr;

void endThread(void* state) {
  const std::unique_ptr<ThreadState> ended(static_cast<ThreadState*>(state));
  if (!ended->streams.empty()) {
    const std::scoped_lock lock(modelMutex());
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

}  // namespace cudaemu::model
