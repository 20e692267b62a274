// `mbarrier` (PTX ISA 9.7.13.15).

#include <fmt/core.h>

#include "emulator/execution/cluster.h"
#include "emulator/execution/grid.h"
#include "emulator/execution/operands.h"
#include "emulator/execution/pacer.h"
#include "emulator/execution/ranges.h"
#include "emulator/instructions/async/async.h"
#include "emulator/tool/mbarrier.h"

namespace cudaemu::emulator {
namespace {

using Event = Synchronisation::Kind;
using ptx::Opcode;

constexpr int64_t kMostCount = (1 << 20) - 1;

/// What one lane does to an mbarrier. The counts apply in this order.
struct Change {
  int64_t transactions = 0;
  int64_t drops = 0;
  int64_t arrivals = 0;
  bool mayComplete = true;
};

/// One lane's hold on an mbarrier. A misuse is reported, and then has no effect.
class Use {
 public:
  Use(Warp& warp, const Site& site, unsigned lane, uint64_t address)
      : warp_(warp), site_(site), lane_(lane), address_(address) {
    const ValidRange range = findRange(warp, address);
    if (!range.contains(address, 8) || address % 8 != 0) {
      goesOn_ = reportBadAccess(warp, {&site, AccessKind::Atomic, site.mnemonic().space(), 8, 8}, lane, address);
    } else if (range.place != Place::Shared) {
      goesOn_ =
          warp.report({FaultKind::IllegalInstruction, &site, laneBit(lane), "its mbarrier is not in shared memory"});
    } else {
      object_ = reinterpret_cast<Mbarrier*>(range.locate(address, lane));
    }
  }

  bool goesOn() const { return goesOn_; }

  void initialise(uint32_t count) {
    if (count == 0 || count > kMostCount) return complain(fmt::format("its count of {} is out of range", count));
    if (object_ == nullptr) return;
    *object_ = {Mbarrier::kValid, count, count, 0, 0};
    warp_.block.cluster.expectedBytes.erase(object_);
    announce(warp_, site_, Event::MbarrierInit, laneBit(lane_), static_cast<uint32_t>(address_));
  }

  /// Null unless it holds a valid object.
  Mbarrier* get() {
    if (object_ == nullptr || object_->tag == Mbarrier::kValid) return object_;
    complain("no mbarrier.init has initialised its mbarrier");
    return nullptr;
  }

  /// Returns whether that completes the phase. The caller then calls `open`.
  bool apply(const Change& change) {
    Mbarrier* object = get();
    if (object == nullptr) return false;
    const int64_t transactions = object->transactions + change.transactions;
    const int64_t pending = static_cast<int64_t>(object->pending) - change.arrivals;
    const bool completes = pending == 0 && transactions == 0;
    if (std::abs(transactions) > kMostCount) {
      complain(fmt::format("it takes the transaction count to {}, which is out of range", transactions));
    } else if (pending < 0) {
      complain(fmt::format("it counts {} arrivals where only {} are pending", change.arrivals, +object->pending));
    } else if (completes && !change.mayComplete) {
      complain("it completes a phase in spite of .noComplete");
    } else {
      if (change.transactions > 0) warp_.block.cluster.expectedBytes[object] += change.transactions;
      object->transactions = transactions;
      object->expected -= static_cast<uint64_t>(change.drops);
      object->pending = static_cast<uint64_t>(pending);
      return completes;
    }
    return false;
  }

  /// Remembers a signal to an mbarrier of the warp's own block.
  void noteSignal() const {
    if (rankIn(static_cast<uint32_t>(address_), warp_.block.rank) == warp_.block.rank) warp_.signalled = object_;
  }

  void open() {
    object_->pending = object_->expected;
    object_->phase ^= 1;
    warp_.block.cluster.expectedBytes.erase(object_);
    warp_.block.cluster.noteProgress();
    if (const Watchers watchers = warp_.launch().program().synchronisationWatchers; watchers != 0)
      warp_.block.announce({.kind = Event::MbarrierOpen, .barrier = static_cast<uint32_t>(address_)}, watchers);
  }

