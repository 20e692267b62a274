#include "emulator/host/fault_signals.h"

#include <dlfcn.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>

/// The C library's other name for `sigaction`, which nothing interposes.
extern "C" int __sigaction(int signal, const struct sigaction* action, struct sigaction* before) noexcept;

namespace cudaemu::emulator {
namespace {

constexpr std::array kFaultSignals{SIGSEGV, SIGTRAP, SIGSYS};

constinit std::atomic<FaultHandler> faultHandler = nullptr;
constinit std::array<struct sigaction, kFaultSignals.size()> programsActions{};
constinit std::atomic<bool> isActionInterposed = false;
constinit std::atomic<bool> hasSetAsynchronousHandler = false;
constinit std::atomic<bool> hasAnyThreadBlocked = false;
/// Bit n stands for `kFaultSignals[n]`.
constinit thread_local unsigned seeminglyBlocked = 0;

size_t indexOfSignal(int signal) {
  return static_cast<size_t>(std::ranges::find(kFaultSignals, signal) - kFaultSignals.begin());
}

/// Gives those that it held.
unsigned removeFaultSignals(sigset_t& set) {
  unsigned held = 0;
  for (size_t n = 0; n < kFaultSignals.size(); ++n) {
    if (sigismember(&set, kFaultSignals[n]) == 1) held |= 1U << n;
    sigdelset(&set, kFaultSignals[n]);
  }
  return held;
}

void setRealMask(int how, const sigset_t& set) {
  const std::array<long, 6> arguments{how, reinterpret_cast<long>(&set), 0, _NSIG / 8};
  makeSystemCall(SYS_rt_sigprocmask, arguments.data());
}

void actAsProgramWould(int signal, siginfo_t* info, ucontext_t& context) {
  struct sigaction& kept = programsActions[indexOfSignal(signal)];
  const struct sigaction action = kept;
  const bool isSent = info->si_code <= 0;
  if (action.sa_handler == SIG_IGN && isSent) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    const struct sigaction fatal{};
    __sigaction(signal, &fatal, nullptr);
    if (isSent || signal != SIGSEGV) raise(signal);  // A fault comes again by itself.
    return;
  }
  if ((static_cast<unsigned>(action.sa_flags) & SA_RESETHAND) != 0) kept.sa_handler = SIG_DFL;
  sigset_t mask = action.sa_mask;
  for (int each = 1; each < _NSIG; ++each) {
    if (sigismember(&context.uc_sigmask, each) == 1) sigaddset(&mask, each);
  }
  removeFaultSignals(mask);
  setRealMask(SIG_SETMASK, mask);
  (action.sa_flags & SA_SIGINFO) != 0 ? action.sa_sigaction(signal, info, &context) : action.sa_handler(signal);
}

void onFaultSignal(int signal, siginfo_t* info, void* context) {
  const int error = errno;
  const bool isOurs = faultHandler.load()(signal, *info, *static_cast<ucontext_t*>(context));
  errno = error;
  if (!isOurs) actAsProgramWould(signal, info, *static_cast<ucontext_t*>(context));
}

}  // namespace

bool takeFaultSignals(FaultHandler handler) {
  isActionInterposed = false;
  struct sigaction ours{};
  reinterpret_cast<decltype(&sigaction)>(dlsym(dlopen(nullptr, RTLD_LAZY), "sigaction"))(SIGUSR1, nullptr, &ours);
  if (!isActionInterposed) return false;
  ours.sa_sigaction = onFaultSignal;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART;
  sigfillset(&ours.sa_mask);
  removeFaultSignals(ours.sa_mask);
  sigset_t faults{};
  for (const int signal : kFaultSignals) __sigaction(signal, nullptr, &programsActions[indexOfSignal(signal)]);
  faultHandler = handler;
  for (const int signal : kFaultSignals) {
    __sigaction(signal, &ours, nullptr);
    sigaddset(&faults, signal);
  }
  setRealMask(SIG_UNBLOCK, faults);  // The process may have been started with them blocked.
  return true;
}

bool isFaultSignalTaken(int signal) { return faultHandler != nullptr && indexOfSignal(signal) != kFaultSignals.size(); }

bool hasAsynchronousHandler() { return hasSetAsynchronousHandler; }

const void* signalReturnCode() {
  struct sigaction ours{};
  __sigaction(SIGSEGV, nullptr, &ours);
  return reinterpret_cast<const void*>(ours.sa_restorer);
}

void noteSignalHandler(int signal, sighandler_t handler) {
  constexpr std::array kSynchronous{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};
  if (handler != SIG_DFL && handler != SIG_IGN && std::ranges::count(kSynchronous, signal) == 0)
    hasSetAsynchronousHandler = true;
}

int changeSignalAction(int signal, const struct sigaction* action, struct sigaction* before) {
  isActionInterposed = true;
  struct sigaction wanted = action != nullptr ? *action : decltype(wanted){};
  if (isFaultSignalTaken(signal)) {
    struct sigaction& kept = programsActions[indexOfSignal(signal)];
    if (before != nullptr) *before = kept;
    if (action != nullptr) kept = wanted;
    return 0;
  }
  noteSignalHandler(signal, wanted.sa_handler);
  removeFaultSignals(wanted.sa_mask);
  return __sigaction(signal, action != nullptr ? &wanted : nullptr, before);
}

int changeSignalMask(decltype(&pthread_sigmask) change, int how, const sigset_t* set, sigset_t* before) {
  sigset_t wanted = set != nullptr ? *set : sigset_t{};
  sigset_t harmless = wanted;
  const unsigned named = removeFaultSignals(harmless);
  if (const int failure = change(how, set == nullptr ? nullptr : how == SIG_UNBLOCK ? &wanted : &harmless, before))
    return failure;
  if (named != 0) hasAnyThreadBlocked = true;
  if (!hasAnyThreadBlocked) return 0;
  unsigned& blocked = seeminglyBlocked;
  for (size_t n = 0; before != nullptr && n < kFaultSignals.size(); ++n) {
    if ((blocked >> n & 1) != 0) sigaddset(before, kFaultSignals[n]);
  }
  if (set != nullptr) blocked = how == SIG_BLOCK ? blocked | named : how == SIG_UNBLOCK ? blocked & ~named : named;
  return 0;
}

long makeSystemCall(long number, const long* sixArguments) {
  register long fourth asm("r10") = sixArguments[3];
  register long fifth asm("r8") = sixArguments[4];
  register long sixth asm("r9") = sixArguments[5];
  asm volatile("syscall"
               : "+a"(number)
               : "D"(sixArguments[0]), "S"(sixArguments[1]), "d"(sixArguments[2]), "r"(fourth), "r"(fifth), "r"(sixth)
               : "rcx", "r11", "memory");
  constexpr long kLastError = 4095;
  if (number >= 0 || number < -kLastError) return number;
  errno = static_cast<int>(-number);
  return -1;
}

}  // namespace cudaemu::emulator
