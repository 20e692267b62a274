#include "emulator/jit/driver.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "emulator/execution/cluster.h"
#include "emulator/execution/definedness/undefined_values.h"
#include "emulator/execution/grid.h"
#include "emulator/execution/ranges.h"
#include "emulator/host/float_mode.h"
#include "emulator/memory/address_space.h"
#include "emulator/program/register_map.h"

namespace cudaemu::emulator::jit {
namespace {

/// Finds the rows' first lanes of a register in the interpreter's form. Fails if `lanes` do not have the shape.
template <class Lane>
bool compact(const Shape& shape, const Lane* from, Mask lanes, uint64_t* to) {
  for (unsigned row = 0; row < shape.rows; ++row) {
    const unsigned first = row * shape.rowLanes();
    const Mask own = lanes & shape.rowMask(row);
    const auto baseAt = [&](unsigned lane) { return static_cast<Lane>(from[lane] - shape.offsets[lane]); };
    const Lane base = own == 0 ? 0 : baseAt(firstLane(own));
    if (base != 0 && std::countr_zero(base) < shape.alignment) return false;
    for (const unsigned lane : LanesOf{own}) {
      if (baseAt(lane) != base) return false;
    }
    to[row] = base + shape.offsets[first];
  }
  return true;
}

template <class Lane>
void expand(const Shape& shape, const uint64_t* from, Lane* to) {
  for (unsigned row = 0; row < shape.rows; ++row) {
    const unsigned first = row * shape.rowLanes();
    const uint64_t base = shape.isConstant() ? 0 : from[row] - shape.offsets[first];
    for (unsigned lane = first; lane < first + shape.rowLanes(); ++lane)
      to[lane] = static_cast<Lane>(base + shape.offsets[lane]);
  }
}

class Driver final : public BlockEngine, Context {
 public:
  Driver(Block& block, CompiledKernel& kernel, Tiering& tiering)
      : Context{}, block_(block), launch_(block.launch), kernel_(kernel), tiering_(tiering) {}

  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() override {
    for (const auto& [stop, count] : handovers_) coverage_.fallbacks[reasonFor(stop)] += count;
    tiering_.count(coverage_);
  }

  bool takesStart() override {
    barriersPassed_ = owingYield_ = 0;
    // A cluster's barrier counts the live lanes of blocks that have not run yet, so their warps must be started.
    isFresh_ = regionAt(0) != nullptr && launch_.config().cluster.volume() == 1;
    unstarted_ = isFresh_ ? block_.liveWarps() : 0;
    return isFresh_;
  }

  bool wantsWarps() override {
    if (plan_ != nullptr) return true;
    const uint64_t cluster = block_.cluster.number();
    tiering_.poll(std::exchange(polledIn_, cluster) == cluster ? 0 : 1);
    if (!kernel_.isPlanned.load(std::memory_order_acquire)) return false;
    prepare();
    return true;
  }

  void run(uint32_t warps) override {
    const Dim3 index = block_.index();
    blockIndex = {index.x, index.y, index.z};
    if (plan_->program.kernel->entry().addressableBytes() != 0) {  // A call in the interpreter may have moved it.
      for (const unsigned n : LanesOf{warps}) locals[n] = block_.warps()[n].localMemory();
    }
    if (std::exchange(isFresh_, false)) {
      if (!plan_->lanesAt(0)) {
        for (const unsigned n : LanesOf{warps}) stateOf(n).lanes = block_.initialLanes(n);
      }
      return runFrom(0, warps);
    }
    std::array<uint32_t, kWarpSize> entries{};
    uint32_t taken = 0;
    for (const unsigned n : LanesOf{warps}) {
      entries[n] = take(block_.warps()[n]);
      if (entries[n] != ptx::kNone) taken |= laneBit(n);
    }
    while (taken != 0) {
      const uint32_t entry = entries[firstLane(taken)];
      uint32_t alike = 0;
      for (const unsigned n : LanesOf{taken}) alike |= entries[n] == entry ? laneBit(n) : 0;
      runFrom(entry, alike);
      taken &= ~alike;
    }
  }