 private:
  void complain(std::string why) {
    warp_.report({.kind = FaultKind::InvalidSync,
                  .site = &site_,
                  .lanes = laneBit(lane_),
                  .detail = std::move(why),
                  .space = ptx::Space::Shared,
                  .address = address_,
                  .size = 8});
    object_ = nullptr;
  }

  Warp& warp_;
  const Site& site_;
  unsigned lane_;
  uint64_t address_;
  Mbarrier* object_ = nullptr;
  bool goesOn_ = true;
};

/// The lanes among `lanes` that name the same mbarrier as the first.
Mask firstGroup(const PerLane<uint64_t>& addresses, Mask lanes) {
  Mask group = 0;
  for (const unsigned lane : LanesOf{lanes})
    group |= addresses[lane] == addresses[firstLane(lanes)] ? laneBit(lane) : 0;
  return group;
}

/// `init` and `inval`.
struct Reset {
  AddressOperand address;
  std::optional<Slot> count;

  bool run(const Op& op, Warp& warp) const {
    for (const unsigned lane : LanesOf{warp.active}) {
      Use use(warp, *op.site, lane, addressIn(warp, address, lane));
      if (!use.goesOn()) return false;
      if (count) {
        use.initialise(wordIn(warp, *count, lane));
      } else if (Mbarrier* object = use.get()) {
        *object = {};
      }
    }
    return true;
  }
};

/// The arrivals, `expect_tx` and `complete_tx`.
struct Update {
  AddressOperand address;
  Slot state;
  Slot transactions;
  Slot arrivals;
  int64_t transactionSign = 1;
  bool drops = false;
  bool mayComplete = true;
  Event event = Event::MbarrierArrive;

