#pragma once

#include <llvm/Analysis/InstSimplifyFolder.h>
#include <llvm/IR/IRBuilder.h>

#include <set>

#include "emulator/jit/access_form.h"
#include "emulator/jit/interface.h"

namespace cudaemu::emulator::jit {

using Builder = llvm::IRBuilder<llvm::InstSimplifyFolder>;
using Parts = llvm::SmallVector<llvm::Value*, 4>;

/// An operand for a whole warp. A regular one has a scalar for each row. A varying one has vectors of the CPU's width,
/// which LLVM handles far better than vectors of 32. A predicate has one part: an i1 if it is uniform, or else a Mask.
struct Value {
  Shape shape;
  Parts parts;
};

/// A constant of the type of `like`.
inline llvm::Value* integer(llvm::Value* like, uint64_t value) {
  return llvm::ConstantInt::get(like->getType(), llvm::APInt(64, value).trunc(like->getType()->getScalarSizeInBits()));
}

enum class Often : bool { No, Yes };

/// What the parts of the code generator share: the function being built, the warp's registers and the ways out.
class Emitter {
 public:
  Emitter(const Plan& kernel, llvm::Function& function, unsigned lanesPerVector);

  const ptx::Instruction& instruction() const { return plan.code.instructions[position]; }
  const Site& site() const { return plan.site(position); }
  unsigned vectors() const { return kWarpSize / width; }

  // Values.

  llvm::Type* typeOf(ptx::Type type);
  llvm::Type* vectorOf(llvm::Type* element) const { return llvm::FixedVectorType::get(element, width); }
  /// Of a scalar or a vector, as `like` is.
  static llvm::Type* alike(llvm::Type* element, const llvm::Value* like) {
    return like->getType()->getWithNewType(element);
  }
  /// Cuts, extends or reinterprets a scalar or a vector.
  llvm::Value* cast(llvm::Value* value, llvm::Type* element, bool isSigned = false);
  /// Nothing if compiled code cannot read the operand. With `anyNan`, a NaN's bits may be wrong.
  std::optional<Value> read(const ptx::Operand& operand, ptx::Type type, bool anyNan = false);
  /// Writes the current instruction's result. A regular register takes a scalar for each of its own rows.
  void write(const ptx::Operand& operand, Value value, bool isSigned = false);
  /// Makes code that is emitted now see a register's present value, even if it runs after a later write.
  void pin(ptx::RegisterId id);
  /// One lane of a regular value.
  llvm::Value* lane(const Value& value, unsigned index);
  Parts vectorsOf(const Value& value);
  llvm::Value* maskOf(const Value& predicate);
  llvm::Value* toMask(const Parts& truths);
  Parts truthsOf(llvm::Value* mask);
  llvm::Value* firstLaneOf(llvm::Value* mask);
  llvm::Value* canonical(llvm::Value* number);

  // Memory of our own.

  llvm::Value* at(llvm::Value* pointer, uint64_t offset) {
    return b.CreateConstGEP1_64(b.getInt8Ty(), pointer, offset);
  }
  llvm::Value* at(llvm::Value* pointer, llvm::Value* offset) {
    return b.CreateGEP(b.getInt8Ty(), pointer, b.CreateZExt(offset, b.getInt64Ty()));
  }
  llvm::Value* signedAt(llvm::Value* pointer, int64_t distance) { return at(pointer, static_cast<uint64_t>(distance)); }
  llvm::LoadInst* load(llvm::Type* type, llvm::Value* pointer) {
    return b.CreateAlignedLoad(type, pointer, llvm::Align(1));
  }
  llvm::StoreInst* store(llvm::Value* value, llvm::Value* pointer) {
    return b.CreateAlignedStore(value, pointer, llvm::Align(1));
  }
  /// For what does not change while a region runs.
  llvm::Value* loadFixed(llvm::Type* type, llvm::Value* pointer);
  llvm::Value* contextPointer(size_t offset) { return loadFixed(b.getPtrTy(), at(context, offset)); }
  /// In one of the context's arrays of pointers by warp.
  llvm::Value* warpField(size_t offset) { return at(at(context, offset), b.CreateShl(warp, 3)); }
  llvm::Value* warpPointer(size_t offset) { return loadFixed(b.getPtrTy(), warpField(offset)); }
  /// Where the root's frame begins in local memory.
  llvm::Value* frameBase();
  Parts loadVectors(llvm::Type* element, llvm::Value* pointer);
  void storeVectors(const Parts& parts, llvm::Value* pointer);
  llvm::Value* table(const std::array<uint32_t, kWarpSize>& words);
  llvm::AllocaInst* variable(llvm::Type* type);
  /// Room for 32 lanes of any type. The same number gives the same room.
  llvm::Value* scratch(unsigned number);

