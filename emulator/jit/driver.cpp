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
#include "emulator/jit/handover.h"
#include "emulator/jit/sites.h"
#include "emulator/memory/address_space.h"

namespace cudaemu::emulator::jit {
namespace {

class Driver final : public BlockEngine, Context {
 public:
  Driver(Block& block, CompiledKernel& kernel, Tiering& tiering)
      : Context{}, block_(block), launch_(block.launch), kernel_(kernel), tiering_(tiering) {}

  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() override {
    for (const auto& [where, count] : handovers_) coverage_.fallbacks[reasonFor(*where.first, where.second)] += count;
    tiering_.count(coverage_);
  }

  bool takesStart() override {
    barriersPassed_ = owingYield_ = 0;
    if (block_.screen != nullptr) considerTaint();
    // A cluster's barrier counts the live lanes of blocks that have not run yet, so their warps must be started.
    isFresh_ = regionAt(0) != nullptr && launch_.config().cluster.volume() == 1;
    unstarted_ = isFresh_ ? block_.liveWarps() : 0;
    return isFresh_;
  }

  bool wantsWarps() override {
    if (plan_ != nullptr) return true;
    const uint64_t cluster = block_.cluster.number();
    tiering_.poll(std::exchange(polledIn_, cluster) == cluster ? 0 : 1);
    if (!kernel_.routines[0].isPlanned.load(std::memory_order_acquire)) return false;
    prepare();
    return true;
  }

