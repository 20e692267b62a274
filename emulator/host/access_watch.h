#pragma once

#include <span>

#include "emulator/host/host_stack.h"
#include "emulator/host/page_guard.h"
#include "emulator/host/watch_budget.h"

// Shows a listener what the program's own code does on guarded pages. The access faults, and the listener hears of it.
// If the page is still guarded then, it is opened for that one instruction.

namespace cudaemu::emulator {

struct HostAccess {
  enum class Kind : uint8_t {
    Instruction,  ///< It will come again for each access, until the guard is loosened.
    Bulk,         ///< A system call or a repeated instruction.
    Free,
  };

  HostRange range{};
  Kind kind = Kind::Instruction;
  bool writes = false;
  bool isAtomic = false;
  bool isInTightLoop = false;
  HostStack stack{};
};

/// It is called from signal handlers, one thread at a time. But the thread was touching CUDA's memory, so it may lock
/// and allocate.
class AccessListener {
 public:
  virtual ~AccessListener() = default;
  virtual void onHostAccess(const HostAccess& access) = 0;
  /// The emulator needs a borrowed page, which has no mirror.
  virtual void onDeviceAccess(uint64_t address) = 0;
  virtual bool isDeviceIdle() const = 0;
};

/// A process has one listener, for ever. Gives the reason why pages may not be guarded now, or null. Call it before
/// each time, since a debugger may come.
const char* startWatching(AccessListener& listener, HostRange window);
WatchBudget& watchBudget();
/// The current call has given the device borrowed memory. It will wait a little for the device to be done with it.
void noteBorrowing();

/// For a listener: the instruction that has faulted will find `value` in these bytes, which are at most 8 and have a
/// mirror. They get their own back after it. Nothing else may be running.
void showToFaultingInstruction(HostRange bytes, uint64_t value);
/// Whether the thread is in a call such as `cudaStreamQuery`.
bool isInCudaQuery();

/// The thread is in a call of CUDA's, so it stands for the device on borrowed pages.
class InsideCudaCall {
 public:
  explicit InsideCudaCall(const char* name);
  InsideCudaCall(const InsideCudaCall&) = delete;
  InsideCudaCall& operator=(const InsideCudaCall&) = delete;
  ~InsideCudaCall();
};

/// For what the program has done without a fault. It needs no constructor, and costs little where nothing is guarded.
void noteHostAccess(const char* call, HostRange range, bool writes, HostAccess::Kind kind = HostAccess::Kind::Bulk);

}  // namespace cudaemu::emulator