  // Control.

  llvm::BasicBlock* newBlock();
  /// Calls a hook of the context, with the context and `arguments`. One that is not called often spares the scalar
  /// registers.
  llvm::Value* callHook(size_t hook, llvm::Type* result, llvm::ArrayRef<llvm::Value*> arguments, Often often);
  /// Emits code that runs once, before the region's first warp.
  void hoist(llvm::function_ref<void()> emit);
  /// Goes on in a new block if `condition` holds, as it nearly always should, and otherwise at `other`.
  void expect(llvm::Value* condition, llvm::BasicBlock* other);
  void rarely(llvm::Value* condition, llvm::function_ref<void()> emit);
  void choose(llvm::Value* condition, llvm::function_ref<void()> likely, llvm::function_ref<void()> other);
  /// A loop over some lanes, in order. With `unrolls`, a whole warp has a quicker loop of its own.
  void forEachLane(llvm::Value* lanes, llvm::function_ref<void(llvm::Value*)> visit, bool unrolls = false);
  /// Emits the current instruction so that the interpreter's ops run it if the code goes to `refusal`.
  void orInterpret(llvm::function_ref<void()> emit);
  /// As `choose`, for code that writes the current instruction's results.
  void either(llvm::Value* condition, llvm::function_ref<void()> emit, llvm::function_ref<void()> emitOther);
  /// Where to go if a test fails before the current instruction has had any effect.
  llvm::BasicBlock* refusal() { return interpreting_ != nullptr ? interpreting_ : leaving(); }
  /// A block that hands the warp to the interpreter just before the current instruction, or just after.
  llvm::BasicBlock* leaving(bool after = false, Stop flags = 0);
  /// A block for a warp that has ended the launch.
  llvm::BasicBlock* failing();
  /// Ends the current block, and the warp's turn.
  void stop(llvm::Value* why);
  /// The lanes that are active or waiting.
  llvm::Value* alive();
  llvm::AllocaInst* waitingAt(ptx::BlockId block);
  /// Inserts code before `place` that empties each of those masks which has been used.
  void clearWaiting(llvm::Instruction* place);
  /// Runs the current instruction through the interpreter's ops.
  void interpret();
  void loadState(const std::vector<ptx::RegisterId>& live);
  void storeState(const std::vector<ptx::RegisterId>& live);
  void startBlock();

  const Plan& plan;
  const unsigned width;
  Builder b;
  llvm::Value* const context;
  llvm::Value* warp = nullptr;
  llvm::Value* state = nullptr;
  llvm::Value* firstLane = b.getInt32(0);  ///< The one that regular values' scalars belong to.
  llvm::Value* later = nullptr;            ///< As in WarpState.
  llvm::PHINode* stopped = nullptr;        ///< Heads the block that turns to the next warp.
  std::vector<bool> isWritten;             ///< By register: whether the unit writes it.
  std::vector<bool> isRead;
  /// Up to here a thread has changed nothing, so after a failed test it starts again, and no state need be kept for
  /// that.
  uint32_t restartsBefore = 0;

