// Loads, stores and atomics, inline: the test, the tools' log, and then the move.

#include <algorithm>

#include "emulator/execution/warp.h"
#include "emulator/jit/llvm/access.h"
#include "emulator/jit/llvm/notes.h"
#include "emulator/jit/llvm/taint.h"
#include "emulator/memory/allocation.h"

namespace cudaemu::emulator::jit {
namespace {

using Form = AccessForm;
using Kind = ptx::Operand::Kind;
using ptx::Opcode;
using ptx::Type;
using V = llvm::Value*;

bool mustBeWritten(const Plan& plan, const Form& form) {
  return form.action == Form::Action::Update || (form.action == Form::Action::Load && !plan.followsTaint);
}

class AccessEmitter {
 public:
  AccessEmitter(Emitter& emitter, const Form& form, Value address, std::set<uint32_t>& noted)
      : e_(emitter), b_(emitter.b), form_(form), address_(std::move(address)), site_(emitter.site()), noted_(noted) {
    if (!address_.shape.isRegular()) return;
    // Rows that lie far apart, or that each read one place, are better taken one by one.
    const auto split = [&](unsigned rows) {
      Value finer{address_.shape, {}};
      for (unsigned row = 0; row < rows; ++row) finer.parts.push_back(e_.lane(address_, row * kWarpSize / rows));
      finer.shape.rows = static_cast<uint8_t>(rows);
      address_ = std::move(finer);
    };
    if (const auto rows = address_.shape.flatRows()) split(*rows);
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      if (address_.shape.step(lane) % form.size() != 0 || std::abs(address_.shape.step(lane)) > 1 << 24)
        address_ = {Shape::varying(), e_.vectorsOf(address_)};
    }
  }

  bool isRegular() const { return address_.shape.isRegular(); }

  /// Leaves unless the bytes from `first` to `end` are valid, and those at the displacements in `read` are written.
  Located locate(int64_t first, int64_t end, Ways ways, llvm::ArrayRef<int64_t> read) {
    const auto test = [&](const Located& located) { requireWritten(read, located.regionBase, located.allocation); };
    // Without polling, nothing can order another block's store of an undefined value before this load.
    if (isThreadsOwn() && form_.anchor && site_.tracksDefinedness && !read.empty() && !e_.plan.program.polls)
      return locator_.locateWritten(first, end, ways, test);
    Located located = isRegular() ? locator_.locateRows(first, end, ways) : locator_.locateLanes(first, end, ways);
    test(located);
    return located;
  }

  /// Leaves unless the bytes at each displacement are written, as only the interpreter can follow undefined values.
  void requireWritten(llvm::ArrayRef<int64_t> displacements, V regionBase, V allocation) {
    if (!site_.tracksDefinedness || displacements.empty()) return;
    llvm::BasicBlock* leave = e_.leaving();
    const auto test = [&] {  // In a loop, since there may be many and few kernels come here.
      std::array<uint32_t, kWarpSize> table{};
      for (size_t n = 0; n < displacements.size(); ++n)
        table[n] = static_cast<uint32_t>(displacements[n] - displacements[0]);
      llvm::AllocaInst* left = e_.variable(b_.getInt32Ty());
      b_.CreateStore(b_.getInt32(static_cast<uint32_t>(displacements.size())), left);
      llvm::BasicBlock* body = e_.newBlock();
      llvm::BasicBlock* after = e_.newBlock();
      b_.CreateBr(body);
      b_.SetInsertPoint(body);
      V index = b_.CreateSub(b_.CreateLoad(b_.getInt32Ty(), left), b_.getInt32(1));
      b_.CreateStore(index, left);
      V further =
          b_.CreateSExt(e_.load(b_.getInt32Ty(), e_.at(e_.table(table), b_.CreateShl(index, 2))), b_.getInt64Ty());
      V isWritten = isThreadsOwn()
                        ? callThreadHook(offsetof(Context, isWrittenForThread), displacements[0], allocation, further)
                        : callHook(offsetof(Context, isWritten), displacements[0], regionBase, allocation, further);
      e_.expect(b_.CreateIsNotNull(isWritten), leave);
      b_.CreateCondBr(b_.CreateIsNull(index), after, body);
      b_.SetInsertPoint(after);
    };
    V isIdle = e_.guarded == e_.active ? b_.getFalse() : b_.CreateIsNull(e_.guarded);
    e_.choose(b_.CreateOr(isAllWritten(allocation), isIdle), [] {}, test);
  }

  /// `later` are the companions that are still to come.
  void emit(const Located& located, bool isFirst, std::span<const uint32_t> later) {
    later_ = later;
    Parts rows;
    for (V row : located.rows) rows.push_back(e_.signedAt(row, form_.address->value));
    if (isFirst && isRegular() && form_.place == Place::Global) mover_.prefetch(rows);
    perform(located.regionBase, located.allocation, [&](const std::vector<Value>& sources) {
      isRegular() ? mover_.moveRows(rows, sources) : mover_.moveLanes(rows[0], located.offsets, sources);
    });
  }

