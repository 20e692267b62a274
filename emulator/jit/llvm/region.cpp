// A unit's control flow: the loop over warps, the masks of blocks, and the ways in and out.

#include <llvm/IR/Module.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "emulator/execution/spin_loop.h"
#include "emulator/jit/access_form.h"
#include "emulator/jit/llvm/double_run.h"
#include "emulator/jit/llvm/taint.h"
#include "emulator/jit/reach.h"
#include "emulator/tool/tool.h"

namespace cudaemu::emulator::jit {
namespace {

using ptx::BlockId;
using V = llvm::Value*;

/// A loop that could be waiting spends its back edges faster.
constexpr int kPollingCost = kBackEdges / 256;

/// The first position that a thread can reach after it has written memory, or made an access that is not inline.
uint32_t firstAfterEffect(const Plan& plan) {
  uint32_t first = 0;
  for (const ptx::Instruction& instruction : plan.code.instructions) {
    const std::optional<AccessForm> form = formAt(plan, first);
    const bool isPure =
        instruction.opcode() == ptx::Opcode::Ld
            ? (form ? !form->mayMiss : instruction.mnemonic->space() == ptx::Space::Param)
            : instruction.hasEffect(ptx::kJumps) || ptx::factsOf(instruction.opcode()).family <= ptx::Family::Move;
    ++first;
    if (!isPure) break;
  }
  for (const ptx::BasicBlock& block : plan.cfg.blocks | std::views::reverse) {
    for (const BlockId next : block.successors) {
      if (block.end >= first) first = std::min(first, plan.cfg.blocks[next].begin);
    }
  }
  return first;
}

class RegionEmitter {
 public:
  RegionEmitter(const Plan& plan, llvm::Function& function, const Reach& reach, unsigned width)
      : plan_(plan), reach_(reach), e_(plan, function, width), b_(e_.b), function_(function) {}

  void emit() {
    noteRegisters();
    budget_ = e_.variable(b_.getInt32Ty());
    emitWarpLoop();
    V all = nullptr;
    if (!plan_.isCut()) {
      e_.active = lanesAt(reach_.entries[0]);
      if (plan_.isByThread) emitThreadLoop();
      if (plan_.isByThread && reach_.entries[0] == 0) e_.restartsBefore = firstAfterEffect(plan_);
      all = e_.active;
    }
    llvm::Instruction* start =
        b_.CreateStore(plan_.isCut() ? stateField(offsetof(WarpState, backEdges)) : b_.getInt32(kBackEdges), budget_);
    plan_.isCut() ? emitWaysIn() : emitEntry(reach_.entries[0]);
    for (const BlockId block : reach_.blocks) {
      startBlock(block, plan_.isByThread || plan_.runsWithAll(block) ? all : nullptr);
      emitFrom(plan_.cfg.blocks[block].begin);
    }
    for (const auto& [block, first] : starts_) {
      if (!reach_.blocks.contains(block)) emitWayOut(block);
    }
    e_.clearWaiting(start);
  }

 private:
  void noteRegisters() {
    std::vector<ptx::RegisterId> sources;
    std::vector<ptx::RegisterId> results;
    for (const uint32_t position : reach_.positions) {
      plan_.code.instructions[position].collectUses(sources);
      plan_.code.instructions[position].collectDefinitions(results);
    }
    for (const ptx::RegisterId id : sources) e_.isRead[id] = true;
    for (const ptx::RegisterId id : results) e_.isWritten[id] = true;
  }

  V stateField(size_t offset) { return e_.load(b_.getInt32Ty(), e_.at(e_.state, offset)); }
  V lanesAt(uint32_t entry) {
    const std::optional<Mask> lanes = plan_.lanesAt(entry);
    return lanes ? b_.getInt32(*lanes) : stateField(offsetof(WarpState, lanes));
  }

