#include "emulator/host/border_pages.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <optional>

#include "emulator/host/fault_signals.h"
#include "emulator/host/linux_numbers.h"
#include "emulator/host/other_threads.h"
#include "emulator/host/page_guard.h"
#include "emulator/host/signals_blocked.h"
#include "emulator/host/stack_walk.h"

namespace cudaemu::emulator {
namespace {

constexpr size_t kSignalStackBytes = 256 << 10;

constinit std::atomic<pthread_t> borderOwner{};
constinit std::array<Borrowed, 8> borders{};
constinit std::atomic<size_t> borderCount = 0;
constinit volatile char systemCallFilter = SYSCALL_DISPATCH_FILTER_ALLOW;
constinit HostRange ownersStack;

/// A handler needs a stack when the thread's own is closed.
bool provideSignalStack() {
  stack_t stack{};
  if (sigaltstack(nullptr, &stack) == 0 && (stack.ss_flags & SS_DISABLE) == 0) return true;
  stack = {mapZeros(kSignalStackBytes), 0, kSignalStackBytes};
  return stack.ss_sp != nullptr && sigaltstack(&stack, nullptr) == 0;
}

bool mayClose(HostRange page) {
  // Handlers need the thread's own variables, and Linux must be able to put a signal's frame on the stack.
  const HostRange threadsOwn = HostRange::of(&errno, 1).with({pthread_self(), pthread_self() + kPageSize});
  return !page.meets(threadsOwn) && !(page.meets(ownersStack) && hasAsynchronousHandler());
}

void listBorders() {
  size_t count = 0;
  for (unsigned slot = 0; slot < borrowedSlots(); ++slot) {
    const auto [range, guard] = borrowedAt(slot);
    for (const uint64_t edge : {range.begin, range.end}) {
      const HostRange page = HostRange::pageAt(edge);
      if (edge % kPageSize == 0 || !mayClose(page)) continue;
      const auto known = std::find_if(borders.begin(), borders.begin() + count,
                                      [&](const Borrowed& each) { return each.range == page; });
      if (known != borders.begin() + count) {
        known->guard = std::max(known->guard, guard);
      } else if (count < borders.size()) {
        borders[count++] = {page, guard};
      }
    }
  }
  borderCount = count;
}

}  // namespace

bool ownBorders() {
  bool hasBorders = false;
  for (unsigned slot = 0; slot < borrowedSlots(); ++slot)
    hasBorders |= borrowedAt(slot).range != borrowedAt(slot).range.pagesAround();
  if (!hasBorders || !isProgramsOnlyThread() || !provideSignalStack()) return false;
  if (ownsBorders()) return true;
  constexpr unsigned long kReturnCodeBytes = 16;
  if (prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, signalReturnCode(), kReturnCodeBytes,
            &systemCallFilter) != 0)
    return false;
  ownersStack = stackOfThisThread();
  borderOwner = pthread_self();
  return true;
}

bool ownsBorders() { return borderOwner == pthread_self(); }

void closeBorders() {
  // Closing the stack's page would fault in the middle of this, so it is done on another.
  static std::byte* const stack = mapZeros(kSignalStackBytes);
  const auto close = [](void* /*unused*/) {
    listBorders();
    for (size_t n = 0; n < borderCount; ++n)
      mprotect(borders[n].range.start(), kPageSize, borders[n].guard == Guard::Writes ? PROT_READ : PROT_NONE);
    if (borderCount != 0) systemCallFilter = SYSCALL_DISPATCH_FILTER_BLOCK;
  };
  if (stack != nullptr) callOnStack(nullptr, close, stack + kSignalStackBytes);
}

bool openBorders() {
  if (borderCount == 0 || !ownsBorders()) return false;
  systemCallFilter = SYSCALL_DISPATCH_FILTER_ALLOW;
  std::optional<SignalsBlocked> blocked;  // A handler that touched a border would close them again, half way.
  if (hasAsynchronousHandler()) blocked.emplace();
  for (size_t n = 0; n < borderCount; ++n) mprotect(borders[n].range.start(), kPageSize, PROT_READ | PROT_WRITE);
  noteGuardOpening();
  borderCount = 0;
  return true;
}

bool isOnBorder(uint64_t address) {
  return std::any_of(borders.begin(), borders.begin() + borderCount,
                     [&](const Borrowed& each) { return each.range.holds(address); });
}

bool isHeldSystemCall(const siginfo_t& info) {
  constexpr int kUserDispatch = 2;
  return info.si_code == kUserDispatch && ownsBorders();
}

bool repeatSystemCall(const siginfo_t& info, ucontext_t& context) {
  constexpr greg_t kInstructionBytes = 2;
  context.uc_mcontext.gregs[REG_RIP] -= kInstructionBytes;
  context.uc_mcontext.gregs[REG_RAX] = info.si_syscall;
  constexpr std::array kUnsettling{SYS_clone,        SYS_clone3,       SYS_fork,        SYS_vfork,
                                   SYS_execve,       SYS_execveat,     SYS_exit,        SYS_rt_sigprocmask,
                                   SYS_rt_sigreturn, SYS_rt_sigaction, SYS_sigaltstack, SYS_mprotect};
  return std::ranges::count(kUnsettling, info.si_syscall) == 0;
}

}  // namespace cudaemu::emulator