  bool run(const Op& op, Warp& warp) const {
    const PerLane<uint64_t> addresses = addressesIn(warp, address);
    for (Mask rest = warp.active; rest != 0;) {
      const uint64_t at = addresses[firstLane(rest)];
      Use use(warp, *op.site, firstLane(rest), at);
      if (!use.goesOn()) return false;
      Mask served = 0;
      bool completes = false;
      for (const unsigned lane : LanesOf{firstGroup(addresses, rest)}) {
        served |= laneBit(lane);
        const Mbarrier* object = use.get();
        warp.lanes<Mbarrier>(state)[lane] = object == nullptr ? Mbarrier{} : *object;
        const int64_t count = wordIn(warp, arrivals, lane);
        completes =
            use.apply({transactionSign * wordIn(warp, transactions, lane), drops ? count : 0, count, mayComplete});
        if (completes) break;
      }
      if (use.get() != nullptr) announce(warp, *op.site, event, served, static_cast<uint32_t>(at));
      if (completes) use.open();
      rest &= ~served;
    }
    return true;
  }
};

/// Slot 0 takes the answer. Slot 1 holds a state, or a parity if `flags` is set. Lanes that must wait let others run.
///
/// So does a warp that waits for its own asynchronous work. On a GPU that takes so long that the other warps see each
/// phase, and programs count on it.
const Op* testWait(const Op& op, Warp& warp) {
  const PerLane<uint64_t> addresses = addressesIn(warp, op.as<AddressOperand>());
  Mask complete = 0;
  bool awaitsOwnWork = false;
  for (Mask rest = warp.active; rest != 0;) {
    const Mask group = firstGroup(addresses, rest);
    const uint64_t at = addresses[firstLane(rest)];
    Use use(warp, *op.site, firstLane(rest), at);
    if (!use.goesOn()) return suspended();
    const Mbarrier* object = use.get();
    awaitsOwnWork |= object != nullptr && object == warp.signalled;
    for (const unsigned lane : LanesOf{group}) {
      const uint64_t phase =
          op.flags != 0 ? wordIn(warp, op.slots[1], lane) & 1 : warp.lanes<Mbarrier>(op.slots[1])[lane].phase;
      if (object == nullptr || object->phase != phase) complete |= laneBit(lane);
    }
    if (object != nullptr && (complete & group) != 0)
      announce(warp, *op.site, Event::MbarrierWait, complete & group, static_cast<uint32_t>(at));
    rest &= ~group;
  }
  warp.setPredicate(op.slots[0], complete);
  if (awaitsOwnWork) {
    warp.signalled = nullptr;
    warp.block.cluster.noteProgress();
  }
  return complete == warp.active && !awaitsOwnWork ? op.next() : warp.yield(op.next());
}

const Op* countPending(const Op& op, Warp& warp) {
  for (const unsigned lane : LanesOf{warp.active})
    warp.lanes<uint32_t>(op.slots[0])[lane] = warp.lanes<Mbarrier>(op.slots[1])[lane].pending;
  return op.next();
}

void decodeWait(Decoder& d) {
  d.markPolling();
  const bool byParity = d.take("parity");
  const AddressOperand* address = d.keep(d.address(d.operand(1), d.takeSpace()));
  Op& op = d.emit(testWait, {d.destination(d.operand(0), ptx::Type::Pred),
                             d.source(d.operand(2), byParity ? ptx::Type::U32 : ptx::Type::U64)});
  op.flags = byParity ? 1 : 0;
  op.detail = address;
}

void decodeArrive(Decoder& d) {
  const Slot one = d.constant(1, Width::Word);
  const Slot count = d.operandCount() > 2 ? d.source(d.operand(2), ptx::Type::U32) : one;
  const bool expects = d.take("expect_tx");
  emitDetailed(d, Update{.address = d.address(d.operand(1), d.takeSpace()),
                         .state = d.destination(d.operand(0), ptx::Type::B64),
                         .transactions = expects ? count : d.constant(0, Width::Word),
                         .arrivals = expects ? one : count,
                         .drops = d.opcode() == Opcode::MbarrierArriveDrop,
                         .mayComplete = !d.take("noComplete")});
}

}  // namespace

bool completeTransaction(Warp& warp, const Site& site, unsigned lane, uint64_t mbarrier, uint32_t bytes) {
  Use use(warp, site, lane, mbarrier);
  use.noteSignal();
  const auto complete = [bytes](Use& held) {
    if (held.apply({.transactions = -int64_t{bytes}})) held.open();
  };
  if (warp.pacer == nullptr || use.get() == nullptr || !warp.pacer->delays([=]() mutable { complete(use); }))
    complete(use);
  return use.goesOn();
}

bool arriveAsynchronously(Warp& warp, const Site& site, unsigned lane, uint64_t mbarrier) {
  Use use(warp, site, lane, mbarrier);
  use.noteSignal();
  const bool completes = use.apply({.arrivals = 1});
  if (use.get() != nullptr)
    announce(warp, site, Event::MbarrierArriveAsync, laneBit(lane), static_cast<uint32_t>(mbarrier));
  if (completes) use.open();
  return use.goesOn();
}

void decodeMbarrier(Decoder& d) {
  d.type();
  d.takeOrdering();
  const auto address = [&] { return d.address(d.operand(0), d.takeSpace()); };
  const auto count = [&] { return d.source(d.operand(1), ptx::Type::U32); };
  const Slot zero = d.constant(0, Width::Word);
  switch (d.opcode()) {
    case Opcode::MbarrierInit: return emitDetailed(d, Reset{address(), count()});
    case Opcode::MbarrierInval: return emitDetailed(d, Reset{address(), std::nullopt});
    case Opcode::MbarrierArrive:
    case Opcode::MbarrierArriveDrop: return decodeArrive(d);
    case Opcode::MbarrierExpectTx: return emitDetailed(d, Update{address(), d.temporary(Width::Double), count(), zero});
    case Opcode::MbarrierCompleteTx:
      return emitDetailed(d, Update{address(), d.temporary(Width::Double), count(), zero, -1});
    case Opcode::CpAsyncMbarrierArrive:  // The copies are made, so without `.noinc` the two changes cancel.
      return emitDetailed(d, Update{.address = address(),
                                    .state = d.temporary(Width::Double),
                                    .transactions = zero,
                                    .arrivals = d.constant(d.take("noinc") ? 1 : 0, Width::Word),
                                    .event = Event::MbarrierArriveAsync});
    case Opcode::MbarrierPendingCount:
      d.emitWithOperands(countPending, ptx::Type::U32, std::array{ptx::Type::B64});
      return;
    default: return decodeWait(d);
  }
}

}  // namespace cudaemu::emulator
