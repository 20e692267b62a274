#include "emulator/jit/llvm/emitter.h"

#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include "emulator/program/register_map.h"

namespace cudaemu::emulator::jit {

using Kind = ptx::Operand::Kind;
using ptx::RegisterId;
using ptx::Type;

Emitter::Emitter(const Plan& kernel, llvm::Function& function, unsigned lanesPerVector)
    : plan(kernel),
      width(lanesPerVector),
      b(function.getContext(), llvm::InstSimplifyFolder(function.getParent()->getDataLayout())),
      context(function.getArg(0)),
      isWritten(kernel.code.registerTypes.size()),
      isRead(isWritten.size()),
      function_(function),
      ages_(isWritten.size()) {
  b.SetInsertPoint(newBlock());
}

llvm::Type* Emitter::typeOf(Type type) {
  if (type == Type::F32) return b.getFloatTy();
  return type == Type::F64 ? b.getDoubleTy() : b.getIntNTy(ptx::bitsOf(type));
}

llvm::Type* Emitter::storageOf(RegisterId id) {
  const Type type = plan.code.registerTypes[id];
  if (type == Type::Pred) return plan.shapeOf(id).isRegular() ? b.getInt1Ty() : b.getInt32Ty();
  if (type == Type::F32 || type == Type::F64) return typeOf(type);
  return b.getIntNTy(widthOf(type) == Width::Word ? 32 : 64);
}

llvm::Value* Emitter::cast(llvm::Value* value, llvm::Type* element, bool isSigned) {
  if (value->getType()->getScalarType() == element) return value;
  llvm::Value* bits = b.CreateBitCast(value, alike(b.getIntNTy(value->getType()->getScalarSizeInBits()), value));
  return b.CreateBitCast(b.CreateIntCast(bits, alike(b.getIntNTy(element->getScalarSizeInBits()), value), isSigned),
                         alike(element, value));
}

llvm::Value* Emitter::canonical(llvm::Value* number) {
  llvm::Value* real = cast(number, b.getFloatTy());
  llvm::Value* nan = cast(llvm::ConstantInt::get(alike(b.getInt32Ty(), real), 0x7fffffff), b.getFloatTy());
  llvm::Value* result =
      cast(b.CreateSelect(b.CreateFCmpUNO(real, real), nan, real), number->getType()->getScalarType());
  if (llvm::isa<llvm::Instruction>(result)) loose_[result] = number;
  return result;
}

llvm::Value* Emitter::loadFixed(llvm::Type* type, llvm::Value* pointer) {
  llvm::LoadInst* loaded = load(type, pointer);
  loaded->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(b.getContext(), {}));
  return loaded;
}

llvm::Value* Emitter::frameBase() {
  if (plan.isKernel) return b.getInt32(0);
  return loadFixed(b.getInt32Ty(), at(context, offsetof(Context, frameBase)));
}

Parts Emitter::loadVectors(llvm::Type* element, llvm::Value* pointer) {
  Parts parts;
  for (unsigned n = 0; n < vectors(); ++n)
    parts.push_back(load(vectorOf(element), at(pointer, n * width * element->getScalarSizeInBits() / 8)));
  return parts;
}

void Emitter::storeVectors(const Parts& parts, llvm::Value* pointer) {
  for (unsigned n = 0; n < parts.size(); ++n)
    store(parts[n], at(pointer, n * width * parts[n]->getType()->getScalarSizeInBits() / 8));
}

llvm::Value* Emitter::table(const std::array<uint32_t, kWarpSize>& words) {
  llvm::Constant* data = llvm::ConstantDataArray::get(b.getContext(), words);
  auto* global =
      new llvm::GlobalVariable(*function_.getParent(), data->getType(), true, llvm::GlobalValue::PrivateLinkage, data);
  global->setAlignment(llvm::Align(64));
  return global;
}