  llvm::BasicBlock* startOf(BlockId block) {
    llvm::BasicBlock*& start = starts_[block];
    return start != nullptr ? start : start = e_.newBlock();
  }

  /// `lanes` are those that it runs with, if they are known.
  void startBlock(BlockId block, V lanes) {
    b_.SetInsertPoint(startOf(block));
    e_.startBlock();
    e_.position = plan_.cfg.blocks[block].begin;
    e_.active = lanes != nullptr ? lanes : b_.CreateLoad(b_.getInt32Ty(), e_.waitingAt(block));
    b_.CreateStore(b_.getInt32(0), e_.waitingAt(block));
  }

  void emitEntry(uint32_t entry) {
    e_.loadState(plan_.liveAt(entry));
    if (!plan_.isDoor(entry)) return emitFrom(plan_.entries[entry]);
    const BlockId block = plan_.cfg.blockAt[plan_.entries[entry]];
    b_.CreateStore(e_.active, e_.waitingAt(block));
    b_.CreateBr(startOf(block));
  }

  /// A section goes on from where the warp's state says that it has stopped.
  void emitWaysIn() {
    llvm::BasicBlock* never = e_.newBlock();
    llvm::IRBuilder<>(never).CreateUnreachable();
    llvm::SwitchInst* choice = b_.CreateSwitch(stateField(offsetof(WarpState, stop)), never);
    const auto begin = [&](Stop stop) {
      b_.SetInsertPoint(e_.newBlock());
      choice->addCase(b_.getInt32(stop), b_.GetInsertBlock());
      e_.startBlock();
    };
    for (const uint32_t entry : reach_.entries) {
      begin(entry);
      e_.active = lanesAt(entry);
      emitEntry(entry);
    }
    for (const BlockId block : reach_.doors) {
      const uint32_t number = 2 * plan_.cfg.blocks[block].begin;
      begin(kLeft | kGoesOn | number);
      const Handover& point = plan_.handover(number);
      e_.loadState(point.live);
      b_.CreateStore(stateField(offsetof(WarpState, lanes)), e_.waitingAt(block));
      for (size_t n = 0; n < point.waiting.size(); ++n)
        b_.CreateStore(stateField(offsetof(WarpState, waiting) + 4 * n), e_.waitingAt(point.waiting[n]));
      b_.CreateBr(startOf(block));
    }
  }

  /// Lanes come to a block of another section.
  void emitWayOut(BlockId block) {
    startBlock(block, nullptr);
    e_.store(b_.CreateLoad(b_.getInt32Ty(), budget_), e_.at(e_.state, offsetof(WarpState, backEdges)));
    b_.CreateBr(e_.leaving(false, kGoesOn));
  }

  /// Whether lanes that are sent there may run, here or in another section.
  bool runs(BlockId block) const {
    return reach_.blocks.contains(block) || (plan_.isCut() && std::ranges::binary_search(plan_.doors, block));
  }

  /// Leaves the builder at the start of one warp's turn.
  void emitWarpLoop() {
    llvm::Type* word = b_.getInt32Ty();
    llvm::BasicBlock* before = b_.GetInsertBlock();
    llvm::BasicBlock* turn = e_.newBlock();
    llvm::BasicBlock* next = e_.newBlock();
    llvm::BasicBlock* done = e_.newBlock();
    b_.CreateBr(turn);
    b_.SetInsertPoint(turn);
    const std::array<V, 3> initial{function_.getArg(1), b_.getInt32(0), b_.getInt32(~0U)};
    const std::array<llvm::PHINode*, 3> carried{b_.CreatePHI(word, 2), b_.CreatePHI(word, 2), b_.CreatePHI(word, 2)};
    const auto [warps, anyBits, allBits] = carried;
    for (size_t n = 0; n < carried.size(); ++n) {
      carried[n]->addIncoming(initial[n], before);
      carried[n]->addIncoming(carried[n], next);
    }
    // The folder must not see these phis while they look constant.
    llvm::IRBuilder<> plain(turn);
    e_.warp = plain.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, warps, plain.getTrue());
    plain.SetInsertPoint(next);
    e_.stopped = plain.CreatePHI(word, 4);
    const std::array<V, 3> later{plain.CreateAnd(warps, plain.CreateSub(warps, plain.getInt32(1))),
                                 plain.CreateOr(anyBits, e_.stopped), plain.CreateAnd(allBits, e_.stopped)};
    for (size_t n = 0; n < carried.size(); ++n) carried[n]->setIncomingValue(1, later[n]);