 private:
  void prepare() {
    plan_ = kernel_.plan.get();
    stride_ = sizeof(WarpState) + plan_->program.routines[0].registerBytes;
    buffer_.grow(stride_ * block_.warps().size());
    for (const Anchor& anchor : plan_->anchors) {
      uint64_t address = anchor.value;
      if (anchor.kind != Anchor::Kind::Variable) {
        const bool fits = anchor.value < launch_.config().parameters.size() &&
                          launch_.config().parameters.size() - anchor.value >= sizeof address;
        address = 0;
        if (fits) std::memcpy(&address, block_.grid.constants().parameters() + anchor.value, sizeof address);
      }
      // Device code may free a block of its heap at any moment.
      const Allocation* found = block_.memory.nearOwned(address);
      if (found == nullptr || found->kind == MemoryKind::Heap) found = &nothing_;
      anchored_.push_back({found->base, found->accessible,
                           found->kind == MemoryKind::Constant ? 0 : found->accessible.load(), found->bytes, found});
    }
    states = buffer_.data();
    for (Warp& warp : block_.warps()) frames[warp.index] = warp.stack.root().registers.data();
    shared = block_.shared();
    sharedExtents = block_.sharedExtents.data();
    unwrittenShared = &block_.unwrittenShared;
    launchBank = block_.grid.constants().bank();
    parameters = block_.grid.constants().parameters();
    threadIndices = &block_.grid.constants().threadIndices(0, 0);
    anchors = anchored_.data();
    nothing = &nothing_;
    tallies = block_.tallies.data();
    leaves = block_.memory.leaves();
    interpret = [](Context* self, auto... arguments) { return static_cast<Driver*>(self)->interpretOne(arguments...); };
    isWritten = [](Context* self, auto... arguments) -> uint32_t {
      const Access access = static_cast<Driver*>(self)->accessAt(arguments...);
      return static_cast<Driver*>(self)->block_.warps()[access.warp].undefined->isWritten(access) ? 1 : 0;
    };
    beforeAccess = [](Context* self, auto... arguments) -> uint32_t {
      static_cast<Driver*>(self)->announce(static_cast<Driver*>(self)->accessAt(arguments...));
      return 0;
    };
    afterAccess = [](Context* self) { static_cast<Driver*>(self)->concludeAccess(); };
  }

  Region regionAt(uint32_t entry) const { return kernel_.entries[entry].region.load(std::memory_order_acquire); }
  WarpState& stateOf(unsigned warp) { return *reinterpret_cast<WarpState*>(states + warp * stride_); }
  std::byte* registersOf(unsigned warp) { return states + warp * stride_ + sizeof(WarpState); }

  Warp& started(unsigned index) {
    Warp& warp = block_.warps()[index];
    if (hasLane(unstarted_, index)) warp.start(block_.initialLanes(index));
    unstarted_ &= ~laneBit(index);
    return warp;
  }

  void setFlushing(bool flushes) const {
    if (plan_->flushesDenormals) setFloatMode(FloatMode{.flushes = flushes}.control());
  }

  /// Those of `live` that change their place between the engines.
  std::span<const ptx::RegisterId> moved(const std::vector<ptx::RegisterId>& live) const {
    return std::span(live).first(plan_->isByThread ? 0 : live.size());
  }

  void runFrom(uint32_t entry, uint32_t warps) {
    firstEntry_ = entry;
    for (;;) {
      setFlushing(true);
      Stop stop = regionAt(entry)(this, warps);
      setFlushing(false);
      coverage_.regionsRun += countLanes(warps);
      if (stop == kExited) coverage_.warpsFinished += countLanes(warps);
      if (stop == kExited && block_.retireUnstarted(warps & unstarted_)) warps &= ~unstarted_;
      if (stop >= kExited) stop = settle(warps, stop != kExited);
      if (warps == 0) return;
      if (stop >= kExited || warps != block_.liveWarps() || regionAt(stop) == nullptr || launch_.mustStop()) break;
      if (++barriersPassed_ % kBarriersPerTurn == 0) {
        for (const unsigned n : LanesOf{warps}) giveBack(n, plan_->barrierBefore(stop), true);
        handovers_[kLeft | kYields] += countLanes(warps);
        owingYield_ = warps;
        return;
      }
      block_.passBarrier();
      entry = stop;
    }
    for (const unsigned n : LanesOf{warps}) {
      if (!launch_.mustStop()) ++handovers_[stateOf(n).stop];
      giveBack(n, plan_->barrierBefore(stateOf(n).stop), false);
    }
  }

  std::string reasonFor(Stop stop) const {
    if (stop < kExited) return regionAt(stop) == nullptr ? kTooLong : "the warps are not in step at a barrier";
    if ((stop & kYields) != 0) return "a loop is long, or may be waiting";
    const uint32_t position = (stop & ~kLeft) / 2;
    const char* why = plan_->treatment(position) == Treatment::Leave ? "is always interpreted" : "met a rare case";
    return fmt::format("`{}` {}", plan_->site(position).mnemonic().spelling, why);
  }

