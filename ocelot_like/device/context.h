#pragma once

#include <ranges>
#include <set>

#include "emulator/program/device.h"
#include "emulator/scheduling/operation.h"
#include "ocelot_like/device/object.h"

namespace cudaemu::emulator {
class Image;
}  // namespace cudaemu::emulator

namespace cudaemu::device {

class Module;
class Stream;
struct Function;
struct LoadedKernel;

/// One device's state for one user: the runtime's primary context, or one that the driver API made. Operations and
/// images refer to it, so it is only ever reset, never destroyed.
class Context : public Object {
 public:
  /// What a reset restores.
  struct Settings {
    bool isActive = false;
    bool isUsedByRuntime = false;  ///< The runtime holds a reference of its own.
    cudaFuncCache cachePreference = cudaFuncCachePreferNone;
    std::map<cudaLimit, size_t> limits{{cudaLimitPrintfFifoSize, 8'650'752},
                                       {cudaLimitDevRuntimePendingLaunchCount, 2048},
                                       {cudaLimitMaxL2FetchGranularity, 64},
                                       {cudaLimitPersistingL2CacheSize, 9'830'400}};
    std::set<cudaLimit> frozenLimits;  ///< The buffers that a launched kernel uses.
    std::set<int> peers;
  };

  explicit Context(int ordinal);

  static const std::vector<Context*>& all();
  static Context& create(int ordinal);
  /// Fails if there is no such device.
  static Context& primary(int ordinal);
  /// The calling thread's. A runtime call makes the primary context current if none is.
  static Context& currentEvenIfFaulty();
  /// Likewise, but fails with the sticky error, if there is one.
  static Context& current();
  /// As `current`, but a call of the driver may do without one, as its stream names a context.
  static void requireUsable();
  void makeCurrent();

  Stream& legacyStream() { return *legacy_; }
  /// The stream has new work. Until now its last operation was `before`.
  void noteWork(Stream& stream, const emulator::OperationPtr& before);
  /// The stream's queued work still counts as this context's.
  void remove(Stream& stream);
  /// Counts an operation that is in no stream as this context's work.
  void adopt(const emulator::OperationPtr& operation);
  /// What new work on the legacy stream must follow, beside that stream's own.
  void addBlockingWork(std::vector<emulator::OperationPtr>& operations) const;
  /// Whether any stream but this has been given work since the operation with that serial.
  bool hasWorkBeside(const Stream& stream, uint64_t serial) const;
  /// Its streams that are being captured.
  std::vector<Stream*> capturedStreams() const;
  /// A marker that follows all work so far.
  emulator::OperationPtr join();
  /// Waits for all work, and then `settle`s.
  void synchronize();
  /// After any wait: shows what kernels printed, and fails with any error that they met.
  void settle();
  cudaError_t stickyError() const;

  size_t limit(cudaLimit which) const;
  void setLimit(cudaLimit which, size_t value);
  void setFlags(unsigned wanted);
  void reset();

  emulator::Device device;
  unsigned flags = 0;
  unsigned retainCount = 0;
  bool isDestroyed = false;
  Settings settings;
  std::map<const Module*, std::shared_ptr<emulator::Image>> images;
  std::map<const Function*, std::shared_ptr<LoadedKernel>> kernels;

 private:
  /// By the serial of their last operations, so that thousands of idle ones cost nothing.
  using Streams = std::set<std::pair<uint64_t, const Stream*>>;

  std::ranges::subrange<Streams::const_iterator> streamsWithWorkAfter(uint64_t serial) const;

  Streams streams_;
  std::shared_ptr<Stream> legacy_;
  emulator::OperationPtr joined_;    ///< The latest `join`, or a later marker that also follows destroyed streams.
  uint64_t joinedSerial_ = 0;        ///< `joined_` follows all operations up to this one.
  emulator::OperationPtr orphaned_;  ///< Follows the work of destroyed blocking streams.
};

/// Fails unless `ordinal` names a device.
void requireDevice(int ordinal);

/// Submits an operation that does nothing but follow others.
emulator::OperationPtr submitMarker(std::span<const emulator::OperationPtr> predecessors, uint64_t stream = 0);

}  // namespace cudaemu::device
