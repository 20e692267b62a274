// The program's handlers and masks, kept apart from those that the watch on host accesses needs.

#include <csignal>

#include "emulator/host/fault_signals.h"
#include "ocelot_like/preload/next.h"

namespace {

using cudaemu::emulator::changeSignalAction;
using cudaemu::emulator::changeSignalMask;
using cudaemu::preload::next;

/// The C library's own version is used if it can be, as it remembers `siginterrupt`.
sighandler_t setHandler(sighandler_t (*theirs)(int, sighandler_t), int number, sighandler_t handler, unsigned flags) {
  struct sigaction action{};
  struct sigaction before{};
  if (!cudaemu::emulator::isFaultSignalTaken(number)) {
    cudaemu::emulator::noteSignalHandler(number, handler);
    return theirs(number, handler);
  }
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(flags);
  return changeSignalAction(number, &action, &before) == 0 ? before.sa_handler : SIG_ERR;
}

/// A signal handler must not be the first to look these up.
[[gnu::constructor]] void findSignalFunctions() {
  next<sigprocmask>("sigprocmask");
  next<pthread_sigmask>("pthread_sigmask");
  next<signal>("signal");
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
int sigaction(int number, const struct sigaction* action, struct sigaction* before) noexcept {
  return changeSignalAction(number, action, before);
}

sighandler_t signal(int number, sighandler_t handler) noexcept {
  return setHandler(next<signal>("signal"), number, handler, SA_RESTART);
}

/// What `signal` is in strict ISO C.
sighandler_t __sysv_signal(int number, sighandler_t handler) noexcept {
  return setHandler(next<__sysv_signal>("__sysv_signal"), number, handler, SA_RESETHAND | SA_NODEFER);
}

int sigprocmask(int how, const sigset_t* set, sigset_t* before) noexcept {
  return changeSignalMask(next<sigprocmask>("sigprocmask"), how, set, before);
}

int pthread_sigmask(int how, const sigset_t* set, sigset_t* before) noexcept {
  return changeSignalMask(next<pthread_sigmask>("pthread_sigmask"), how, set, before);
}
}
#pragma GCC visibility pop