 private:
  std::vector<Value> readSources() {
    std::vector<Value> sources;
    for (size_t n = 0; form_.action != Form::Action::Load && n < form_.data.size(); ++n) {
      sources.push_back(*e_.read(form_.data[n], form_.type));
      for (V& part : sources.back().parts) part = e_.cast(part, b_.getIntNTy(8 * form_.elementBytes()));
    }
    return sources;
  }

  template <class Move>
  void perform(V regionBase, V allocation, Move move) {
    const std::vector<Value> sources = readSources();
    const auto place = static_cast<size_t>(form_.place);
    const auto unlessIdle = [&](llvm::function_ref<void()> emit) {
      e_.guarded == e_.active ? emit() : e_.choose(b_.CreateIsNotNull(e_.guarded), emit, [] {});
    };
    const auto announce = [&] {
      if (isTold() && form_.action == Form::Action::Store && site_.wantsValues) logValues(sources);
      unlessIdle([&] { callHook(offsetof(Context, beforeAccess), form_.address->value, regionBase, allocation); });
    };
    if (site_.sorts[place] != 0 && !noted_.contains(e_.position))
      unlessIdle([&] { tellScreen(regionBase, allocation); });
    if (isTold()) {
      announce();
    } else if (form_.action == Form::Action::Store && site_.tracksDefinedness) {
      const auto mark = [&] {
        if (!isThreadsOwn()) return announce();
        callThreadHook(offsetof(Context, markForThread), form_.address->value, allocation, b_.getInt64(0));
      };
      e_.choose(isAllWritten(allocation), [] {}, mark);
    }
    if (form_.action == Form::Action::Load && e_.plan.followsTaint && site_.tracksDefinedness)
      e_.choose(isAllWritten(allocation), [] {}, [&] { unlessIdle([&] { taintResults(regionBase, allocation); }); });
    move(sources);
    if (site_.immediate[place] == 0) return;
    unlessIdle([&] { e_.callHook(offsetof(Context, afterAccess), b_.getVoidTy(), {}, Often::Yes); });
  }

  void tellScreen(V regionBase, V allocation) {
    NoteEmitter notes(e_, form_, address_, regionBase, allocation);
    if (form_.place == Place::Shared && !notes.isSpaced())
      return void(callHook(offsetof(Context, takeShared), form_.address->value, regionBase, allocation));
    std::vector<uint32_t> others;
    std::ranges::copy_if(later_, std::back_inserter(others), [&](uint32_t other) { return !noted_.contains(other); });
    for (const uint32_t position : notes.emit(others)) noted_.insert(position);
  }

  void taintResults(V regionBase, V allocation) {
    callHook(offsetof(Context, findUnwritten), form_.address->value, regionBase, allocation);
    for (size_t n = 0; n < form_.data.size(); ++n) {
      addTaint(e_, form_.data[n],
               e_.load(b_.getInt32Ty(), e_.at(e_.context, offsetof(Context, unwrittenLanes) + n * sizeof(Mask))));
    }
  }

  V isAllWritten(V allocation) {
    V count = allocation == nullptr ? e_.contextPointer(offsetof(Context, unwrittenShared))
                                    : e_.at(allocation, offsetof(Allocation, unwritten));
    return b_.CreateIsNull(e_.load(b_.getInt64Ty(), count));
  }

  bool isTold() const {
    const auto place = static_cast<size_t>(form_.place);
    return (site_.logged[place] | site_.immediate[place]) != 0;
  }
  bool isThreadsOwn() const { return e_.plan.isByThread && form_.place == Place::Global; }

  V callThreadHook(size_t hook, int64_t displacement, V allocation, V further) {
    V address = b_.CreateAdd(b_.CreateAdd(e_.lane(address_, 0), locator_.offset(displacement)), further);
    return e_.callHook(hook, b_.getInt32Ty(), {allocation, address, b_.getInt32(form_.size())}, Often::No);
  }

  V callHook(size_t hook, int64_t displacement, V regionBase, V allocation, V further = nullptr) {
    V base = regionBase;
    V offsets = e_.at(e_.context, offsetof(Context, offsets));
    if (isRegular() && address_.shape.rows == 1) {
      const int64_t least = address_.shape.stepRange(0).first;
      std::array<uint32_t, kWarpSize> pattern{};
      for (unsigned lane = 0; lane < kWarpSize; ++lane)
        pattern[lane] = static_cast<uint32_t>(address_.shape.step(lane) - least);
      offsets = e_.table(pattern);
      base = b_.CreateAdd(address_.parts[0], locator_.offset(displacement + least));
    } else {
      e_.storeVectors(locator_.offsetsFrom(base, displacement), offsets);
    }
    if (form_.addressType == Type::B32)
      base = b_.CreateAdd(b_.CreateSExt(base, b_.getInt64Ty()), b_.getInt64(kSharedWindow));
    if (further != nullptr) base = b_.CreateAdd(base, further);
    const bool isOften = hook == offsetof(Context, takeShared) || (hook == offsetof(Context, beforeAccess) && isTold());
    return e_.callHook(hook, b_.getInt32Ty(),
                       {b_.getInt32(e_.position), e_.warp, e_.guarded, base, offsets,
                        allocation != nullptr ? allocation : llvm::Constant::getNullValue(b_.getPtrTy())},
                       Often{isOften});
  }