llvm::AllocaInst* Emitter::variable(llvm::Type* type) {
  llvm::IRBuilder<> start(&function_.getEntryBlock(), function_.getEntryBlock().begin());
  return start.CreateAlloca(type);
}

llvm::Value* Emitter::scratch(unsigned number) {
  llvm::AllocaInst*& room = scratch_[number];
  if (room == nullptr)
    (room = variable(llvm::ArrayType::get(b.getInt64Ty(), kWarpSize)))->setAlignment(llvm::Align(64));
  return room;
}

const llvm::SmallVector<llvm::AllocaInst*, 4>& Emitter::variablesOf(RegisterId id) {
  auto& variables = variables_[id];
  const Shape& shape = plan.shapeOf(id);
  const bool isVector = !shape.isRegular() && plan.code.registerTypes[id] != Type::Pred;
  while (variables.size() < (isVector ? vectors() : shape.rows)) {
    llvm::AllocaInst* part = variables.emplace_back(variable(isVector ? vectorOf(storageOf(id)) : storageOf(id)));
    // A callee may read a register that nothing has written or loaded. LLVM must not be free to choose its value.
    if (plan.flat.owners[id] != 0)
      hoist([&] { b.CreateStore(llvm::Constant::getNullValue(part->getAllocatedType()), part); });
  }
  return variables;
}

void Emitter::startBlock() {
  written_.clear();
  truths_.clear();
}

void Emitter::assign(RegisterId id, const Parts& parts) {
  if (plan.livesInFrame(id)) return storeVectors(parts, inFrame(id));
  written_[id] = parts;
  ages_[id] = ++writes_;
  for (size_t n = 0; plan.crossesBlocks(id) && n < parts.size(); ++n) b.CreateStore(parts[n], variablesOf(id)[n]);
}

Value Emitter::readRegister(RegisterId id, bool anyNan) {
  Value value{plan.shapeOf(id).isRegular() ? plan.shapeOf(id) : Shape::varying(), {}};
  const Slot slot = plan.slot(id);
  const bool isPredicate = plan.code.registerTypes[id] == Type::Pred;
  llvm::Type* bits = isPredicate ? b.getInt32Ty() : b.getIntNTy(storageOf(id)->getScalarSizeInBits());
  if (value.shape.isConstant()) {
    value.parts = {cast(llvm::ConstantInt::get(bits, value.shape.offsets[0]), storageOf(id))};
  } else if (slot.bank() == Slot::Bank::Constants) {
    uint64_t constant = 0;
    std::memcpy(&constant, plan.program.constants.data() + slot.offset(), bits->getScalarSizeInBits() / 8);
    value.parts = {cast(llvm::ConstantInt::get(bits, constant), storageOf(id))};
  } else if (slot.bank() == Slot::Bank::Launch) {
    value.parts = {
        cast(loadFixed(bits, at(contextPointer(offsetof(Context, launchBank)), slot.offset())), storageOf(id))};
  } else if (plan.livesInFrame(id)) {
    value.parts = loadVectors(storageOf(id), inFrame(id));
  } else if (const auto known = written_.find(id); known != written_.end()) {
    value.parts = known->second;
  } else {
    for (llvm::AllocaInst* part : variablesOf(id)) value.parts.push_back(b.CreateLoad(part->getAllocatedType(), part));
  }
  if (!anyNan && !isPredicate && plan.holdsOnlyCanonicalNans(id) && bits->isIntegerTy(32)) {
    for (llvm::Value*& part : value.parts) part = canonical(part);
  }
  return value;
}

void Emitter::pin(RegisterId id) {
  if (!plan.crossesBlocks(id) || plan.slot(id).isConstant()) return;
  written_[id] = readRegister(id, true).parts;
  ages_[id] = ++writes_;
}