    const auto stride = static_cast<uint32_t>(plan_.stateStride());
    e_.state = e_.at(e_.contextPointer(offsetof(Context, states)), b_.CreateMul(e_.warp, b_.getInt32(stride)));
    plain.CreateStore(e_.stopped, plain.CreateConstGEP1_64(plain.getInt8Ty(), e_.state, offsetof(WarpState, stop)));
    plain.CreateCondBr(plain.CreateIsNull(later[0]), done, turn);
    plain.SetInsertPoint(done);
    plain.CreateRet(plain.CreateSelect(plain.CreateICmpEQ(later[1], later[2]), later[1], plain.getInt32(kMixed)));
  }

  /// Leaves the builder at the start of one thread's turn.
  void emitThreadLoop() {
    llvm::AllocaInst* unstarted = e_.variable(b_.getInt32Ty());
    b_.CreateStore(e_.active, unstarted);
    b_.CreateBr(nextThread_ = e_.newBlock());
    llvm::BasicBlock* done = e_.newBlock();
    b_.SetInsertPoint(done);
    e_.stop(b_.getInt32(kExited));
    b_.SetInsertPoint(nextThread_);
    V lanes = b_.CreateLoad(b_.getInt32Ty(), unstarted);
    llvm::BasicBlock* turn = e_.newBlock();
    b_.CreateCondBr(b_.CreateIsNull(lanes), done, turn);
    b_.SetInsertPoint(turn);
    e_.firstLane = e_.firstLaneOf(lanes);
    e_.later = b_.CreateAnd(lanes, b_.CreateSub(lanes, b_.getInt32(1)));
    e_.guarded = e_.active = b_.CreateXor(lanes, e_.later);
    b_.CreateStore(e_.later, unstarted);
  }

  void emitFrom(uint32_t position) {
    MemoryEmitter memory(e_);
    DoubleRun doubles(e_);
    const BlockId block = plan_.cfg.blockAt[position];
    for (e_.position = position; e_.position < plan_.cfg.blocks[block].end; ++e_.position) {
      const ptx::Instruction& instruction = e_.instruction();
      const Treatment treatment = plan_.treatment(e_.position);
      if (plan_.isTallied(e_.position)) emitTally();
      if (treatment == Treatment::Barrier) return emitBarrier();
      if (treatment == Treatment::Leave) return leave();
      std::optional<Value> guard;
      if (instruction.isGuarded())
        guard = e_.read(
            {.kind = ptx::Operand::Kind::Register, .negated = instruction.guardNegated, .index = instruction.guard},
            ptx::Type::Pred);
      e_.guarded = guard ? b_.CreateAnd(e_.active, e_.maskOf(*guard)) : e_.active;
      if (plan_.followsTaint) followTaint(e_);
      if (treatment == Treatment::Jump || treatment == Treatment::Exit) return emitJump(guard);
      doubles.before();
      emitPlain(memory);
      doubles.after();
    }
    --e_.position;
    send(e_.active, block + 1);
    dispatch({block + 1}, block + 1);
  }