  void run(uint32_t warps) override {
    const Dim3 index = block_.index();
    blockIndex = {index.x, index.y, index.z};
    if (frames[0] == nullptr) {  // Only now, when no warp is running, may their registers move.
      for (Warp& warp : block_.warps()) makeRoom(warp, warp.stack.root());
    } else if (usesLocalMemory_) {  // A call in the interpreter may have moved it.
      for (const unsigned n : LanesOf{warps}) findLocalMemory(block_.warps()[n]);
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
  /// Where the memory of each of a plan's anchors is, in this launch.
  std::vector<AnchoredMemory> findAnchored(const Plan& plan) const {
    std::vector<AnchoredMemory> anchored;
    for (const Anchor& anchor : plan.anchors) {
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
      const auto sizeFor = [&](bool isLoad) { return found->admits(isLoad) ? found->accessible.load() : 0; };
      anchored.push_back({found->base, sizeFor(true), sizeFor(false), found->bytes, found});
    }
    return anchored;
  }

  /// Points the context at a routine's plan, and at a frame of that routine. A kernel has each warp's root.
  void switchTo(uint32_t routine, Frame* frame) {
    routine_ = routine;
    plan_ = kernel_.routines[routine].plan.get();
    calledFrame_ = frame;
    stride_ = plan_->stateStride();
    const size_t depth = frame == nullptr ? 0 : frame->depth;
    if (buffers_.size() <= depth) buffers_.resize(depth + 1);
    buffers_[depth].grow(plan_->stateBytes() + stride_ * (block_.warps().size() - 1));
    states = buffers_[depth].data();
    frameBase = frame == nullptr ? 0 : frame->base;
    if (anchored_[routine].size() != plan_->anchors.size()) anchored_[routine] = findAnchored(*plan_);
    anchors = anchored_[routine].data();
  }

  /// Between blocks: takes up the kernel's form that follows taint, if that is wanted and ready.
  void considerTaint() {
    const CompiledRoutine& tainting = kernel_.routines[kernel_.tainting()];
    if (std::exchange(hasMetUnwritten_, false)) tiering_.miss(kernel_.tainting(), ptx::kNone);
    if (routine_ == 0 && tainting.isPlanned.load(std::memory_order_acquire) && !kernel_.hasUsedTaint)
      switchTo(kernel_.tainting(), nullptr);
    for (unsigned n = 0; plan_->followsTaint && n < block_.warps().size(); ++n) std::ranges::fill(taintOf(n), 0);
  }

  std::span<Mask> taintOf(unsigned warp) {
    return {reinterpret_cast<Mask*>(states + warp * stride_ + plan_->taintOffset()), plan_->taintCount()};
  }

  uint32_t noteWritten(bool isSo) {
    hasMetUnwritten_ |= !isSo;
    return isSo ? 1 : 0;
  }

  /// For the plan's inlined calls.
  void makeRoom(Warp& warp, Frame& frame) {
    frame.registers.grow(plan_->flat.registerBytes);
    frames[warp.index] = frame.registers.data();
    if (plan_->flat.instances.size() > 1) {
      Frame deepest;
      deepest.end = frame.base + plan_->flat.frameBytes;
      warp.stack.makeRoomFor(deepest);
    }
    findLocalMemory(warp);
  }

  void findLocalMemory(Warp& warp) {
    locals[warp.index] = warp.localMemory();
    if (warp.undefined) writtenLocal[warp.index] = warp.undefined->writtenLocal();
  }

  void prepare() {
    anchored_.resize(kernel_.routines.size());
    switchTo(0, nullptr);
    const Routine& own = launch_.kernel().entry();
    usesLocalMemory_ = kernel_.program->routines.size() > 1 || own.addressableBytes() != 0 || plan_->movesLocalMemory;
    shared = block_.shared();
    sharedExtents = block_.sharedExtents.data();
    unwrittenShared = &block_.unwrittenShared;
    launchBank = block_.grid.constants().bank();
    parameters = block_.grid.constants().parameters();
    threadIndices = &block_.grid.constants().threadIndices(0, 0);
    nothing = &nothing_;
    tallies = block_.tallies.data();
    leaves = block_.memory.leaves();
    interpret = [](Context* self, auto... arguments) { return static_cast<Driver*>(self)->interpretOne(arguments...); };
    isWritten = [](Context* self, auto... arguments) -> uint32_t {
      const Access access = static_cast<Driver*>(self)->accessAt(arguments...);
      auto& driver = *static_cast<Driver*>(self);
      return driver.noteWritten(driver.block_.warps()[access.warp].undefined->isWritten(access));
    };
    findUnwritten = [](Context* self, auto... arguments) -> uint32_t {
      auto& driver = *static_cast<Driver*>(self);
      const Access access = driver.accessAt(arguments...);
      driver.block_.warps()[access.warp].undefined->findUnwritten(
          access, std::span(self->unwrittenLanes).first(access.site->mnemonic().vectorSize));
      return 0;
    };
    beforeAccess = [](Context* self, uint32_t position, auto... arguments) -> uint32_t {
      static_cast<Driver*>(self)->announce(static_cast<Driver*>(self)->accessAt(position, arguments...), position);
      return 0;
    };
    isWrittenForThread = [](Context* self, const Allocation* memory, uint64_t address, uint32_t size) {
      return static_cast<Driver*>(self)->noteWritten(
          (~memory->written->wordFrom(address - memory->base) & lowBitsOf(size)) == 0);
    };
    markForThread = [](Context* self, const Allocation* memory, uint64_t address, uint32_t size) -> uint32_t {
      static_cast<Driver*>(self)->mark(*memory, address - memory->base, size);
      return 0;
    };
    afterAccess = [](Context* self) { static_cast<Driver*>(self)->concludeAccess(); };
    if (block_.screen == nullptr) return;
    notebooks = &block_.screen->notebooks;
    prepareWrite = [](Context* self, const Note* note, const Allocation* memory) -> uint32_t {
      return static_cast<Driver*>(self)->block_.screen->prepare(*note, *memory) ? 1 : 0;
    };
    takeListed = [](Context* self, const Note* /*note*/, const Allocation* memory) -> uint32_t {
      return static_cast<Driver*>(self)->block_.screen->takeListed(*memory) ? 1 : 0;
    };
    takeShared = [](Context* self, auto... arguments) -> uint32_t {
      static_cast<Driver*>(self)->block_.screen->take(static_cast<Driver*>(self)->accessAt(arguments...));
      return 0;
    };
    emptyNotebooks = [](Context* self) { static_cast<Driver*>(self)->block_.screen->makeRoom(); };
  }

  Region regionAt(uint32_t entry) const { return kernel_.routines[routine_].regionOf(plan_->unitOf(entry)); }
  /// As `regionAt`, for a warp that wants it now.
  Region demand(uint32_t unit) {
    if (kernel_.routines[routine_].regionOf(unit) == nullptr) tiering_.miss(routine_, unit);
    return kernel_.routines[routine_].regionOf(unit);
  }
  WarpState& stateOf(unsigned warp) { return *reinterpret_cast<WarpState*>(states + warp * stride_); }
  Activation activationOf(Warp& warp) {
    return {*plan_, warp, calledFrame_ != nullptr ? *calledFrame_ : warp.stack.root(), stateOf(warp.index)};
  }

  Warp& started(unsigned index) {
    Warp& warp = block_.warps()[index];
    if (hasLane(unstarted_, index)) warp.start(block_.initialLanes(index));
    unstarted_ &= ~laneBit(index);
    return warp;
  }

  void setFlushing(bool flushes) const {
    if (plan_->flushesDenormals) setFloatMode(FloatMode{.flushes = flushes}.control());
  }

  /// Runs warps from an entry that has code until each stops, and gives their stop or `kMixed`.
  Stop runRegion(uint32_t entry, uint32_t warps) {
    coverage_.regionsRun += countLanes(warps);
    return plan_->isCut() ? runSections(entry, warps) : runUnit(regionAt(entry), warps);
  }

  [[gnu::noinline]] Stop runSections(uint32_t entry, uint32_t warps) {
    std::optional<Stop> common;
    for (const unsigned n : LanesOf{warps}) {
      stateOf(n).stop = entry;
      stateOf(n).backEdges = kBackEdges;
      Stop stop = runUnit(regionAt(entry), laneBit(n));
      while ((stop & kGoesOn) != 0) {
        const Region next = demand(plan_->sectionOf(plan_->cfg.blockAt[handoverIn(stop) / 2]));
        if (next == nullptr) break;
        stop = runUnit(next, laneBit(n));
      }
      common = common.value_or(stop) == stop ? stop : kMixed;
    }
    return *common;
  }

  Stop runUnit(Region region, uint32_t warps) {
    setFlushing(true);
    const Stop stop = region(this, warps);
    setFlushing(false);
    return stop;
  }

  /// A quicker way round the loop of `runFrom`, for a whole block that goes from barrier to barrier.
  Stop runInStep(Stop stop, uint32_t warps) {
    const CompiledRoutine::Unit* const units = kernel_.routines[routine_].units.data();
    const uint32_t first = barriersPassed_;
    while (stop < kExited && (barriersPassed_ + 1) % kBarriersPerTurn != 0 && !launch_.mustStop()) {
      const Region next = units[stop].region.load(std::memory_order_acquire);
      if (next == nullptr) break;
      ++barriersPassed_;
      block_.passBarrier();
      stop = runUnit(next, warps);
    }
    coverage_.regionsRun += uint64_t{barriersPassed_ - first} * countLanes(warps);
    return stop;
  }

  void runFrom(uint32_t entry, uint32_t warps) {
    firstEntry_ = entry;
    for (;;) {
      Stop stop = runRegion(entry, warps);
      if (stop < kExited && warps == block_.liveWarps() && !plan_->isCut()) stop = runInStep(stop, warps);
      if (stop == kExited) coverage_.warpsFinished += countLanes(warps);
      if (stop == kExited && block_.retireUnstarted(warps & unstarted_)) warps &= ~unstarted_;
      if (stop >= kExited) stop = settle(warps, stop != kExited);
      if (warps == 0) return;
      if (stop >= kExited || warps != block_.liveWarps() || demand(plan_->unitOf(stop)) == nullptr ||
          launch_.mustStop())
        break;
      if (++barriersPassed_ % kBarriersPerTurn == 0) {
        for (const unsigned n : LanesOf{warps}) giveBack(n, plan_->barrierBefore(stop), true);
        handovers_[{plan_, kLeft | kYields}] += countLanes(warps);
        owingYield_ = warps;
        return;
      }
      block_.passBarrier();
      entry = stop;
    }
    for (const unsigned n : LanesOf{warps}) {
      const Stop stop = stateOf(n).stop;
      if (!launch_.mustStop()) ++handovers_[{plan_, regionAt(stop) == nullptr ? kLeft | kGoesOn : stop}];
      giveBack(n, plan_->barrierBefore(stop), false);
    }
  }

  static std::string reasonFor(const Plan& plan, Stop stop) {
    if (stop < kExited) return "the warps are not in step at a barrier";
    if ((stop & kGoesOn) != 0) return kNotCompiled;
    if ((stop & kYields) != 0) return "a loop is long, or may be waiting";
    const uint32_t position = handoverIn(stop) / 2;
    const char* why = plan.treatment(position) == Treatment::Leave  ? "is always interpreted"
                      : plan.treatment(position) == Treatment::Call ? "did not return in compiled code"
                                                                    : "met a rare case";
    return fmt::format("`{}` {}", plan.site(position).mnemonic().spelling, why);
  }

  /// Counts why a warp has left, and gives the place.
  Handover noteHandover(Stop stop) {
    ++handovers_[{plan_, stop}];
    Handover point = plan_->handover(handoverIn(stop));
    point.hasBegun &= (stop & kGoesOn) == 0;
    return point;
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
        giveBack(n, noteHandover(stop), (stop & kYields) != 0);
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
    const Split split = warp.splits()[0];
    const uint32_t entry = split.state == Split::State::Ready ? entryOf(*plan_, split) : ptx::kNone;
    if (entry == ptx::kNone || plan_->lanesAt(entry).value_or(split.lanes) != split.lanes) return ptx::kNone;
    return demand(plan_->unitOf(entry)) != nullptr && takeOver(activationOf(warp), entry, split) ? entry : ptx::kNone;
  }

  void giveBack(unsigned index, const Handover& point, bool yields) {
    Warp& warp = started(index);
    std::vector<Split>& splits = splitsLeft_[index];
    handBack(activationOf(warp), point, firstEntry_, splits);
    Mask alive = 0;
    for (const Split& split : splits) alive |= split.lanes;
    warp.adopt(alive, alive);
    for (const Split& split : splits) warp.add(split);
    splits.clear();
    if (yields) warp.yieldSoon();
    block_.cluster.noteExit();
    // The interpreter would take those values to be defined.
    if (std::ranges::any_of(taintOf(index), [](Mask lanes) { return lanes != 0; })) {
      if (!launch_.mustStop()) kernel_.hasUsedTaint = true;
      launch_.failTrial();
    }
  }

  Interpreted interpretOne(uint32_t position, uint32_t index, Mask active, Mask alive) {
    Warp& warp = started(index);
    const std::span ops = opsOf(plan_->program, plan_->site(position)).subspan(plan_->isTallied(position) ? 1 : 0);
    setFlushing(false);
    {
      const Visit visit(activationOf(warp), position, alive, active);
      const bool isSuspended = warp.runUntil(ops.data(), ops.data() + ops.size()) == suspended();
      const bool calls = plan_->code.instructions[position].opcode() == ptx::Opcode::Call;
      if ((calls ? warp.alive() == 0 : isSuspended) || launch_.hasFailedTrial()) return Interpreted::Failed;
    }
    Interpreted outcome = warp.isStepped() ? Interpreted::MustLeave : Interpreted::Done;
    if (plan_->treatment(position) == Treatment::Call) outcome = runCallees(warp);
    if (usesLocalMemory_) findLocalMemory(warp);
    setFlushing(true);
    return outcome;
  }

  /// The interpreter's op has made a split for each function that the lanes call. Once one has left, so do the rest.
  Interpreted runCallees(Warp& warp) {
    const uint32_t caller = routine_;
    Frame* const callersFrame = calledFrame_;
    Frame& frame = activationOf(warp).frame;
    std::array<Split, kWarpSize> room;
    const std::span calls(room.begin(), std::ranges::copy(warp.splits(), room.begin()).out);
    std::ranges::sort(calls, {}, &Split::op);
    const Mask alive = warp.alive();
    Interpreted outcome = Interpreted::Done;
    for (const Split& call : calls) {
      if (call.frame == &frame) continue;  // A builtin, which has returned.
      if (outcome == Interpreted::Done && canRun(warp, *call.frame)) {
        outcome = runCallee(warp, *call.frame, alive);
        if (outcome == Interpreted::Failed) break;
      } else {
        splitsLeft_[warp.index].push_back(call);
        outcome = Interpreted::MustLeave;
      }
    }
    switchTo(caller, callersFrame);
    frames[warp.index] = frame.registers.data();
    return outcome;
  }

  /// Switches to the frame's routine if it has code.
  bool canRun(Warp& warp, Frame& frame) {
    const auto routine = static_cast<uint32_t>(frame.routine - kernel_.program->routines.data());
    const CompiledRoutine& compiled = kernel_.routines[routine];
    if (frame.depth > kDeepestCall) return false;
    if (++calls_ % kCallsPerLook == 0 && (launch_.mustStop() || block_.grid.isOverdue())) return false;
    if (!compiled.isPlanned.load(std::memory_order_acquire)) tiering_.miss(routine, ptx::kNone);
    if (!compiled.isPlanned.load(std::memory_order_acquire) || compiled.regionOf(0) == nullptr ||
        frame.stackBytes + compiled.plan->flat.stackBytes > warp.stackLimit())
      return false;
    switchTo(routine, &frame);
    return true;
  }

  Interpreted runCallee(Warp& warp, Frame& frame, Mask alive) {
    makeRoom(warp, frame);
    WarpState& state = stateOf(warp.index);
    Mask returned = state.lanes = frame.lanes;
    state.alive = alive;
    const Stop stop = runRegion(0, laneBit(warp.index));
    if (stop == kFailed) return Interpreted::Failed;
    if (stop != kExited) {
      handBack(activationOf(warp), noteHandover(stop), 0, splitsLeft_[warp.index]);
      for (const Split& split : splitsLeft_[warp.index]) returned &= ~split.lanes;
      if ((stop & kYields) != 0) warp.yieldSoon();
    }
    if (returned != 0) {
      warp.adopt(alive, returned);
      warp.standIn(frame, frame.registers.data(), returned);
      warp.leave();
    }
    return stop == kExited ? Interpreted::Done : Interpreted::MustLeave;
  }

  const CallPath* pathTo(uint32_t instance) const {
    if (instance == 0) return calledFrame_ == nullptr ? nullptr : calledFrame_->path;
    const FlatCode::Instance& own = plan_->flat.instances[instance];
    return block_.pathThrough(*own.call, pathTo(own.caller));
  }

  Access accessAt(uint32_t position, uint32_t warp, Mask lanes, uint64_t base, const uint32_t* pattern,
                  const Allocation* allocation) const {
    const Site& site = plan_->site(position);
    const ptx::Mnemonic& mnemonic = site.mnemonic();
    const AccessKind kind = accessKindOf(mnemonic);
    return {&site,
            pathTo(plan_->instanceAt(position)),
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
  void announce(const Access& access, uint32_t position) {
    const auto place = static_cast<size_t>(access.place);
    if (access.site->logged[place] != 0) block_.log(access, access.offsets != offsets.data());
    if (const Watchers immediate = access.site->immediate[place]; immediate != 0) {
      Warp& warp = started(access.warp);
      const Visit visit(activationOf(warp), position, access.lanes, access.lanes);
      block_.tell(immediate, [&](BlockObserver& observer) { observer.beforeAccess(warp, access); });
      underWay_ = access;
    }
    Warp& warp = block_.warps()[access.warp];
    if (access.kind == AccessKind::Store && access.site->tracksDefinedness && !isAllDefined(warp, access))
      trackDefinedness(warp, access);
  }

  void mark(const Allocation& memory, uint64_t offset, uint32_t size) {
    const int64_t gained = memory.written->write(offset, size, UINT64_MAX);
    if (gained != 0) marked_.credit(memory, gained);
    if (memory.kind == MemoryKind::Heap) marked_.settle();  // Its record may soon be another's.
  }

  void concludeAccess() {
    block_.tell(underWay_.site->immediate[static_cast<size_t>(underWay_.place)],
                [&](BlockObserver& observer) { observer.afterAccess(block_.warps()[underWay_.warp], underWay_); });
  }

  /// A block that only loops around a barrier must still come to the interpreter, which notices waits and time-outs.
  static constexpr uint32_t kBarriersPerTurn = 4096;
  /// So must a recursion with no loop, once the launch is to stop.
  static constexpr uint32_t kCallsPerLook = 4096;
  /// Compiled calls use the worker's own stack, so deeper ones are interpreted.
  static constexpr uint32_t kDeepestCall = 64;

  Block& block_;
  const Launch& launch_;
  CompiledKernel& kernel_;
  Tiering& tiering_;
  uint64_t polledIn_ = UINT64_MAX;
  // The routine that is running.
  uint32_t routine_ = 0;
  const Plan* plan_ = nullptr;
  Frame* calledFrame_ = nullptr;  ///< Null in the kernel.
  size_t stride_ = 0;

  std::vector<Buffer> buffers_;                           ///< The states, by depth of call.
  std::vector<std::vector<AnchoredMemory>> anchored_;     ///< By routine.
  std::array<std::vector<Split>, kWarpSize> splitsLeft_;  ///< By warp: those of callees that have left compiled code.
  Allocation nothing_;
  Access underWay_{};
  BlockDefinedness marked_;  ///< For its credits.
  Coverage coverage_;
  std::map<std::pair<const Plan*, Stop>, uint64_t> handovers_;
  uint32_t firstEntry_ = 0;
  uint32_t unstarted_ = 0;
  uint32_t barriersPassed_ = 0;
  uint32_t owingYield_ = 0;  ///< Warps that stay in the interpreter until their next back edge.
  uint32_t calls_ = 0;
  bool usesLocalMemory_ = false;
  bool isFresh_ = false;
  bool hasMetUnwritten_ = false;
};

}  // namespace

std::unique_ptr<BlockEngine> makeDriver(Block& block, CompiledKernel& kernel, Tiering& tiering) {
  return std::make_unique<Driver>(block, kernel, tiering);
}

}  // namespace cudaemu::emulator::jit
