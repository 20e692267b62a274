#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "emulator/program/fault.h"
#include "emulator/program/local_arrays.h"

namespace cudaemu::emulator {

class AddressSpace;
class BuiltinCall;
class Engine;
class Scheduler;
class Tool;
class WarpView;
struct InstructionSet;

/// A function that device code imports. It serves all the lanes of one call.
using Builtin = void (*)(BuiltinCall&);

/// What all devices share.
struct Machine {
  AddressSpace& memory;
  Scheduler& scheduler;
  const std::vector<Tool*>& tools;
  const InstructionSet& instructions;
  uint64_t seed = 0;          ///< Chooses the order of blocks and warps.
  double timeoutSeconds = 0;  ///< For one launch; 0 for none.
  /// Imports that the host layer supplies, beside `vprintf`, `malloc` and their kin.
  std::map<std::string, Builtin, std::less<>> builtins{};
  Engine* engine = nullptr;  ///< Beside the interpreter.
  /// Reads debug information. Without it, local memory has only the bounds of its frames.
  LocalArraysByFunction (*findLocalArrays)(const ptx::Module&) = nullptr;
  bool isHostile = false;  ///< Whether threads that synchronise go in an order that is meant to expose their bugs.
  /// Told of a warp that waits while only the host can change anything, or else of one that has deadlocked.
  std::function<void(const WarpView& warp, bool isDeadlocked)> onLongWait{};
};

/// The facts about a GPU model that running code can observe.
struct DeviceShape {
  unsigned multiprocessors = 132;
  unsigned warpsPerMultiprocessor = 64;
  unsigned blocksPerMultiprocessor = 32;
  unsigned clockKilohertz = 1'980'000;
};

class Device {
 public:
  Device(Machine& owner, int number, DeviceShape model) : machine(owner), ordinal(number), shape(model) {}

  Machine& machine;
  const int ordinal;
  const DeviceShape shape;
  std::atomic<uint64_t> stackLimit = 1024;  ///< Bytes per thread.
  std::atomic<uint64_t> heapLimit = 8 << 20;
  std::atomic<uint64_t> launches = 0;

  /// The first fault that ended a launch. While there is one, the device's operations do nothing.
  FaultKind fault() const { return fault_.load(std::memory_order_relaxed); }
  void setFault(FaultKind kind) {
    FaultKind none = FaultKind::None;
    fault_.compare_exchange_strong(none, kind);
  }
  void clearFault() { fault_ = FaultKind::None; }

  /// As on a GPU, what kernels print waits here for the host to synchronise.
  void print(std::string_view text);
  void flushPrinted();

 private:
  std::atomic<FaultKind> fault_ = FaultKind::None;
  std::mutex printMutex_;
  std::string printed_;
};

}  // namespace cudaemu::emulator