std::optional<Value> Emitter::readSpecial(const ptx::Operand& operand, const Shape& shape) {
  const auto [kind, axis] = operand.special();
  if (axis > 2) return std::nullopt;
  if (kind == ptx::SpecialKind::Ctaid)
    return Value{shape, {loadFixed(b.getInt32Ty(), at(context, offsetof(Context, blockIndex) + 4 * axis))}};
  if (kind == ptx::SpecialKind::Laneid) return Value{shape, {firstLane}};
  if (kind != ptx::SpecialKind::Tid) return std::nullopt;
  constexpr size_t kTable = sizeof(PerLane<uint32_t>);
  if (axis == 0 && plan.block.volume() == plan.block.x)
    return Value{shape, {b.CreateOr(b.CreateShl(warp, 5), firstLane)}};
  llvm::Value* table = at(at(contextPointer(offsetof(Context, threadIndices)), axis * kTable),
                          b.CreateMul(warp, b.getInt32(3 * kTable)));
  if (!shape.isRegular()) return Value{shape, loadVectors(b.getInt32Ty(), table)};
  table = at(table, b.CreateShl(firstLane, 2));
  Value value{shape, {}};
  for (unsigned row = 0; row < shape.rows; ++row)
    value.parts.push_back(loadFixed(b.getInt32Ty(), at(table, 4 * row * shape.rowLanes())));
  return value;
}

std::optional<Value> Emitter::read(const ptx::Operand& operand, Type type, bool anyNan) {
  const Shape shape = plan.shapeOf(operand, type);
  std::optional<Value> value;
  if (operand.is(Kind::Register)) {
    value = readRegister(operand.index, anyNan);
    if (type == Type::Pred && operand.negated) value->parts[0] = b.CreateNot(value->parts[0]);
    if (type == Type::Pred) return value;
    if (value->shape.isRegular() && value->shape.bits > shape.bits) value->shape = shape;
    if (shape.isConstant()) value->parts = {llvm::ConstantInt::get(b.getIntNTy(shape.bits), shape.offsets[0])};
  } else if (shape.isConstant() && operand.elements.empty()) {
    if (type == Type::Pred) return Value{Shape::flat(32), {b.getInt1(shape.offsets[0] != 0)}};
    value = {shape, {llvm::ConstantInt::get(b.getIntNTy(shape.bits), shape.offsets[0])}};
  } else if (operand.is(Kind::Special)) {
    value = readSpecial(operand, shape);
  } else if (operand.is(Kind::Local)) {
    llvm::Value* address = b.CreateZExt(frameBase(), b.getIntNTy(shape.bits));
    value = {shape, {b.CreateAdd(address, integer(address, plan.addressOf(operand)))}};
  }
  if (!value) return value;
  for (llvm::Value*& part : value->parts)
    part = cast(anyNan && loose_.contains(part) ? loose_[part] : part, typeOf(type));
  return value;
}

llvm::Value* Emitter::lane(const Value& value, unsigned index) {
  llvm::Value* first = value.parts[index / value.shape.rowLanes()];
  if (value.shape.step(index) == 0) return first;
  llvm::IntegerType* bits = b.getIntNTy(first->getType()->getScalarSizeInBits());
  const llvm::APInt step = llvm::APInt(64, static_cast<uint64_t>(value.shape.step(index))).trunc(bits->getBitWidth());
  return cast(b.CreateAdd(cast(first, bits), b.getInt(step)), first->getType());
}

Parts Emitter::vectorsOf(const Value& value) {
  if (!value.shape.isRegular()) return value.parts;
  llvm::Type* element = value.parts[0]->getType();
  const unsigned bits = element->getScalarSizeInBits();
  const unsigned rowLanes = value.shape.rowLanes();
  Parts parts;
  for (unsigned first = 0; first < kWarpSize; first += width) {
    llvm::Value* bases = b.CreateVectorSplat(width, value.parts[first / rowLanes]);
    llvm::SmallVector<llvm::Constant*, 16> steps;
    llvm::SmallVector<int, 16> choice;
    for (unsigned n = 0; n < width; ++n) {
      steps.push_back(b.getInt(llvm::APInt(64, static_cast<uint64_t>(value.shape.step(first + n))).trunc(bits)));
      choice.push_back(static_cast<int>(n < rowLanes ? n : width + n));
    }
    if (rowLanes < width)
      bases = b.CreateShuffleVector(bases, b.CreateVectorSplat(width, value.parts[first / rowLanes + 1]), choice);
    llvm::Constant* offsets = llvm::ConstantVector::get(steps);
    parts.push_back(offsets->isNullValue() ? bases
                                           : cast(b.CreateAdd(cast(bases, b.getIntNTy(bits)), offsets), element));
  }
  return parts;
}

