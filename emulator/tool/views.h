#pragma once

#include <map>
#include <optional>
#include <ranges>

#include "emulator/program/register_map.h"
#include "emulator/tool/launch.h"

// What a tool sees of running clusters, blocks and warps. The classes of `execution/` add how they run.

namespace cudaemu::emulator {

struct Mbarrier;

struct TensorMemory;

/// One activation of a function, shared by the lanes that made the call together.
struct Frame {
  const DecodedRoutine* routine = nullptr;
  Frame* caller = nullptr;
  const Op* call = nullptr;
  const CallPath* path = nullptr;
  Mask lanes = 0;  ///< Those in it or in its callees.
  uint32_t depth = 0;
  uint32_t base = 0;  ///< In local memory.
  uint32_t end = 0;
  uint32_t stackBytes = 0;  ///< What a GPU's stack would hold.
  Buffer registers;

  uint32_t addressableBegin() const { return base + routine->routine->addressableBegin; }
};

/// Lanes that stand at the same op of the same frame.
struct Split {
  enum class State : uint8_t {
    Ready,
    Yielded,     ///< Ready, once everything else has had a turn.
    Collective,  ///< Waits for other lanes; `op` computes its result.
    Arriving,    ///< Waits for the rest of the warp to reach barrier `key`.
    Barrier,     ///< Waits for other warps at barrier `key`.
  };

  /// The instruction at which it is parked, or that it runs next.
  const Site& site() const { return *op[state == State::Ready || state == State::Yielded ? 0 : -1].site; }

  Frame* frame;
  const Op* op;
  Mask lanes;
  State state;
  uint16_t key;  ///< Only lanes with equal keys can meet.
};

/// Local memory is interleaved: word n of all lanes, then word n + 1.
inline constexpr uint32_t kLocalWordStride = 4 * kWarpSize;

/// The valid bytes around an address: an allocation, a shared variable, a local array, a frame or the parameters.
struct ValidRange {
  uint64_t base = 0;  ///< Generic.
  uint64_t size = 0;
  /// What `base` stands for. For local memory, where the warp's interleaved words begin.
  std::byte* bytes = nullptr;
  const Allocation* allocation = nullptr;
  Place place = Place::Global;

  bool contains(uint64_t address, uint64_t length) const {
    return address - base < size && length <= size - (address - base);
  }
  /// Whether `kLoadSlack` bytes past its end may be read.
  bool hasSlack() const { return allocation == nullptr || allocation->kind != MemoryKind::Registered; }
  /// The byte at `address`, as `lane` sees it. In local memory only the rest of its word follows.
  std::byte* locate(uint64_t address, unsigned lane) const {
    if (place != Place::Local) return bytes + (address - base);
    const uint64_t offset = untagged(address) - kLocalWindow;
    return bytes + offset / 4 * kLocalWordStride + size_t{lane} * 4 + offset % 4;
  }
};

/// A read with which a spinning warp looks for news.
struct Poll {
  const Site* site = nullptr;
  const CallPath* path = nullptr;
  uint64_t address = 0;  ///< Generic. That of its first lane.
};

inline constexpr auto kDereference = [](auto* pointer) -> auto& { return *pointer; };

class ClusterView {
 public:
  uint64_t number() const { return number_; }
  /// By rank.
  auto blocks() const { return std::views::transform(std::span(blockViews_), kDereference); }
  /// Something has happened, so warps that yielded are worth another turn at once.
  void noteProgress() { progressed_ = true; }

  /// The bytes that each mbarrier has been told to expect in its phase. Its own word has only the balance.
  std::map<const Mbarrier*, int64_t> expectedBytes;

 protected:
  uint64_t number_ = 0;
  std::vector<BlockView*> blockViews_;
  bool progressed_ = false;
};

class BlockView {
 public:
  static constexpr unsigned kBarriers = 16;
  // The `Split::key` of lanes that wait at `barrier.cluster`, and at `wgmma.wait_group`.
  static constexpr unsigned kClusterBarrier = kBarriers;
  static constexpr unsigned kWarpgroupBarrier = kBarriers + 1;
  // Likewise of those that wait for columns of tensor memory, and for the other block of their pair.
  static constexpr unsigned kColumnsBarrier = kBarriers + 2;
  static constexpr unsigned kPeerBarrier = kBarriers + 3;

  struct Barrier {
    uint32_t arrived = 0;  ///< Bit n stands for warp n.
    uint32_t waiting = 0;
    unsigned arrivals = 0;
    unsigned threads = 0;  ///< 0 for the whole block.
    uint32_t votes = 0;
    uint32_t voters = 0;
  };

  Dim3 index() const { return index_; }
  auto warps() const { return std::views::transform(std::span(warpViews_), kDereference); }
  uint32_t liveWarps() const { return liveWarps_; }
  Mask initialLanes(unsigned warp) const {
    return lowLanes(launch.config().block.volume() - uint64_t{warp} * kWarpSize);
  }
  const Barrier& barrier(unsigned id) const { return barriers_[id]; }
  std::byte* shared() { return shared_.data(); }
  const std::byte* shared() const { return shared_.data(); }
  /// What `onAccesses` will be given first, for a tool that must see it before an immediate access.
  virtual std::span<const Access> pendingLog() const = 0;