  /// Leaves in `warps` only those at barriers, and gives their stop, if they have the same.
  Stop settle(uint32_t& warps, bool countsExits) {
    std::optional<Stop> common;
    for (const unsigned n : LanesOf{warps}) {
      const Stop stop = stateOf(n).stop;
      if (stop < kExited) {
        common = common.value_or(stop) == stop ? stop : kMixed;
        continue;
      }
      warps &= ~laneBit(n);
      if (stop == kExited) {
        started(n).exitAll();
        if (countsExits) ++coverage_.warpsFinished;
      } else if (stop != kFailed) {
        ++handovers_[stop];
        giveBack(n, plan_->handover(stop & ~(kLeft | kYields)), (stop & kYields) != 0);
      }
    }
    return common.value_or(kMixed);
  }

  /// Moves a warp's state here, and gives its entry, if compiled code can go on with it.
  uint32_t take(Warp& warp) {
    if (warp.status() == Warp::Status::Yielded) owingYield_ &= ~laneBit(warp.index);
    if (hasLane(owingYield_, warp.index)) return ptx::kNone;
    warp.wake();
    if (warp.status() != Warp::Status::Ready || warp.splits().size() != 1 || warp.isStepped()) return ptx::kNone;
    const Split& split = warp.splits()[0];
    if (split.frame->depth != 0 || split.state != Split::State::Ready) return ptx::kNone;
    // Instructions that became no ops share their place with the next.
    uint32_t entry = ptx::kNone;
    for (uint32_t at = split.op->site->id;
         entry == ptx::kNone && at != ptx::kNone && plan_->program.start(plan_->site(at)) == split.op; --at)
      entry = plan_->entryAt(at);
    if (entry == ptx::kNone || plan_->lanesAt(entry).value_or(split.lanes) != split.lanes) return ptx::kNone;
    if (regionAt(entry) == nullptr && plan_->isLoopEntry(entry)) tiering_.miss(entry);
    if (regionAt(entry) == nullptr) return ptx::kNone;
    for (const ptx::RegisterId id : moved(plan_->liveAt(entry))) {
      const std::byte* from = frames[warp.index] + plan_->slot(id).offset();
      std::byte* to = registersOf(warp.index) + plan_->slot(id).offset();
      const Shape& shape = plan_->shapeOf(id);
      const Width width = widthOf(plan_->code.registerTypes[id]);
      if (!shape.isRegular()) {
        std::memcpy(to, from, slotBytes(width));
      } else if (width == Width::Predicate) {
        const Mask truths = *reinterpret_cast<const Mask*>(from) & split.lanes;
        if (truths != 0 && truths != split.lanes) return ptx::kNone;
        *reinterpret_cast<Mask*>(to) = truths == 0 ? 0 : kAllLanes;
      } else if (width == Width::Word ? !compact(shape, reinterpret_cast<const uint32_t*>(from), split.lanes,
                                                 reinterpret_cast<uint64_t*>(to))
                                      : !compact(shape, reinterpret_cast<const uint64_t*>(from), split.lanes,
                                                 reinterpret_cast<uint64_t*>(to))) {
        return ptx::kNone;
      }
    }
    stateOf(warp.index).lanes = split.lanes;
    warp.adopt(warp.alive(), warp.alive());
    return entry;
  }

  void giveBack(unsigned index, const Handover& point, bool yields) {
    Warp& warp = started(index);
    for (const ptx::RegisterId id : moved(point.live)) {
      const std::byte* from = registersOf(index) + plan_->slot(id).offset();
      std::byte* to = frames[index] + plan_->slot(id).offset();
      const Shape& shape = plan_->shapeOf(id);
      const Width width = widthOf(plan_->code.registerTypes[id]);
      if (!shape.isRegular() || width == Width::Predicate) {
        std::memcpy(to, from, slotBytes(width));
      } else if (width == Width::Word) {
        expand(shape, reinterpret_cast<const uint64_t*>(from), reinterpret_cast<uint32_t*>(to));
      } else {
        expand(shape, reinterpret_cast<const uint64_t*>(from), reinterpret_cast<uint64_t*>(to));
      }
    }
    const WarpState& state = stateOf(index);
    const Mask later = plan_->isByThread ? state.later : 0;
    Mask alive = state.lanes | later;
    for (size_t n = 0; n < std::min(point.waiting.size(), kMaxWaiting); ++n) alive |= state.waiting[n];
    warp.adopt(alive, state.lanes);
    for (size_t n = 0; n < std::min(point.waiting.size(), kMaxWaiting); ++n) {
      if (state.waiting[n] != 0) warp.schedule(state.waiting[n], opAt(plan_->cfg.blocks[point.waiting[n]].begin));
    }
    if (later != 0) warp.schedule(later, opAt(plan_->entries[firstEntry_]));
    warp.schedule(state.lanes, point.hasBegun ? opAfterTally(point.position) : opAt(point.position));
    if (yields) warp.yieldSoon();
    block_.cluster.noteExit();
  }

