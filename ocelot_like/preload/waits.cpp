// The C library sleeps on the word of a lock, in a system call that nothing can interpose, and aborts if its page is
// closed. So a page stays open once a thread may wait on it.

#include <pthread.h>
#include <semaphore.h>

#include "emulator/memory/windows.h"
#include "ocelot_like/preload/hidden_function.h"

namespace {

using cudaemu::emulator::HostRange;
using cudaemu::preload::HiddenFunction;

/// Gives what the caller must still hold open: memory that is only borrowed, or that nothing watches yet.
HostRange exemptLock(long address, size_t size) {
  namespace emulator = cudaemu::emulator;
  const HostRange lock = HostRange::of(reinterpret_cast<void*>(address), size);
  if (!lock.meets({emulator::kHostVisibleBase, emulator::kHostVisibleEnd}))
    return emulator::isBorrowed(lock) ? lock : HostRange{};
  if (!emulator::mayBeGuarded(lock)) return lock;
  emulator::exemptFromGuard(lock.pagesAround());
  return {};
}

long waitOn(HiddenFunction& function, HostRange first, HostRange second, const HiddenFunction::Arguments& arguments) {
  if (first.isEmpty() && second.isEmpty()) return function(arguments);
  const cudaemu::emulator::OpenPages openFirst(first);
  const cudaemu::emulator::OpenPages openSecond(second);
  return function(arguments);
}

}  // namespace

#define WAIT(name, version, first, second)                    \
  CUDAEMU_HIDE(name) {                                        \
    static constinit HiddenFunction hidden(#name, version);   \
    return waitOn(hidden, first, second, {a, b, c, d, e, f}); \
  }
#define LOCK(name, Type) WAIT(name, nullptr, exemptLock(a, sizeof(Type)), HostRange{})
#define CONDITION(name, version) \
  WAIT(name, version, exemptLock(a, sizeof(pthread_cond_t)), exemptLock(b, sizeof(pthread_mutex_t)))

LOCK(pthread_mutex_lock, pthread_mutex_t)
LOCK(pthread_mutex_timedlock, pthread_mutex_t)
LOCK(pthread_mutex_clocklock, pthread_mutex_t)
LOCK(pthread_rwlock_rdlock, pthread_rwlock_t)
LOCK(pthread_rwlock_wrlock, pthread_rwlock_t)
LOCK(pthread_rwlock_timedrdlock, pthread_rwlock_t)
LOCK(pthread_rwlock_timedwrlock, pthread_rwlock_t)
LOCK(pthread_rwlock_clockrdlock, pthread_rwlock_t)
LOCK(pthread_rwlock_clockwrlock, pthread_rwlock_t)
LOCK(pthread_barrier_wait, pthread_barrier_t)
LOCK(sem_wait, sem_t)
LOCK(sem_timedwait, sem_t)
LOCK(sem_clockwait, sem_t)
// Without a version, older C libraries would give those for another layout.
CONDITION(pthread_cond_wait, "GLIBC_2.3.2")
CONDITION(pthread_cond_timedwait, "GLIBC_2.3.2")
CONDITION(pthread_cond_clockwait, nullptr)

#undef WAIT
#undef LOCK
#undef CONDITION