  // For the launch's supervisor.

  /// Asks it again whether it wants steps.
  virtual void consultSupervisor() = 0;
  bool isSupervised() const { return isSupervised_; }
  /// While it is, the warps do not show their state.
  bool isInOtherEngine() const { return isInOtherEngine_; }

  Launch& launch;
  ClusterView& cluster;
  const unsigned rank;
  std::vector<Tally> tallies;                  ///< Summed over all the blocks that have run in this place.
  std::shared_ptr<TensorMemory> tensorMemory;  ///< Null until an instruction needs it.

 protected:
  BlockView(Launch& owner, ClusterView& group, unsigned rankInCluster)
      : launch(owner), cluster(group), rank(rankInCluster) {}
  ~BlockView() = default;

  Buffer shared_;
  Dim3 index_;
  uint32_t liveWarps_ = 0;
  bool isSupervised_ = false;
  bool isInOtherEngine_ = false;
  std::vector<WarpView*> warpViews_;
  std::array<Barrier, kBarriers> barriers_;
};

class WarpView {
 public:
  enum class Status : uint8_t {
    Ready,
    Yielded,  ///< It can run, but probably waits for others.
    Parked,   ///< Only another warp can wake it.
    Done,
  };

  Launch& launch() const { return block.launch; }
  Dim3 threadIndex(unsigned lane) const { return launch().config().block.locate(index * kWarpSize + lane); }
  Mask alive() const { return alive_; }
  Status status() const { return status_; }
  /// Whether the supervisor or the scheduling policy ended its last turn.
  bool isHeld() const { return isHeld_; }
  /// That of the running split.
  Frame& frame() const { return *frame_; }
  /// Every split but the running one.
  virtual std::span<const Split> splits() const = 0;
  /// The lanes that `lane` named at its latest collective.
  virtual Mask membersOf(unsigned lane) const = 0;
  /// Nothing unless the launch is suspected of a deadlock. The site is null if the warp has read no memory since.
  virtual std::optional<Poll> latestPoll() const = 0;

  // Registers of the running split.

  template <class T>
  T* lanes(Slot slot) const {
    return reinterpret_cast<T*>(banks_[slot.bits() & 3] + slot.bits());
  }
  Mask predicate(Slot slot) const { return *lanes<Mask>(slot); }

  // Memory, by generic address. No tool observes these, and they never fault.

  virtual std::byte* localMemory() = 0;
  /// The range nearest to an address, which need not contain it. It is empty if none is near.
  virtual ValidRange rangeAt(uint64_t address) = 0;
  /// False if the bytes are not valid.
  virtual bool peek(unsigned lane, uint64_t address, void* data, size_t size) = 0;
  /// Makes valid global or shared bytes count as initialised.
  virtual void markWritten(uint64_t address, size_t size) = 0;

  Mask active = 0;
  const unsigned index;
  BlockView& block;

 protected:
  WarpView(BlockView& owner, unsigned number) : index(number), block(owner) {}
  WarpView(WarpView&&) = default;
  ~WarpView() = default;

  std::array<std::byte*, 4> banks_{};
  Frame* frame_ = nullptr;
  Mask alive_ = 0;
  Status status_ = Status::Done;
  bool isHeld_ = false;
};

// Registers by their PTX names, just before the running split executes an instruction that reads them.

/// The low 64 bits of a register or an integer in one lane. A predicate is 0 or 1, and anything else 0.
inline uint64_t valueIn(const WarpView& warp, const ptx::Operand& operand, unsigned lane) {
  if (!operand.is(ptx::Operand::Kind::Register))
    return operand.isImmediate() ? static_cast<uint64_t>(operand.value) : 0;
  const DecodedRoutine& routine = *warp.frame().routine;
  const Slot slot = routine.slots[operand.index];
  const ptx::Type type = routine.routine->code.registerTypes[operand.index];
  switch (widthOf(type)) {
    case Width::Predicate: return hasLane(warp.predicate(slot), lane) != operand.negated ? 1 : 0;
    case Width::Word: return warp.lanes<uint32_t>(slot)[lane] & ~0U >> (32 - ptx::bitsOf(type));
    default: return warp.lanes<uint64_t>(slot)[lane];
  }
}

/// The active lanes that the instruction's guard lets through.
inline Mask executingLanes(const WarpView& warp, const ptx::Instruction& instruction) {
  if (!instruction.isGuarded()) return warp.active;
  const Mask guard = warp.predicate(warp.frame().routine->slots[instruction.guard]);
  return warp.active & (instruction.guardNegated ? ~guard : guard);
}

inline uint32_t positionOf(const WarpView& warp, const Site& site) { return site.id - warp.frame().routine->firstSite; }

}  // namespace cudaemu::emulator
