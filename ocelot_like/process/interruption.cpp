#include "ocelot_like/process/interruption.h"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <thread>

#include "ocelot_like/process/exit.h"

/// Past our own `sigaction`, which would take the handler for the program's, and no longer watch its stack.
extern "C" int __sigaction(int signal, const struct sigaction* action, struct sigaction* before) noexcept;

// These are null outside Python.
extern "C" {
[[gnu::weak, gnu::visibility("default")]] int Py_IsInitialized();
[[gnu::weak, gnu::visibility("default")]] int PyGILState_Ensure();
[[gnu::weak, gnu::visibility("default")]] void PyGILState_Release(int state);
[[gnu::weak, gnu::visibility("default")]] void* PyImport_ImportModule(const char* name);
[[gnu::weak, gnu::visibility("default")]] void* PyObject_CallMethod(void* object, const char* name, const char* format,
                                                                    ...);
[[gnu::weak, gnu::visibility("default")]] int PyObject_IsTrue(void* object);
[[gnu::weak, gnu::visibility("default")]] void PyErr_Clear();
}

namespace cudaemu::process {
namespace {

constinit std::atomic<pid_t> holder = 0;  // A forked child has the handler, but no thread to speak for it.
constinit std::atomic<int> held = 0;
const pthread_t kMainThread = pthread_self();  // If a launcher has preloaded us.

/// The thread may hold a lock that the last words need, so it does not wait for ever.
void onEndingSignal(int signal) {
  held = signal;
  for (int naps = 0; naps < 30 && holder == getpid(); ++naps) {
    const timespec nap{0, 100'000'000};
    nanosleep(&nap, nullptr);
  }
  endBySignal(signal);
}

bool lockSoon(FILE* file) {
  for (int tries = 0; tries < 50; ++tries, std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    if (ftrylockfile(file) == 0) return true;
  }
  return false;
}

/// By name, since this library may have a C++ library of its own.
void flushCout() {
  void* stream = dlsym(RTLD_DEFAULT, "_ZSt4cout");
  const auto flush = reinterpret_cast<void* (*)(void*)>(dlsym(RTLD_DEFAULT, "_ZNSo5flushEv"));
  const bool isConstructed = stream != nullptr && *static_cast<void**>(stream) != nullptr;
  if (isConstructed && flush != nullptr) flush(stream);
}

}  // namespace

void holdEndingSignals() {
  holder = getpid();
  for (const int signal : {SIGINT, SIGTERM}) {
    struct sigaction action{};
    if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    action.sa_handler = onEndingSignal;
    action.sa_flags = SA_ONSTACK;  // The host check may have closed a page of the thread's own.
    __sigaction(signal, &action, nullptr);
  }
}

void releaseEndingSignals() { holder = 0; }

/// On a thread of its own, since the call that waits may keep the interpreter's lock.
void interruptStuckPython() try {
  if (Py_IsInitialized == nullptr || Py_IsInitialized() == 0) return;
  std::thread([] {
    const int state = PyGILState_Ensure();
    void* module = PyImport_ImportModule("cudaemu_interruption");
    void* isStuck = module == nullptr ? nullptr : PyObject_CallMethod(module, "is_stuck", "k", kMainThread);
    if (isStuck != nullptr && PyObject_IsTrue(isStuck) == 1) held = SIGINT;
    PyErr_Clear();
    PyGILState_Release(state);
  }).detach();
} catch (const std::system_error&) {  // A second Ctrl-C still ends it.
}

int heldSignal() { return held; }

void flushProgramsOutput() {
  if (!lockSoon(stdout)) return;
  flushCout();
  std::fflush(stdout);
  funlockfile(stdout);
  if (!lockSoon(stdin)) return;  // To flush all, the C library would wait for its reader.
  std::fflush(nullptr);
  funlockfile(stdin);
}

void endBySignal(int signal) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  std::signal(signal, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(signal);
  endProcess(128 + signal);
}

}  // namespace cudaemu::process