  const Op* opAt(uint32_t position) const { return plan_->program.start(plan_->site(position)); }
  const Op* opAfterTally(uint32_t position) const {
    return opAt(position) + (plan_->site(position).isTallied() ? 1 : 0);
  }

  Interpreted interpretOne(uint32_t position, uint32_t index, Mask active, Mask alive) {
    Warp& warp = started(index);
    warp.adopt(alive, active);
    setFlushing(false);
    if (warp.runUntil(opAfterTally(position), opAt(position + 1)) == suspended()) return Interpreted::Failed;
    setFlushing(true);
    return warp.isStepped() ? Interpreted::MustLeave : Interpreted::Done;
  }

  Access accessAt(uint32_t position, uint32_t warp, Mask lanes, uint64_t base, const uint32_t* pattern,
                  const Allocation* allocation) const {
    const Site& site = plan_->site(position);
    const ptx::Mnemonic& mnemonic = site.mnemonic();
    AccessKind kind = mnemonic.opcode == ptx::Opcode::St ? AccessKind::Store : AccessKind::Load;
    if (mnemonic.opcode == ptx::Opcode::Atom) kind = AccessKind::Atomic;
    if (mnemonic.opcode == ptx::Opcode::Red) kind = AccessKind::Reduction;
    return {&site,
            nullptr,
            allocation,
            base,
            pattern,
            kind == AccessKind::Store && site.wantsValues ? values.data() : nullptr,
            lanes,
            ptx::bytesOf(mnemonic.types[0]) * mnemonic.vectorSize,
            static_cast<uint16_t>(warp),
            allocation == nullptr ? Place::Shared : Place::Global,
            kind};
  }

  /// With `concludeAccess`, it is the `deliver` of compiled code, whose watched accesses are all weak or logged.
  void announce(const Access& access) {
    const auto place = static_cast<size_t>(access.place);
    if (access.site->logged[place] != 0) block_.log(access, access.offsets != offsets.data());
    if (const Watchers immediate = access.site->immediate[place]; immediate != 0) {
      Warp& warp = started(access.warp);
      warp.adopt(access.lanes, access.lanes);
      block_.tell(immediate, [&](BlockObserver& observer) { observer.beforeAccess(warp, access); });
      underWay_ = access;
    }
    Warp& warp = block_.warps()[access.warp];
    if (access.kind == AccessKind::Store && access.site->tracksDefinedness && !isAllDefined(warp, access))
      trackDefinedness(warp, access);
  }

  void concludeAccess() {
    block_.tell(underWay_.site->immediate[static_cast<size_t>(underWay_.place)],
                [&](BlockObserver& observer) { observer.afterAccess(block_.warps()[underWay_.warp], underWay_); });
  }

  /// A block that only loops around a barrier must still come to the interpreter, which notices waits and time-outs.
  static constexpr uint32_t kBarriersPerTurn = 4096;

  Block& block_;
  const Launch& launch_;
  CompiledKernel& kernel_;
  Tiering& tiering_;
  uint64_t polledIn_ = UINT64_MAX;
  const Plan* plan_ = nullptr;
  size_t stride_ = 0;
  Buffer buffer_;
  std::vector<AnchoredMemory> anchored_;
  Allocation nothing_;
  Access underWay_{};
  Coverage coverage_;
  std::map<Stop, uint64_t> handovers_;
  uint32_t firstEntry_ = 0;
  uint32_t unstarted_ = 0;
  uint32_t barriersPassed_ = 0;
  uint32_t owingYield_ = 0;  ///< Warps that stay in the interpreter until their next back edge.
  bool isFresh_ = false;
};

}  // namespace

std::unique_ptr<BlockEngine> makeDriver(Block& block, CompiledKernel& kernel, Tiering& tiering) {
  return std::make_unique<Driver>(block, kernel, tiering);
}

}  // namespace cudaemu::emulator::jit