  void logValues(const std::vector<Value>& sources) {
    std::array<Parts, 4> planes;
    for (unsigned n = 0; n < sources.size(); ++n) {
      const Parts parts = e_.vectorsOf(sources[n]);
      for (unsigned byte = 0; byte < form_.elementBytes(); byte += 4) {
        const unsigned at = n * form_.elementBytes() + byte;
        Parts& plane = planes[at / 4];
        plane.resize(parts.size(), llvm::Constant::getNullValue(e_.vectorOf(b_.getInt32Ty())));
        for (size_t k = 0; k < parts.size(); ++k)
          plane[k] =
              b_.CreateOr(plane[k], b_.CreateShl(e_.cast(b_.CreateLShr(parts[k], 8 * uint64_t{byte}), b_.getInt32Ty()),
                                                 uint64_t{at} % 4 * 8));
      }
    }
    for (size_t n = 0; n < planes.size(); ++n)
      e_.storeVectors(planes[n], e_.at(e_.context, offsetof(Context, values) + n * sizeof(PerLane<uint32_t>)));
  }

  Emitter& e_;
  Builder& b_;
  const Form& form_;
  Value address_;
  const Site& site_;
  std::set<uint32_t>& noted_;
  std::span<const uint32_t> later_;
  Locator locator_{e_, form_, address_};
  Mover mover_{e_, form_, address_.shape};
};

/// `ld.param` of the kernel's own parameters, at a known place.
bool emitParameterLoad(Emitter& e) {
  const ptx::Instruction& instruction = e.instruction();
  if (instruction.opcode() != Opcode::Ld || instruction.mnemonic->vectorSize != 1 ||
      !instruction.operands[0].is(Kind::Register))
    return false;
  const ptx::Operand& address = instruction.operands[1];
  const Type type = instruction.mnemonic->types[0];
  if (!e.plan.flat.names(address.elements[0], FlatCode::Variable::Kind::KernelParameter) || ptx::bitsOf(type) > 64)
    return false;
  const FlatCode::Variable& variable = *e.plan.flat.variableOf(address.elements[0]);
  const auto offset = static_cast<uint64_t>(address.value);
  if (address.value < 0 || offset + ptx::bytesOf(type) > variable.size) return false;
  V value =
      e.loadFixed(e.typeOf(type), e.at(e.contextPointer(offsetof(Context, parameters)), variable.offset + offset));
  e.write(instruction.operands[0], {Shape::flat(32), {value}}, ptx::isSigned(type));
  return true;
}

}  // namespace

bool MemoryEmitter::emit() {
  const std::optional<Form> form = formAt(e_.plan, e_.position);
  if (!form) return emitParameterLoad(e_);
  const auto isReadable = [&](const ptx::Operand& operand) {
    return form->action == Form::Action::Load || operand.is(Kind::Register) || operand.isImmediate();
  };
  const std::optional<Value> address = e_.read(form->base(), form->addressType);
  if (!address || !std::ranges::all_of(form->data, isReadable)) return false;
  if (form->action == Form::Action::Update &&
      !std::ranges::all_of(std::span(e_.instruction().operands).last(1), isReadable))
    return false;
  const auto make = [&] { form->place == Place::Local ? emitLocalAccess(e_, *form, *address) : emit(*form, *address); };
  form->mayMiss ? e_.orInterpret(make) : make();
  return true;
}

void MemoryEmitter::emit(const Form& form, const Value& address) {
  AccessEmitter access(e_, form, address, noted_);
  const bool isFirst = !covered_.contains(e_.position);
  if (isFirst) {
    const std::vector<uint32_t> companions = companionsOf(e_.plan, e_.position, form);
    int64_t first = INT64_MAX;
    int64_t last = INT64_MIN;
    Ways ways;
    std::vector<int64_t> read;
    for (const uint32_t position : companions) {
      const Form other = *formAt(e_.plan, position);
      first = std::min(first, other.address->value);
      last = std::max(last, other.address->value);
      (other.action == Form::Action::Load ? ways.loads : ways.writes) = true;
      if (mustBeWritten(e_.plan, other)) read.push_back(other.address->value);
    }
    const Located located = access.locate(first, last + form.size(), ways, read);
    for (auto each = companions.begin(); each != companions.end(); ++each)
      covered_[*each] = {located, {each + 1, companions.end()}};
  }
  const auto [located, later] = std::move(covered_.extract(e_.position).mapped());
  access.emit(located, isFirst, later);
}

}  // namespace cudaemu::emulator::jit
