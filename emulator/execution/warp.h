#pragma once

#include <span>

#include "emulator/execution/call_stack.h"

namespace cudaemu::emulator {

class Block;
class Pacer;
class SpinProbe;
class UndefinedValues;

/// A `call`: where in the caller's frame its arguments and results lie. It is the `detail` of its op.
struct Call {
  std::vector<Extent> arguments;
  std::vector<Extent> results;
};

/// What each lane brought to its latest collective.
struct Exchange {
  template <class Lane>
  Lane* values() {
    return sizeof(Lane) == 4 ? reinterpret_cast<Lane*>(words.data()) : reinterpret_cast<Lane*>(doubles.data());
  }

  PerLane<uint32_t> words{};
  PerLane<uint64_t> doubles{};
  PerLane<Mask> members{};
  Mask predicate = 0;
};

/// A CTA barrier instruction, as one split executes it.
struct BarrierRequest {
  unsigned id = 0;
  unsigned threads = 0;  ///< 0 for the whole block.
  bool waits = true;     ///< False for `bar.arrive`.
  Mask votes = 0;        ///< For `bar.red`.
};

/// 32 threads and their state. The lanes are independent, as since Volta: each belongs to a split, and the deepest and
/// then earliest split always runs, which with `ptx::layOutBlocks` makes them reconverge.
class Warp final : public WarpView {
 public:
  Warp(Block& owner, unsigned number);

  /// Readies the warp for a new block.
  void start(Mask lanes);
  /// Runs until no split can.
  void run();
  /// Makes the splits that yielded ready again.
  void wake();

  // For another engine.

  /// Forgets all splits, and stands as if `chosen` were running. `schedule` can then queue splits anew.
  void adopt(Mask living, Mask chosen);
  /// Likewise in any frame, whose registers that engine keeps at `registers`.
  void standIn(Frame& frame, std::byte* registers, Mask chosen);
  /// Queues a split, or merges it with one that stands at the same place.
  void add(const Split& split);
  /// The frame of a call, with no room in local memory and no arguments yet.
  Frame& push(Frame& caller, const Op& call, const DecodedRoutine& callee, Mask chosen);
  /// The most that a frame's `stackBytes` may be.
  uint64_t stackLimit() const;
  /// The next back edge yields.
  void yieldSoon();
  /// The splits that have yielded are not woken until the others have had their turn.
  void hold() { isHeld_ = true; }
  void exitAll();

  // Registers, for handlers.

  void setPredicate(Slot slot, Mask value) const { *lanes<Mask>(slot) ^= (*lanes<Mask>(slot) ^ value) & active; }
  /// Whether a result may be written to all 32 lanes of `slot`.
  bool mayOverwrite(Slot slot) const { return writable_ == kAllLanes || slot.isScratch(); }
  void activate(Mask chosen) {
    active = chosen;
    writable_ = chosen | ~frame_->lanes;
  }

  // Control flow, for handlers. Each of these that returns an op gives what the handler should return.

  /// Goes on to a later op. A jump from each handler to the next is predicted far better than one call in a loop.
  [[gnu::always_inline]] const Op* proceed(const Op* next) { return next < horizon_ ? next->run(*next, *this) : next; }
  /// Runs the ops from `op` until control reaches `end` or passes it, and returns where it then stands.
  const Op* runUntil(const Op* op, const Op* end);
  /// Parts `chosen` from the active lanes, to go on at a later op.
  void sendAhead(Mask chosen, const Op* target);
  /// Ends the active lanes' turn, and queues `chosen` at any op of this function.
  void schedule(Mask chosen, const Op* target) { add({frame_, target, chosen, Split::State::Ready, 0}); }
  const Op* loopBack(const Op* target) { return --budget_ != 0 ? target : renewBudget(target); }
  /// The back edge of a loop that only waits, which counts for many.
  const Op* spinBack(const Op* target);
  const Op* yield(const Op* resumeAt);
  void notePolling() { polled_ = true; }
  /// Queues `chosen` at the start of `callee`. False if that overflows the stack, which fails the launch.
  bool enter(const Op& call, const DecodedRoutine& callee, Mask chosen);
  const Op* leave();
  const Op* exit();
  /// Waits until each active lane's `members` have come to a collective with the same key. Then `op.next()` runs for
  /// every split among them, before any goes further.
  const Op* rendezvous(const Op& op, uint16_t key, const Mask* members);
  const Op* arrive(const Op& op, const BarrierRequest& request);
  /// Waits until `release(barrier)`, and then goes on at `op.next()`.
  const Op* park(const Op& op, unsigned barrier);
  /// Reports a fault in the active lanes that ends the launch.
  const Op* fail(const Op& op, FaultKind kind, std::string detail = {});
  /// Reports any fault. Returns whether the launch goes on.
  bool report(const Fault& fault);
  /// Fails the launch's trial, and ends the warp's turn after the current instruction.
  void abandonTrial();
  Synchronisation eventAt(const Site& site, Synchronisation::Kind kind, Mask chosen) const;
  /// Wakes the splits that wait at a barrier.
  void release(unsigned barrier);