llvm::Value* Emitter::maskOf(const Value& predicate) { return b.CreateSExt(predicate.parts[0], b.getInt32Ty()); }

llvm::Value* Emitter::toMask(const Parts& truths) {
  llvm::Value* mask = b.getInt32(0);
  for (unsigned n = 0; n < truths.size(); ++n) {
    mask = b.CreateOr(mask, b.CreateShl(b.CreateZExt(b.CreateBitCast(truths[n], b.getIntNTy(width)), b.getInt32Ty()),
                                        uint64_t{n} * width));
  }
  if (llvm::isa<llvm::Instruction>(mask)) truths_[mask] = truths;
  return mask;
}

Parts Emitter::truthsOf(llvm::Value* mask) {
  if (const auto known = truths_.find(mask); known != truths_.end()) return known->second;
  Parts truths;
  for (unsigned first = 0; first < kWarpSize; first += width) {
    if (width == 16) {  // AVX-512 has mask registers.
      truths.push_back(
          b.CreateBitCast(b.CreateTrunc(b.CreateLShr(mask, first), b.getInt16Ty()), vectorOf(b.getInt1Ty())));
      continue;
    }
    llvm::SmallVector<llvm::Constant*, 16> shifts;
    for (unsigned n = 0; n < width; ++n) shifts.push_back(b.getInt32(31 - first - n));
    llvm::Value* signs = b.CreateShl(b.CreateVectorSplat(width, mask), llvm::ConstantVector::get(shifts));
    truths.push_back(b.CreateICmpSLT(signs, llvm::Constant::getNullValue(signs->getType())));
  }
  return truths;
}

llvm::Value* Emitter::firstLaneOf(llvm::Value* mask) {
  return b.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, mask, b.getTrue());
}

void Emitter::write(const ptx::Operand& operand, Value value, bool isSigned) {
  if (!operand.is(Kind::Register) || plan.slot(operand.index).isConstant()) return;
  const RegisterId id = operand.index;
  const Shape& shape = plan.shapeOf(id);
  const bool blends = !shape.isRegular() && plan.mustBlend(position, id);
  if (plan.code.registerTypes[id] == Type::Pred) {
    llvm::Value* result = shape.isRegular() ? value.parts[0] : maskOf(value);
    if (blends)
      result =
          b.CreateOr(b.CreateAnd(result, guarded), b.CreateAnd(readRegister(id, true).parts[0], b.CreateNot(guarded)));
    return assign(id, {result});
  }
  Parts parts;
  for (unsigned row = 0; shape.isRegular() && row < shape.rows; ++row)
    parts.push_back(lane(value, row * shape.rowLanes()));
  if (!shape.isRegular()) parts = vectorsOf(value);
  for (llvm::Value*& part : parts) part = cast(part, storageOf(id), isSigned);
  if (blends) {
    const Parts old = readRegister(id, true).parts;
    const Parts truths = truthsOf(guarded);
    for (unsigned n = 0; n < vectors(); ++n) parts[n] = b.CreateSelect(truths[n], parts[n], old[n]);
  }
  assign(id, parts);
}

llvm::BasicBlock* Emitter::newBlock() { return llvm::BasicBlock::Create(function_.getContext(), "", &function_); }

