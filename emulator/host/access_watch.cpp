#include "emulator/host/access_watch.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <unistd.h>
#include <unwind.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <utility>

#include "emulator/host/border_pages.h"
#include "emulator/host/fault_signals.h"
#include "emulator/host/faulting_instruction.h"
#include "emulator/host/mirror.h"
#include "emulator/host/other_threads.h"
#include "emulator/host/stack_walk.h"

extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_init();

namespace cudaemu::emulator {
namespace {

constexpr size_t kListenerStackBytes = 8 << 20;

constinit AccessListener* accessListener = nullptr;
constinit std::mutex listenerMutex;
constinit std::byte* listenerStack = nullptr;
constinit WatchBudget theWatchBudget;
/// What a signal costs outside its handler. A step measures it.
constinit std::atomic<int64_t> signalNanoseconds = 2000;

struct WatchedThread {
  /// An instruction may have two operands, each on two pages. A plain array has no destructor to register.
  alignas(OpenPages) std::array<std::array<std::byte, sizeof(OpenPages)>, 4> opened{};
  unsigned openedCount = 0;
  uint64_t openingsSeen = 0;
  int64_t steppedAt = 0;
  const char* call = "";
  HostRange stale;
  uint64_t fresh = 0;  ///< What belongs there.
  bool isStepping = false;
  bool closesBordersAfterStep = false;
  bool isInCall = false;
  bool hasBorrowed = false;
  bool isListening = false;