  // With these two `rendezvous` keys the splits are only released, and no op is run for them.
  /// For instructions that need the whole warp at one op: the splits merge there.
  static constexpr uint16_t kConverge = 0;
  /// Tools see it as `Synchronisation::Kind::Warp`.
  static constexpr uint16_t kWarpSync = 1;

  /// Lengthens the current frame, as `alloca` does. False if that overflows the stack, which fails the launch.
  bool growFrame(const Op& op, uint64_t end);

  std::span<const Split> splits() const override { return {splits_.data(), splitCount_}; }
  Mask membersOf(unsigned lane) const override { return exchange.members[lane]; }
  std::optional<Poll> latestPoll() const override;
  std::byte* localMemory() override { return stack.memory(); }
  ValidRange rangeAt(uint64_t address) override;
  bool peek(unsigned lane, uint64_t address, void* data, size_t size) override;
  void markWritten(uint64_t address, size_t size) override;

  /// Whether the warp must go one instruction at a time, which only the interpreter does.
  bool isStepped() const { return holdsUndefined || isSupervised_ || probe != nullptr || pacer != nullptr; }
  /// Whether the launch's supervisor hears of each instruction, from the next on.
  void supervise(bool isOn) {
    isSupervised_ = isOn;
    limit_ = horizon_ = nullptr;
  }
  /// Sets `holdsUndefined`, and ends the running split's fast loop.
  void holdUndefined() {
    holdsUndefined = true;
    limit_ = horizon_ = nullptr;
  }

 private:
  const Op* horizon_ = nullptr;  ///< `proceed` returns here at the latest, which bounds the stack without tail calls.
  Mask writable_ = 0;

 public:
  Block& block;  ///< The view's, whole.
  Mask carry = 0;
  uint32_t barrierVotes = 0;  ///< Of the last barrier: the true predicates, and the threads that gave one.
  uint32_t barrierVoters = 0;
  const Mbarrier* signalled = nullptr;  ///< By the latest asynchronous operation that it started, until it waits there.
  bool holdsUndefined = false;          ///< A live register has bits that were never written.
  Pacer* pacer = nullptr;               ///< Its cluster's.
  std::shared_ptr<SpinProbe> probe;     ///< Set while the launch is suspected of a deadlock.
  std::shared_ptr<UndefinedValues> undefined;  ///< Null unless the program tracks definedness.

 private:
  Split remove(unsigned position);
  const Op* pick();
  const Op* step(const Op* op);
  Status resumeHeld();
  void select(const Split& split);
  const Op* renewBudget(const Op* target);
  bool reserveStack(const Op& op, const Frame& frame);
  void copyLocal(uint32_t to, uint32_t from, uint32_t bytes, Mask chosen);
  Mask lanesIn(Split::State state, uint16_t key) const;
  void completeCollectives(uint16_t key);
  void completeArrival(uint16_t barrier);
  void announceWarpSync(const Site* site, Mask met);

  const Op* limit_ = nullptr;  ///< The running split stops here, to merge with another or to let it go first.
  uint32_t budget_ = 0;
  uint32_t quietBudgets_ = 0;
  bool polled_ = false;
  bool pauses_ = false;  ///< It ends its turn while still ready, so that another engine may take it.
  bool isSupervised_ = false;
  unsigned splitCount_ = 0;
  BarrierRequest request_;
  std::array<Split, kWarpSize> splits_;

 public:
  /// Holds a result until it is blended into its register.
  PerLane<uint64_t> unblended;
  Exchange exchange;
  CallStack stack;
};

}  // namespace cudaemu::emulator