void Emitter::hoist(llvm::function_ref<void()> emit) {
  const llvm::IRBuilderBase::InsertPointGuard restore(b);
  b.SetInsertPoint(function_.getEntryBlock().getTerminator());
  emit();
}

void Emitter::expect(llvm::Value* condition, llvm::BasicBlock* other) {
  llvm::BasicBlock* next = newBlock();
  b.CreateCondBr(condition, next, other, llvm::MDBuilder(b.getContext()).createBranchWeights(1 << 20, 1));
  b.SetInsertPoint(next);
}

llvm::Value* Emitter::callHook(size_t hook, llvm::Type* result, llvm::ArrayRef<llvm::Value*> arguments, Often often) {
  llvm::SmallVector<llvm::Value*, 8> all{context};
  all.append(arguments.begin(), arguments.end());
  llvm::FunctionType* type =
      llvm::FunctionType::get(result, llvm::map_to_vector(all, std::mem_fn(&llvm::Value::getType)), false);
  if (often == Often::Yes) return b.CreateCall(type, contextPointer(hook), all);
  auto* relay = llvm::cast<llvm::Function>(
      function_.getParent()->getOrInsertFunction("hook" + std::to_string(hook), type).getCallee());
  if (relay->empty()) {
    relay->setLinkage(llvm::GlobalValue::InternalLinkage);
    // With `PreserveAll`, LLVM clears the upper halves of the vectors after it has restored them.
    relay->setCallingConv(llvm::CallingConv::PreserveMost);
    relay->addFnAttr(llvm::Attribute::NoUnwind);
    llvm::IRBuilder<> own(llvm::BasicBlock::Create(b.getContext(), "", relay));
    llvm::Value* target =
        own.CreateLoad(own.getPtrTy(), own.CreateConstGEP1_64(own.getInt8Ty(), relay->getArg(0), hook));
    llvm::Value* given =
        own.CreateCall(type, target, llvm::SmallVector<llvm::Value*, 8>(llvm::make_pointer_range(relay->args())));
    result->isVoidTy() ? own.CreateRetVoid() : own.CreateRet(given);
  }
  llvm::CallInst* call = b.CreateCall(relay, all);
  call->setCallingConv(relay->getCallingConv());
  return call;
}

void Emitter::rarely(llvm::Value* condition, llvm::function_ref<void()> emit) {
  llvm::BasicBlock* rare = newBlock();
  expect(b.CreateNot(condition), rare);
  llvm::BasicBlock* joined = b.GetInsertBlock();
  b.SetInsertPoint(rare);
  emit();
  b.CreateBr(joined);
  b.SetInsertPoint(joined);
}

void Emitter::choose(llvm::Value* condition, llvm::function_ref<void()> likely, llvm::function_ref<void()> other) {
  llvm::BasicBlock* yes = newBlock();
  llvm::BasicBlock* no = newBlock();
  llvm::BasicBlock* joined = newBlock();
  b.CreateCondBr(condition, yes, no, llvm::MDBuilder(b.getContext()).createBranchWeights(16, 1));
  b.SetInsertPoint(yes);
  likely();
  b.CreateBr(joined);
  b.SetInsertPoint(no);
  other();
  b.CreateBr(joined);
  b.SetInsertPoint(joined);
}