  void refresh() {
    if (!stale.isEmpty()) std::memcpy(mirrorOf(stale.begin), &fresh, stale.size());
    stale = {};
  }
  void closeOpened() {
    while (openedCount != 0) std::destroy_at(reinterpret_cast<OpenPages*>(opened[--openedCount].data()));
  }
  void open(HostRange page) {
    if (openedCount == opened.size()) closeOpened();
    new (opened[openedCount++].data()) OpenPages(page);
  }
};
constinit thread_local WatchedThread watchedThread;

/// The program's stack for signals is far too small for the making of a finding.
template <class Body>
void tellListener(Body body) {
  if (std::exchange(watchedThread.isListening, true)) return;
  {
    const std::scoped_lock lock(listenerMutex);
    callOnStack(&body, [](void* erased) { (*static_cast<Body*>(erased))(); }, listenerStack + kListenerStackBytes);
  }
  watchedThread.isListening = false;
}

bool isInCLibrary(const void* code) {
  Dl_info library{};
  Dl_info found{};
  static const void* const base = dladdr(gnu_get_libc_version(), &library) != 0 ? library.dli_fbase : nullptr;
  return dladdr(code, &found) != 0 && found.dli_fbase == base;
}

/// `strlen` and its kin read whole vectors, beyond the bytes that they were asked about.
HostRange meantToRead(const FaultingInstruction& instruction) {
  if (!instruction.isVector || instruction.read.isEmpty()) return instruction.read;
  static void* const copier = _Unwind_FindEnclosingFunction(static_cast<char*>(dlsym(RTLD_NEXT, "memmove")) + 1);
  auto* const code = const_cast<uint8_t*>(instruction.code);
  if (_Unwind_FindEnclosingFunction(code + 1) == copier || !isInCLibrary(code)) return instruction.read;
  return instruction.hasDisplacement ? HostRange{} : HostRange{instruction.read.begin, instruction.read.begin + 1};
}

void tellOf(const FaultingInstruction& instruction, uint64_t address) {
  tellListener([&] {
    // A lock of the C library's may sleep on its word, in a system call that nothing can interpose.
    if (instruction.isAtomic && isInCLibrary(instruction.code) && guardOn({address, address + 1}) != Guard::Nothing)
      exemptFromGuard(HostRange::pageAt(address));
    HostAccess access{.kind = instruction.isRepeated ? HostAccess::Kind::Bulk : HostAccess::Kind::Instruction,
                      .isAtomic = instruction.isAtomic,
                      .isInTightLoop = instruction.isInTightLoop(),
                      .stack = stackFrom("host code", instruction.code)};
    for (const bool writes : {false, true}) {
      if (!mayBeGuarded(writes ? instruction.written : instruction.read)) continue;
      access.range = writes ? instruction.written : meantToRead(instruction);
      if (access.range.isEmpty()) access.range = {address, address};
      access.writes = writes;
      accessListener->onHostAccess(access);
    }
  });
}

void step(ucontext_t& context, bool closesBorders) {
  setStepping(context, watchedThread.isStepping = true);
  watchedThread.closesBordersAfterStep |= closesBorders;
  watchedThread.steppedAt = steadyNanoseconds();
}

void closeBordersIfAffordable() {
  if (!watchedThread.isInCall && !theWatchBudget.isSpent()) closeBorders();
}

/// Traps, so that `onStep` does it. The return from a handler lets other signals in again without a system call of
/// ours.
void closeBordersInHandler() {
  watchedThread.closesBordersAfterStep = true;
  watchedThread.steppedAt = steadyNanoseconds();
  asm volatile("lea -128(%%rsp), %%rsp; pushfq; orq $0x100, (%%rsp); popfq; lea 128(%%rsp), %%rsp" ::: "memory", "cc");
}

bool onGuardFault(uint64_t address, ucontext_t& context) {
  const bool isBorder = isOnBorder(address);
  if (isBorder && !ownsBorders()) return usleep(100), true;  // One of our idle threads. The owner will open it.
  const bool hadBorders = openBorders();
  const bool writes = (context.uc_mcontext.gregs[REG_ERR] & 2) != 0;
  const HostRange byte{address, address + 1};
  if (!isBorder && !stops(guardOn(byte), writes)) {
    // Another thread may have opened the page since.
    return std::exchange(watchedThread.openingsSeen, guardOpenings()) != guardOpenings();
  }
  const FaultingInstruction instruction(context, address);
  const bool isDevice = (watchedThread.isInCall || isDeviceThread()) && (isBorder || isBorrowed(byte));
  {
    const WatchBudget::Charge charge(theWatchBudget, 1);
    theWatchBudget.spend(signalNanoseconds);
    if (isDevice && !isBorder) tellListener([&] { accessListener->onDeviceAccess(address); });
    if (!isDevice && (mayBeGuarded(instruction.read) || mayBeGuarded(instruction.written)))
      tellOf(instruction, address);
    if (!instruction.isRepeated) {
      const bool isGuarded = stops(guardOn(byte), writes);
      if (isGuarded) watchedThread.open(HostRange::pageAt(address));
      if (isGuarded || hadBorders || !watchedThread.stale.isEmpty()) step(context, hadBorders);
      return true;
    }
  }
  const OpenPages source(instruction.read);
  const OpenPages destination(instruction.written);
  instruction.finishRepetition(context);
  if (hadBorders) step(context, true);
  return true;
}

bool onStep(ucontext_t& context) {
  openBorders();
  WatchedThread& thread = watchedThread;
  if (thread.steppedAt == 0) return false;  // It has never been stepped, so the trap is the program's.
  setStepping(context, false);
  thread.refresh();
  {
    const WatchBudget::Charge charge(theWatchBudget, 2);
    constexpr int64_t kLongestSignal = 50'000;
    if (std::exchange(thread.isStepping, false))
      signalNanoseconds = std::min(steadyNanoseconds() - thread.steppedAt, kLongestSignal);
    theWatchBudget.spend(signalNanoseconds);
    thread.closeOpened();
  }
  if (std::exchange(thread.closesBordersAfterStep, false)) closeBordersIfAffordable();
  return true;
}

bool onWatchSignal(int signal, const siginfo_t& info, ucontext_t& context) {
  if (signal == SIGSEGV && info.si_code == SEGV_ACCERR)
    return onGuardFault(reinterpret_cast<uint64_t>(info.si_addr), context);
  if (signal == SIGTRAP && info.si_code == TRAP_TRACE) return onStep(context);
  openBorders();
  if (signal != SIGSYS || !isHeldSystemCall(info)) return false;
  if (repeatSystemCall(info, context)) step(context, true);
  return true;
}

/// A kernel may be waiting for the host, so the patience has an end.
void awaitIdleDevice() {
  static constinit std::atomic<int64_t> patience = 400'000'000;
  while (patience > 0 && !accessListener->isDeviceIdle()) {
    const int64_t start = steadyNanoseconds();
    usleep(20);
    patience -= steadyNanoseconds() - start;
  }
}

const char* takeSignalsFor(AccessListener& listener, HostRange window) {
  if (__tsan_init != nullptr) return "the program runs under ThreadSanitizer";
  listenerStack = mapZeros(kListenerStackBytes);
  if (listenerStack == nullptr) return "the host has no memory to spare";
  usleep(0);  // The loader must not have to bind it in a handler, when its own data may be closed.
  if (!takeFaultSignals(onWatchSignal)) return "libcudaemu.so was loaded late; link with it, or use cudaemu run";
  accessListener = &listener;
  setGuardedWindow(window);
  return nullptr;
}

}  // namespace

const char* startWatching(AccessListener& listener, HostRange window) {
  constexpr int64_t kLookEvery = 50'000'000;
  static constinit int64_t lookedAt = 0;
  static constinit bool wasTraced = false;
  if (const int64_t now = steadyNanoseconds(); lookedAt == 0 || now - lookedAt > kLookEvery) {
    lookedAt = now;
    wasTraced = isTraced();
  }
  if (wasTraced) return "a debugger is attached, which would stop at each access";
  static const char* const obstacle = takeSignalsFor(listener, window);
  return obstacle;
}

WatchBudget& watchBudget() { return theWatchBudget; }

void showToFaultingInstruction(HostRange bytes, uint64_t value) {
  watchedThread.refresh();
  watchedThread.stale = bytes;
  std::memcpy(&watchedThread.fresh, mirrorOf(bytes.begin), bytes.size());
  std::memcpy(mirrorOf(bytes.begin), &value, bytes.size());
}

bool isInCudaQuery() { return watchedThread.isInCall && std::strstr(watchedThread.call, "Query") != nullptr; }

void noteBorrowing() { watchedThread.hasBorrowed = true; }

InsideCudaCall::InsideCudaCall(const char* name) {
  watchedThread.call = name;
  watchedThread.isInCall = true;
  openBorders();
}

InsideCudaCall::~InsideCudaCall() {
  WatchedThread& thread = watchedThread;
  thread.isInCall = false;
  const bool hasBorrowed = std::exchange(thread.hasBorrowed, false);
  if (borrowedSlots() == 0 || (hasBorrowed ? theWatchBudget.isSpent() : !theWatchBudget.isAmple())) return;
  const int error = errno;
  if (hasBorrowed) awaitIdleDevice();
  const auto owns = [] {
    const WatchBudget::Charge charge(theWatchBudget, 2);
    return ownBorders();
  };
  const bool closes = accessListener->isDeviceIdle() && owns();
  errno = error;
  if (closes) closeBordersInHandler();
}

void noteHostAccess(const char* call, HostRange range, bool writes, HostAccess::Kind kind) {
  if (!mayBeGuarded(range) || isDeviceThread() || watchedThread.isInCall) return;
  const int error = errno;
  const bool hadBorders = openBorders();
  if (isBorrowed(range) || stops(guardOn(range), writes))
    tellListener([&] { accessListener->onHostAccess({range, kind, writes, false, false, stackFrom(call)}); });
  errno = error;
  if (hadBorders) closeBordersInHandler();
}

}  // namespace cudaemu::emulator
