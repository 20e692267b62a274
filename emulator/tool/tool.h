#pragma once

#include <memory>
#include <span>

#include "emulator/scheduling/operation.h"
#include "emulator/tool/code.h"
#include "emulator/tool/memory.h"

// How checkers, tracers, profilers and the debugger watch the emulator. A Tool lives as long as the machine, makes a
// LaunchObserver for each launch that it cares for, and that makes a BlockObserver for each resident block.

namespace cudaemu::emulator {

class BlockView;
class Launch;
class WarpView;
struct Trial;

/// What a tool wants from one instruction. What no tool wants costs nothing.
struct Subscription {
  enum class Delivery : uint8_t {
    None,
    Logged,     ///< In batches, through `onAccesses`. Much the cheaper.
    Immediate,  ///< Through `beforeAccess` and `afterAccess`, for what another worker can observe.
  };

  bool execution = false;        ///< `onInstruction`
  bool synchronisation = false;  ///< `onSynchronise`
  bool values = false;           ///< `Access::values`
  bool definedness = false;      ///< The engine follows unwritten values through it, for `onUndefinedUse`.
  std::array<Delivery, kPlaces> accesses{};
  bool tally = false;  ///< The engines count its executions, inline, in `Block::tallies`.
  /// By place, if not 0: the launch's screen gets notes of the accesses. Those of one sort may share a note.
  std::array<uint8_t, kPlaces> sorts{};

  Delivery& operator[](Place place) { return accesses[static_cast<size_t>(place)]; }
};

/// How often an instruction has been executed.
struct Tally {
  uint64_t warps = 0;
  uint64_t lanes = 0;     ///< The active ones, whether or not they passed its guard.
  uint64_t partings = 0;  ///< Executions in which its guard, or the index of a `brx`, told the lanes apart.
};

/// The device calls that led to an instruction. Equal paths within a block are one object, which outlasts the block.
struct CallPath {
  const Site* call;
  const CallPath* caller;  ///< Null in the kernel. The middle of a very deep path is left out.
  unsigned depth;
};

/// What ends an asynchronous access. The engine makes the access at once, but it is an actor of its own until then.
enum class Completion : uint8_t {
  None,       ///< It is not asynchronous.
  Group,      ///< A wait for its group, or an asynchronous arrival at an mbarrier.
  BulkGroup,  ///< `cp.async.bulk.wait_group`
  Mbarrier,   ///< The current phase of `Access::mbarrier`.
};

/// The valid part of a warp's access that falls in one allocation or variable.
struct Access {
  const Site* site;
  const CallPath* path;
  const Allocation* allocation;  ///< Null unless the place is Global.
  uint64_t base;                 ///< A generic address.
  const uint32_t* offsets;       ///< By lane, from `base`. Meaningless for lanes that take no part.
  /// What a store of up to 16 bytes writes, if asked for. Plane n holds bytes 4n to 4n + 3 of every lane.
  const PerLane<uint32_t>* values;
  Mask lanes;
  uint32_t size;  ///< Bytes per lane.
  uint16_t warp;
  Place place;
  AccessKind kind;
  Completion completion = Completion::None;
  uint32_t mbarrier = 0;  ///< A `.shared::cluster` address.
  bool hasMore = false;   ///< Other lanes of the same request follow, unless their addresses are invalid.
  /// Likewise what a bulk store writes, in immediate delivery. It has one lane, and whole units of 16 bytes.
  const std::byte* bulkValues = nullptr;

  uint64_t address(unsigned lane) const { return base + offsets[lane]; }
};

struct Synchronisation {
  enum class Kind : uint8_t {
    Warp,           ///< `lanes` met at a `bar.warp.sync`.
    Fence,          ///< `lanes` executed a fence; the site has its scope and ordering.
    BarrierArrive,  ///< `lanes` reached a CTA barrier.
    BarrierOpen,    ///< The barrier completed, and `warps` go on. Every block observer hears of it.
    ClusterArrive,  ///< `lanes` reached `barrier.cluster.arrive`.
    ClusterOpen,    ///< The cluster's barrier completed. One block hears of it, before any `ClusterWait`.
    ClusterWait,    ///< `lanes` pass `barrier.cluster.wait`.
    // An mbarrier's operations are not accesses. `barrier` is its `.shared::cluster` address.
    MbarrierInit,
    MbarrierArrive,       ///< `lanes` arrive, or change its transaction count.
    MbarrierRelease,      ///< The complete-tx operation of an `st.async` or `red.async` by `lanes`.
    MbarrierArriveAsync,  ///< The earlier `cp.async` or `tcgen05` operations of `lanes` arrive.
    MbarrierOpen,         ///< Its phase completed, after the arrival or the access that completed it.
    MbarrierWait,         ///< `lanes` found its latest phase complete.
    // The site says which sort of group.
    AsyncCommit,
    AsyncWait,  ///< `lanes` waited for all but their `barrier` newest groups. `wait_all` is a commit and a wait.
    // A tensor map has a proxy of its own. `address` says where it is.
    TensorMapAcquire,
    TensorMapRead,   ///< `lanes` start a copy that reads it. If the copy completes on an mbarrier, that is `barrier`.
    GridDependency,  ///< `lanes` executed a `griddepcontrol`; the site says which.
    /// `lanes` executed a `tcgen05` fence or wait, or else start an access to the `TensorRegion` in `address`.
    TensorMemory,
  };