void Emitter::forEachLane(llvm::Value* lanes, llvm::function_ref<void(llvm::Value*)> visit, bool unrolls) {
  const auto loop = [&](llvm::Value* start, llvm::function_ref<llvm::Value*(llvm::Value*)> advance) {
    llvm::AllocaInst* rest = variable(b.getInt32Ty());
    llvm::BasicBlock* body = newBlock();
    llvm::BasicBlock* after = newBlock();
    b.CreateStore(start, rest);
    b.CreateCondBr(b.CreateIsNull(start), after, body);
    b.SetInsertPoint(body);
    llvm::Value* next = advance(b.CreateLoad(b.getInt32Ty(), rest));
    b.CreateStore(next, rest);
    b.CreateCondBr(b.CreateIsNull(next), after, body);
    b.SetInsertPoint(after);
  };
  constexpr unsigned kUnrolled = 4;
  const auto visitAll = [&] {
    loop(b.getInt32(kWarpSize), [&](llvm::Value* left) {
      llvm::Value* first = b.CreateZExt(b.CreateSub(b.getInt32(kWarpSize), left), b.getInt64Ty());
      for (unsigned k = 0; k < kUnrolled; ++k) visit(b.CreateAdd(first, b.getInt64(k)));
      return b.CreateSub(left, b.getInt32(kUnrolled));
    });
  };
  const auto visitSome = [&] {
    loop(lanes, [&](llvm::Value* rest) {
      visit(firstLaneOf(rest));
      return b.CreateAnd(rest, b.CreateSub(rest, b.getInt32(1)));
    });
  };
  unrolls ? choose(b.CreateICmpEQ(lanes, b.getInt32(kAllLanes)), visitAll, visitSome) : visitSome();
}

void Emitter::orInterpret(llvm::function_ref<void()> emit) {
  interpreting_ = newBlock();
  join(emit, interpreting_, [&] {
    interpreting_ = nullptr;
    interpret();
  });
}

void Emitter::either(llvm::Value* condition, llvm::function_ref<void()> emit, llvm::function_ref<void()> emitOther) {
  llvm::BasicBlock* one = newBlock();
  llvm::BasicBlock* other = newBlock();
  b.CreateCondBr(condition, one, other);
  b.SetInsertPoint(one);
  join(emit, other, emitOther);
}

/// Emits two ways of running the current instruction, one from here and one from `other`, and merges their results.
void Emitter::join(llvm::function_ref<void()> emit, llvm::BasicBlock* other, llvm::function_ref<void()> emitOther) {
  std::vector<RegisterId> results;
  instruction().collectDefinitions(results);
  const auto before = std::pair(written_, truths_);
  llvm::BasicBlock* joined = newBlock();
  const auto finish = [&] {
    b.CreateBr(joined);
    truths_ = before.second;
    return std::pair(std::exchange(written_, before.first), b.GetInsertBlock());
  };
  emit();
  const auto [mine, first] = finish();
  b.SetInsertPoint(other);
  emitOther();
  const auto [theirs, second] = finish();
  b.SetInsertPoint(joined);
  for (const RegisterId id : results) {
    if (!mine.contains(id) || !theirs.contains(id)) continue;  // It is dead, or lives in the frame.
    Parts& parts = written_[id] = mine.at(id);
    for (size_t n = 0; n < parts.size(); ++n) {
      llvm::PHINode* phi = b.CreatePHI(parts[n]->getType(), 2);
      phi->addIncoming(parts[n], first);
      phi->addIncoming(theirs.at(id)[n], second);
      parts[n] = phi;
    }
  }
}

void Emitter::stop(llvm::Value* why) {
  stopped->addIncoming(why, b.GetInsertBlock());
  b.CreateBr(stopped->getParent());
}

llvm::AllocaInst* Emitter::waitingAt(ptx::BlockId block) {
  llvm::AllocaInst*& lanes = waiting_[block];
  if (lanes == nullptr) lanes = variable(b.getInt32Ty());
  return lanes;
}

void Emitter::clearWaiting(llvm::Instruction* place) {
  b.SetInsertPoint(place);
  for (const auto& [block, lanes] : waiting_) b.CreateStore(b.getInt32(0), lanes);
}

llvm::Value* Emitter::alive() {
  if (!plan.isKernel) return load(b.getInt32Ty(), at(state, offsetof(WarpState, alive)));
  llvm::Value* lanes = plan.isByThread ? b.CreateOr(active, later) : active;
  for (const ptx::BlockId block : plan.waitingAt(position))
    lanes = b.CreateOr(lanes, b.CreateLoad(b.getInt32Ty(), waitingAt(block)));
  return lanes;
}