  /// An instruction after which the lanes go on to the next.
  void emitPlain(MemoryEmitter& memory) {
    const bool isWatched = e_.site().execution != 0;
    if (!isWatched && writesOnlyConstants()) return;
    bool isInline = false;
    if (plan_.treatment(e_.position) == Treatment::Converged) {
      V alive = e_.alive();
      if (e_.guarded != alive) e_.expect(b_.CreateICmpEQ(e_.guarded, alive), e_.leaving());
      isInline = !isWatched && emitCollective(e_);
    } else if (!isWatched) {
      isInline =
          ptx::factsOf(e_.instruction().opcode()).family <= ptx::Family::Move ? emitArithmetic(e_) : memory.emit();
    }
    if (!isInline) e_.interpret();
  }

  /// The decoder made its results other names for constant slots.
  bool writesOnlyConstants() const {
    std::vector<ptx::RegisterId> results;
    e_.instruction().collectDefinitions(results);
    return !results.empty() &&
           std::ranges::all_of(results, [&](ptx::RegisterId id) { return plan_.slot(id).isConstant(); });
  }

  void emitTally() {
    V tally = e_.at(e_.contextPointer(offsetof(Context, tallies)), plan_.site(e_.position).tally * sizeof(Tally));
    const auto add = [&](size_t field, V amount) {
      V sum = e_.at(tally, field);
      e_.store(b_.CreateAdd(e_.load(b_.getInt64Ty(), sum), b_.CreateZExt(amount, b_.getInt64Ty())), sum);
    };
    add(offsetof(Tally, warps), b_.getTrue());
    add(offsetof(Tally, lanes), b_.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, e_.active));
    if (plan_.isUniformBranch(e_.instruction())) return;
    const Value guard = *e_.read(ptx::Operand::ofRegister(e_.instruction().guard), ptx::Type::Pred);
    V truths = b_.CreateAnd(e_.active, e_.maskOf(guard));
    add(offsetof(Tally, partings), b_.CreateAnd(b_.CreateIsNotNull(truths), b_.CreateICmpNE(truths, e_.active)));
  }

  void leave() { b_.CreateBr(e_.leaving()); }

  void emitBarrier() {
    const uint32_t entry = plan_.entryAfter(e_.position);
    const std::optional<Mask> lanes = plan_.lanesAt(entry);
    V isWhole = b_.CreateICmpEQ(e_.active, lanes ? b_.getInt32(*lanes) : e_.alive());
    if (!llvm::isa<llvm::Constant>(isWhole) || llvm::cast<llvm::Constant>(isWhole)->isNullValue())
      e_.expect(isWhole, e_.leaving());
    e_.storeState(plan_.liveAt(entry));
    e_.stop(b_.getInt32(entry));
  }

  /// `ptx::kNone` stands for the exit.
  void send(V lanes, BlockId to) {
    if (to == ptx::kNone || plan_.onlyExits(to)) return;
    llvm::AllocaInst* waiting = e_.waitingAt(to);
    const bool mayHoldLanes = std::ranges::binary_search(plan_.waitingAt(e_.position), to);
    b_.CreateStore(mayHoldLanes ? b_.CreateOr(b_.CreateLoad(b_.getInt32Ty(), waiting), lanes) : lanes, waiting);
  }

  /// Goes to the first block that has lanes, of `targets` and those where some may be waiting. `certain` has some.
  void dispatch(std::initializer_list<BlockId> targets, BlockId certain) {
    std::set<BlockId> candidates(plan_.waitingAt(e_.position).begin(), plan_.waitingAt(e_.position).end());
    candidates.insert(targets);
    for (const BlockId block : candidates) {
      if (!runs(block)) continue;
      if (block == certain) {
        b_.CreateBr(startOf(block));
        return;
      }
      llvm::BasicBlock* otherwise = e_.newBlock();
      b_.CreateCondBr(b_.CreateIsNotNull(b_.CreateLoad(b_.getInt32Ty(), e_.waitingAt(block))), startOf(block),
                      otherwise);
      b_.SetInsertPoint(otherwise);
    }
    if (plan_.isByThread) {
      b_.CreateBr(nextThread_);
    } else {
      e_.stop(b_.getInt32(kExited));
    }
  }