  Kind kind = Kind::BarrierOpen;
  const Site* site = nullptr;
  const CallPath* path = nullptr;
  unsigned warp = 0;  ///< Meaningless when something opens.
  Mask lanes = 0;
  Mask exited = 0;  ///< Of those that a `bar.warp.sync` names.
  unsigned barrier = 0;
  uint32_t warps = 0;
  bool wholeBlock = false;  ///< Every live thread of the block waited.
  bool isInStep = false;    ///< And all are known to have waited at one instruction. The warps show no state.
  uint64_t address = 0;     ///< Generic.
};

/// Where a value that is not defined came from.
struct UndefinedOrigin {
  const Site* site = nullptr;  ///< A load or copy of unwritten bytes, or a shuffle from a lane that took no part.
  const CallPath* path = nullptr;
  const Allocation* allocation = nullptr;
  uint64_t address = 0;  ///< Generic. For a shuffle, the source lane.
  Dim3 block{};
  uint16_t thread = 0;
  uint16_t size = 0;
  Place place = Place::Global;
  bool isComputed = false;        ///< Arithmetic has been done on it since.
  bool isMultiplied = false;      ///< By a tensor core.
  bool isBallot = false;          ///< Each of its bits is a result of its own.
  bool isOfTensorMemory = false;  ///< Then the address is one of those.
  // After a copy, the first load of what it brought.
  uint16_t loadThread = 0;
  const Site* load = nullptr;
  const CallPath* loadPath = nullptr;
};

struct UndefinedUse {
  enum class Kind : uint8_t { Branch, Address, Atomic, Call, Store };

  Kind kind;
  const Site* site;
  unsigned lane;
  UndefinedOrigin origin;
};

/// Calls come from one worker at a time. One observer sees many blocks, one after another.
class BlockObserver {
 public:
  enum class Verdict : uint8_t { Proceed, Yield };

  virtual ~BlockObserver() = default;
  virtual void onStart(const BlockView& /*block*/) {}
  virtual void onEnd(const BlockView& /*block*/) {}
  /// Before `warp.active` execute the instruction. After `Yield`, others run, and this call is made again.
  virtual Verdict onInstruction(WarpView& /*warp*/, const Site& /*site*/) { return Verdict::Proceed; }
  /// The log, which may hold what other tools asked for too. It is drained before any synchronisation or strong
  /// immediate access is delivered. With `closesInterval`, all that the block does later is ordered after these.
  virtual void onAccesses(const BlockView& /*block*/, std::span<const Access> /*log*/, bool /*closesInterval*/) {}
  /// A tool may hold a lock from one of these calls to the next, so that its record changes with the memory.
  virtual void beforeAccess(const WarpView& /*warp*/, const Access& /*access*/) {}
  virtual void afterAccess(const WarpView& /*warp*/, const Access& /*access*/) {}
  virtual void onSynchronise(const BlockView& /*block*/, const Synchronisation& /*event*/) {}
};

/// Takes a launch one instruction at a time when it chooses, as a debugger does. Unlike a subscription, its choice is
/// made block by block and may change at any moment; the blocks that it leaves alone run at full speed.
class Supervisor {
 public:
  virtual ~Supervisor() = default;

  /// Asked as a block starts, and before each turn of its warps. A stepped block is interpreted, and each of its
  /// accesses reaches the tools before it is made.
  virtual bool wantsSteps(const BlockView& block) = 0;
  /// Before `warp.active` execute the instruction. `Yield` holds the whole warp until its next turn.
  virtual BlockObserver::Verdict onStep(WarpView& warp, const Site& site) = 0;
  /// Whether only one worker should take up the launch from now on.
  virtual bool isSerial() const = 0;
};

/// Workers call it concurrently, between `onStart` and `onEnd`.
class LaunchObserver {
 public:
  enum class Interest : uint8_t {
    AllBlocks,
    FirstBlocks,  ///< Blocks start one by one, in order, until it is satisfied.
    Satisfied,    ///< Once no block is resident, the rest may run without it, and at no cost for its subscriptions.
  };
  /// What it does if the launch is to run on trial; see `screen.h`.
  enum class Role : uint8_t {
    Forbids,
    Joins,    ///< It hears of no fault and no undefined use, as those end the trial.
    SitsOut,  ///< It hears nothing, unless the launch runs again without a trial.
  };

  virtual ~LaunchObserver() = default;
  /// It may add others to watch in its place.
  virtual Role roleIn(Trial& /*trial*/) { return Role::Forbids; }
  /// The trial that it joined is undone.
  virtual void onUndo() {}
  virtual Interest interest() const { return Interest::AllBlocks; }
  virtual void onStart() {}
  virtual void onEnd() {}
  virtual std::unique_ptr<BlockObserver> observeBlocks() { return nullptr; }
  /// A launch has at most one.
  virtual Supervisor* supervisor() { return nullptr; }
  virtual void onFault(const WarpView& /*warp*/, const Fault& /*fault*/) {}
  virtual void onUndefinedUse(const WarpView& /*warp*/, const UndefinedUse& /*use*/) {}
};

class Tool : public AllocationObserver, public OperationObserver {
 public:
  /// Called when a launch is made, in the order of the program's calls. Null leaves the launch unwatched.
  virtual std::unique_ptr<LaunchObserver> observe(const Launch& /*launch*/) { return nullptr; }
  /// The answers are kept for the kernel's later launches, until `revision` changes.
  virtual Subscription subscribe(const Kernel& /*kernel*/, const Site& /*site*/) { return {}; }
  virtual unsigned revision() const { return 0; }
  /// Whether every register must keep its value, and be writable, for as long as its function runs.
  virtual bool inspectsRegisters(const Kernel& /*kernel*/) { return false; }

  /// The program exits, and its device work has ended or never will.
  virtual void onExit() {}
};

}  // namespace cudaemu::emulator