  bool passesAnyNan = false;  ///< Within a DoubleRun.

  uint32_t position = 0;
  llvm::Value* active = nullptr;
  llvm::Value* guarded = nullptr;  ///< The active lanes that pass the instruction's guard.

 private:
  void join(llvm::function_ref<void()> emit, llvm::BasicBlock* other, llvm::function_ref<void()> emitOther);
  llvm::Type* storageOf(ptx::RegisterId id);
  Value readRegister(ptx::RegisterId id, bool anyNan);
  std::optional<Value> readSpecial(const ptx::Operand& operand, const Shape& shape);
  void assign(ptx::RegisterId id, const Parts& parts);
  const llvm::SmallVector<llvm::AllocaInst*, 4>& variablesOf(ptx::RegisterId id);
  llvm::Value* inFrame(ptx::RegisterId id) {
    return at(warpPointer(offsetof(Context, frames)), plan.slot(id).offset());
  }
  Value fromFrame(ptx::RegisterId id);
  void toFrame(ptx::RegisterId id);
  bool mustStore(ptx::RegisterId id) const {
    return isWritten[id] && (plan.isByThread || !plan.shapeOf(id).isConstant());
  }
  void storeRegister(ptx::RegisterId id);
  void storeLanes();
  llvm::BasicBlock* storing(std::vector<ptx::RegisterId> live);

  llvm::Function& function_;
  llvm::BasicBlock* interpreting_ = nullptr;
  std::map<ptx::RegisterId, llvm::SmallVector<llvm::AllocaInst*, 4>> variables_;
  std::map<ptx::BlockId, llvm::AllocaInst*> waiting_;
  std::map<unsigned, llvm::AllocaInst*> scratch_;
  std::map<llvm::Value*, llvm::Value*> loose_;  ///< What each result of `canonical` was made from.
  std::vector<uint32_t> ages_;                  ///< By register: how many writes had been emitted at its latest.
  uint32_t writes_ = 0;
  // The ways out.
  llvm::AllocaInst* why_ = nullptr;
  llvm::BasicBlock* lastLink_ = nullptr;
  llvm::BasicBlock* failing_ = nullptr;
  std::map<std::tuple<llvm::BasicBlock*, ptx::RegisterId, uint32_t, Parts>, llvm::BasicBlock*> links_;
  std::map<std::tuple<llvm::BasicBlock*, Stop, llvm::Value*>, llvm::BasicBlock*> exits_;
  // These hold only within one PTX block.
  std::map<ptx::RegisterId, Parts> written_;
  std::map<llvm::Value*, Parts> truths_;
};

/// Each of these emits the current instruction inline and returns true, or emits nothing that matters and returns
/// false.
bool emitArithmetic(Emitter& e);
bool emitCollective(Emitter& e);

/// Where an access's rows lie, once they are known to be valid.
struct Located {
  Parts rows;               ///< The host address of each row's first lane.
  llvm::Value* allocation;  ///< Null for shared memory.
  llvm::Value* regionBase;
  Parts offsets{};  ///< Of an irregular address: each lane's, from the one row.
};

/// Remembers which accesses of a block an earlier test has covered.
class MemoryEmitter {
 public:
  explicit MemoryEmitter(Emitter& emitter) : e_(emitter) {}
  bool emit();

 private:
  void emit(const AccessForm& form, const Value& address);

  Emitter& e_;
  /// By position, each with the companions that come after it.
  std::map<uint32_t, std::pair<Located, std::vector<uint32_t>>> covered_;
  std::set<uint32_t> noted_;  ///< The positions for which an earlier note stands.
};

/// Defines the Region of a unit. Null if lanes could be waiting at too many places.
llvm::Function* emitUnit(llvm::Module& module, const Plan& plan, uint32_t unit, unsigned lanesPerVector);

}  // namespace cudaemu::emulator::jit