  void spendBudget(BlockId head) {
    const bool polls =
        std::ranges::any_of(std::views::iota(plan_.cfg.blocks[head].begin, e_.position), [&](uint32_t at) {
          return plan_.site(at).polls || (plan_.treatment(at) == Treatment::Call && plan_.program.polls);
        });
    const Site& first = plan_.site(plan_.cfg.blocks[head].begin);
    const Site& last = plan_.site(e_.position);
    const bool spins = first.routine == last.routine && first.id < last.id && isSpinLoop({&first, &last});
    const int cost = spins ? kBackEdges / 2 : polls ? kPollingCost : 1;
    V left = b_.CreateSub(b_.CreateLoad(b_.getInt32Ty(), budget_), b_.getInt32(cost));
    b_.CreateStore(left, budget_);
    e_.expect(b_.CreateICmpSGT(left, b_.getInt32(0)), e_.leaving(false, kYields));
  }

  void emitJump(const std::optional<Value>& guard) {
    const BlockId block = plan_.cfg.blockAt[e_.position];
    const BlockId target =
        plan_.treatment(e_.position) == Treatment::Jump ? plan_.targetOf(e_.instruction()) : ptx::kNone;
    if (target <= block) spendBudget(target);
    const auto sendAll = [&](BlockId to) {
      send(e_.active, to);
      dispatch({to}, to);
    };
    if (!guard || target == block + 1) return sendAll(target);
    if (guard->shape.isRegular()) {
      llvm::BasicBlock* taken = e_.newBlock();
      llvm::BasicBlock* passed = e_.newBlock();
      b_.CreateCondBr(guard->parts[0], taken, passed);
      b_.SetInsertPoint(taken);
      sendAll(target);
      b_.SetInsertPoint(passed);
      return sendAll(block + 1);
    }
    send(e_.guarded, target);
    send(b_.CreateXor(e_.active, e_.guarded), block + 1);
    const bool bothRun = runs(target) && runs(block + 1);
    dispatch({target, block + 1}, bothRun ? std::max(target, block + 1) : ptx::kNone);
  }

  const Plan& plan_;
  const Reach& reach_;
  Emitter e_;
  Builder& b_;
  llvm::Function& function_;
  std::map<BlockId, llvm::BasicBlock*> starts_;
  llvm::BasicBlock* nextThread_ = nullptr;
  llvm::AllocaInst* budget_ = nullptr;
};

}  // namespace

llvm::Function* emitUnit(llvm::Module& module, const Plan& plan, uint32_t unit, unsigned lanesPerVector) {
  const Reach reach(plan, unit);
  // Lanes that leave for the next block may be waiting at two more.
  const auto isCrowded = [&](uint32_t position) { return plan.waitingAt(position).size() + 2 > kMaxWaiting; };
  if (std::ranges::any_of(reach.positions, isCrowded)) return nullptr;
  llvm::LLVMContext& context = module.getContext();
  llvm::Type* word = llvm::Type::getInt32Ty(context);
  auto* type = llvm::FunctionType::get(word, {llvm::PointerType::getUnqual(context), word}, false);
  llvm::Function* function =
      llvm::Function::Create(type, llvm::GlobalValue::ExternalLinkage, "region" + std::to_string(unit), module);
  function->addFnAttr(llvm::Attribute::NoUnwind);
  function->addFnAttr("min-legal-vector-width", std::to_string(32 * lanesPerVector));
  function->addFnAttr("prefer-vector-width", std::to_string(32 * lanesPerVector));
  if (plan.flushesDenormals) function->addFnAttr("denormal-fp-math", "preserve-sign,preserve-sign");
  function->addDereferenceableParamAttr(0, sizeof(Context));
  RegionEmitter(plan, *function, reach, lanesPerVector).emit();
  return function;
}

}  // namespace cudaemu::emulator::jit