void Emitter::loadState(const std::vector<RegisterId>& live) {
  for (const RegisterId id : live) {
    if (!isRead[id] && !isWritten[id]) continue;
    const Shape& shape = plan.shapeOf(id);
    llvm::Value* slot = at(state, sizeof(WarpState) + plan.slot(id).offset());
    Parts parts;
    if (plan.isByThread) {
      for (llvm::Value* part : fromFrame(id).parts) parts.push_back(cast(part, storageOf(id)));
    } else if (plan.code.registerTypes[id] == Type::Pred) {
      parts = {b.CreateTrunc(load(b.getInt32Ty(), slot), storageOf(id))};
    } else if (shape.isRegular()) {
      for (unsigned row = 0; row < shape.rows; ++row) parts.push_back(load(storageOf(id), at(slot, 8 * row)));
    } else {
      parts = loadVectors(storageOf(id), slot);
    }
    assign(id, parts);
  }
}

void Emitter::storeRegister(RegisterId id) {
  if (plan.isByThread) return toFrame(id);
  const Value value = readRegister(id, false);
  llvm::Value* slot = at(state, sizeof(WarpState) + plan.slot(id).offset());
  if (plan.code.registerTypes[id] == Type::Pred) {
    store(maskOf(value), slot);
  } else if (value.shape.isRegular()) {
    for (unsigned row = 0; row < value.parts.size(); ++row) store(value.parts[row], at(slot, 8 * row));
  } else {
    storeVectors(value.parts, slot);
  }
}

void Emitter::storeLanes() {
  store(active, at(state, offsetof(WarpState, lanes)));
  if (plan.isByThread) store(later, at(state, offsetof(WarpState, later)));
}

void Emitter::storeState(const std::vector<RegisterId>& live) {
  for (const RegisterId id : live) {
    if (mustStore(id)) storeRegister(id);
  }
  storeLanes();
}

/// A chain of blocks, each of which stores one register, from the latest written to the earliest. Chains share their
/// ends. Otherwise these stores would be most of the code, and would take most of the time to compile.
llvm::BasicBlock* Emitter::storing(std::vector<RegisterId> live) {
  if (lastLink_ == nullptr) {
    why_ = variable(b.getInt32Ty());
    b.SetInsertPoint(lastLink_ = newBlock());
    stop(b.CreateLoad(b.getInt32Ty(), why_));
  }
  std::erase_if(live, [&](RegisterId id) { return !mustStore(id); });
  std::ranges::stable_sort(live, {}, [&](RegisterId id) { return ages_[id]; });
  llvm::BasicBlock* chain = lastLink_;
  for (const RegisterId id : live) {
    const auto known = written_.find(id);
    llvm::BasicBlock*& link = links_[{chain, id, ages_[id], known == written_.end() ? Parts{} : known->second}];
    if (link == nullptr) {
      b.SetInsertPoint(link = newBlock());
      storeRegister(id);
      b.CreateBr(chain);
    }
    chain = link;
  }
  return chain;
}

llvm::BasicBlock* Emitter::leaving(bool after, Stop flags) {
  const llvm::IRBuilderBase::InsertPointGuard restore(b);
  const bool restarts = !after && position < restartsBefore && instruction().hasEffect(ptx::kReads | ptx::kWrites);
  const uint32_t number = restarts ? 0 : 2 * position + (after ? 1 : 0);
  const Handover& point = plan.handover(number);
  llvm::BasicBlock* chain = storing(point.live);
  const Stop why = kLeft | flags | number;
  llvm::BasicBlock*& exit = exits_[{chain, why, active}];
  if (exit != nullptr) return exit;
  b.SetInsertPoint(exit = newBlock());
  storeLanes();
  for (size_t n = 0; n < point.waiting.size(); ++n)
    store(b.CreateLoad(b.getInt32Ty(), waitingAt(point.waiting[n])), at(state, offsetof(WarpState, waiting) + 4 * n));
  b.CreateStore(b.getInt32(why), why_);
  b.CreateBr(chain);
  return exit;
}

llvm::BasicBlock* Emitter::failing() {
  if (failing_ != nullptr) return failing_;
  const llvm::IRBuilderBase::InsertPointGuard restore(b);
  b.SetInsertPoint(failing_ = newBlock());
  stop(b.getInt32(kFailed));
  return failing_;
}

void Emitter::toFrame(RegisterId id) {
  const Value value = readRegister(id, false);
  llvm::Value* slot = inFrame(id);
  if (plan.code.registerTypes[id] == Type::Pred) {
    llvm::Value* others = b.CreateAnd(load(b.getInt32Ty(), slot), b.CreateNot(active));
    store(b.CreateOr(others, b.CreateAnd(maskOf(value), active)), slot);
  } else if (plan.isByThread) {
    store(value.parts[0], b.CreateGEP(storageOf(id), slot, firstLane));
  } else {
    storeVectors(vectorsOf(value), slot);
  }
}

Value Emitter::fromFrame(RegisterId id) {
  const Shape& shape = plan.shapeOf(id);
  llvm::Value* slot = inFrame(id);
  if (plan.code.registerTypes[id] == Type::Pred) {
    llvm::Value* truths = load(b.getInt32Ty(), slot);
    return {shape, {shape.isRegular() ? b.CreateIsNotNull(b.CreateAnd(truths, guarded)) : truths}};
  }
  if (!shape.isRegular()) return {Shape::varying(), loadVectors(storageOf(id), slot)};
  // Only the active lanes have the result. Another row's will do for a row that has none.
  Value value{shape, {}};
  llvm::Type* bits = b.getIntNTy(shape.bits);
  llvm::Value* steps = nullptr;
  if (shape.flatRows() != shape.rows)
    storeVectors(vectorsOf({shape, Parts(shape.rows, llvm::ConstantInt::get(bits, 0))}), steps = scratch(0));
  for (unsigned row = 0; row < shape.rows; ++row) {
    llvm::Value* own = b.CreateAnd(guarded, shape.rowMask(row));
    llvm::Value* offset =
        b.CreateMul(firstLaneOf(b.CreateSelect(b.CreateIsNull(own), guarded, own)), b.getInt32(shape.bits / 8));
    llvm::Value* first = load(bits, at(slot, offset));
    value.parts.push_back(steps == nullptr ? first : b.CreateSub(first, load(bits, at(steps, offset))));
  }
  return value;
}

void Emitter::interpret() {
  std::vector<RegisterId> sources;
  std::vector<RegisterId> results;
  instruction().collectUses(sources);
  instruction().collectDefinitions(results);
  const auto isHeld = [&](RegisterId id) { return !plan.slot(id).isConstant() && !plan.livesInFrame(id); };
  for (const RegisterId id : sources) {
    if (isHeld(id)) toFrame(id);
  }
  llvm::Value* outcome =
      callHook(offsetof(Context, interpret), b.getInt32Ty(), {b.getInt32(position), warp, active, alive()}, Often::Yes);
  const bool touchesMemory = instruction().hasEffect(ptx::kReads | ptx::kWrites | ptx::kSuspends) ||
                             ptx::factsOf(instruction().opcode()).family > ptx::Family::Move;
  if (touchesMemory) expect(b.CreateICmpNE(outcome, b.getInt32(static_cast<uint32_t>(Interpreted::Failed))), failing());
  for (const RegisterId id : results) {
    if (isHeld(id)) write(ptx::Operand::ofRegister(id), fromFrame(id));
  }
  if (plan.treatment(position) == Treatment::Call ||
      (touchesMemory && !results.empty() && plan.program.tracksDefinedness))
    expect(b.CreateIsNull(outcome), leaving(true));
}

}  // namespace cudaemu::emulator::jit
