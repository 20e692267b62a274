#include "emulator/jit/llvm/notes.h"

#include <ranges>

#include "emulator/jit/sites.h"
#include "emulator/tool/screen.h"

namespace cudaemu::emulator::jit {

using V = llvm::Value*;

Repeats repeatsOf(const Plan& plan, uint32_t position, const AccessForm& form, std::span<const uint32_t> later) {
  const bool isShared = form.place == Place::Shared;
  const Site& site = plan.site(position);
  if (site.isStrong() || (isShared ? form.action != AccessForm::Action::Load : !plan.isByThread)) return {};
  // Only in shared memory does the order of notes matter.
  const auto mayBePassed = [&](const ptx::Instruction& instruction) {
    return !isShared || instruction.opcode() == ptx::Opcode::Ld ||
           ptx::factsOf(instruction.opcode()).family <= ptx::Family::Move;
  };
  Repeats repeats{{}, static_cast<int32_t>(form.size())};
  for (const uint32_t other : later) {
    const AccessForm next = *formAt(plan, other);
    if (next.action != form.action) continue;
    const int64_t distance = next.address->value - form.address->value;
    if (isShared && repeats.positions.empty()) repeats.step = static_cast<int32_t>(distance);
    if (distance != repeats.step * (std::ssize(repeats.positions) + 1) || (!isShared && distance + form.size() > 32) ||
        plan.site(other).isStrong() || plan.site(other).sorts != site.sorts ||
        !std::all_of(&plan.code.instructions[position], &plan.code.instructions[other], mayBePassed))
      break;
    repeats.positions.push_back(other);
  }
  return repeats;
}

NoteEmitter::NoteEmitter(Emitter& emitter, const AccessForm& form, const Value& address, V base, V allocation,
                         CallHook callHook)
    : e_(emitter),
      b_(emitter.b),
      form_(form),
      address_(address),
      base_(base),
      allocation_(allocation),
      callHook_(callHook),
      sort_(emitter.site().sorts[static_cast<size_t>(form.place)]) {
  const Shape& shape = address.shape;
  for (unsigned count = shape.rows; shape.isRegular() && pieces_ == 0 && count <= Shape::kMaxRows; count *= 2) {
    const unsigned lanes = kWarpSize / count;
    bool isSpaced = true;
    for (unsigned lane = 1; lane < kWarpSize; ++lane)
      isSpaced &= lane % lanes == 0 || strideFrom(lane - 1) == strideFrom(lane / lanes * lanes);
    if (isSpaced) pieces_ = count;
  }
}

int64_t NoteEmitter::strideFrom(unsigned lane) const {
  return address_.shape.step(lane + 1) - address_.shape.step(lane);
}

V NoteEmitter::addressOf(unsigned lane) {
  V address = e_.lane(address_, lane);
  address = b_.CreateAdd(address, llvm::ConstantInt::getSigned(address->getType(), form_.address->value));
  if (form_.addressType != ptx::Type::B32) return address;
  return b_.CreateAdd(b_.CreateSExt(address, b_.getInt64Ty()), b_.getInt64(kSharedWindow));
}

void NoteEmitter::emit(const Repeats& repeats) {
  if (!isInline()) return requireHook(offsetof(Context, tellScreen));
  if (e_.plan.isByThread && form_.place == Place::Global) return noteThread(repeats);
  if (writesGlobal()) save();
  appendNotes(repeats);
}

void NoteEmitter::requireHook(size_t hook, int64_t further) {
  V goesOn = b_.CreateIsNotNull(callHook_(hook, further));
  if (!writesGlobal()) return;
  llvm::BasicBlock* failed = e_.newBlock();
  e_.expect(goesOn, failed);
  const llvm::IRBuilderBase::InsertPointGuard restore(b_);
  b_.SetInsertPoint(failed);
  e_.stop(b_.getInt32(kFailed));
}

void NoteEmitter::makeRoom(V next, size_t notebook, llvm::function_ref<void()> afterwards) {
  V limit = e_.loadFixed(b_.getPtrTy(), field(notebook + offsetof(Notebook<Note>, limit)));
  e_.rarely(b_.CreateICmpUGE(next, limit), [&] {
    b_.CreateCall(llvm::FunctionType::get(b_.getVoidTy(), {b_.getPtrTy()}, false),
                  e_.contextPointer(offsetof(Context, emptyNotebooks)), {e_.context});
    afterwards();
  });
}

V NoteEmitter::isSaved(V address) {
  V stamps = e_.loadFixed(b_.getPtrTy(), e_.at(allocation_, offsetof(Allocation, savedIn)));
  V unit = b_.CreateAShr(b_.CreateSub(address, base_), std::countr_zero(kSavedUnitBytes));
  return b_.CreateICmpEQ(e_.load(b_.getInt64Ty(), b_.CreateGEP(b_.getInt64Ty(), stamps, unit)),
                         e_.loadFixed(b_.getInt64Ty(), field(offsetof(Notebooks, trial))));
}

void NoteEmitter::save(int64_t further) {
  constexpr int64_t kUnit = kSavedUnitBytes;
  const Shape& shape = address_.shape;
  V isReady = b_.getTrue();
  if (e_.site().isStrong()) {
    V kind = e_.loadFixed(b_.getInt8Ty(), e_.at(allocation_, offsetof(Allocation, kind)));
    isReady = b_.CreateICmpULT(kind, b_.getInt8(static_cast<uint8_t>(MemoryKind::Pinned)));
  }
  for (unsigned row = 0; row < shape.rows; ++row) {
    const auto [least, most] = shape.stepRange(row);
    if (most - least > 4 * kUnit) return requireHook(offsetof(Context, prepareWrite));
    // A row with no active lane may point anywhere.
    V isIdle = shape.rows == 1 ? b_.getFalse() : b_.CreateIsNull(b_.CreateAnd(e_.guarded, shape.rowMask(row)));
    V first = addressOf(row * shape.rowLanes());
    for (int64_t at = least; at < most + kUnit; at += kUnit) {
      V address = b_.CreateAdd(first, b_.getInt64(static_cast<uint64_t>(std::min(at, most) + further)));
      isReady = b_.CreateAnd(isReady, b_.CreateOr(isIdle, isSaved(b_.CreateSelect(isIdle, base_, address))));
    }
  }
  e_.rarely(b_.CreateNot(isReady), [&] { requireHook(offsetof(Context, prepareWrite), further); });
}

void NoteEmitter::appendNotes(const Repeats& repeats) {
  const size_t notebook = form_.place == Place::Global ? offsetof(Notebooks, global) : offsetof(Notebooks, shared);
  V next = e_.load(b_.getPtrTy(), field(notebook));
  for (unsigned first = 0; first < kWarpSize; first += kWarpSize / pieces_) {
    const int64_t stride = strideFrom(first);
    const Note fixed{0,
                     0,
                     static_cast<int32_t>(stride),
                     e_.site().id,
                     form_.size(),
                     repeats.positions.empty() ? 0 : static_cast<uint32_t>(repeats.step),
                     static_cast<uint8_t>(repeats.positions.size()),
                     sort_,
                     accessKindOf(e_.site().mnemonic()),
                     Completion::None,
                     0};
    static_assert(offsetof(Note, lanes) == 8 && offsetof(Note, warp) == 31);
    const auto words = std::bit_cast<std::array<uint64_t, 4>>(fixed);
    V lanes = b_.CreateAnd(e_.guarded, lowLanes(kWarpSize / pieces_) << first);
    const std::array<V, 4> parts{b_.CreateSub(addressOf(first), b_.getInt64(static_cast<uint64_t>(stride * first))),
                                 b_.CreateOr(b_.CreateZExt(lanes, b_.getInt64Ty()), words[1]), b_.getInt64(words[2]),
                                 b_.CreateOr(b_.CreateShl(b_.CreateZExt(e_.warp, b_.getInt64Ty()), 56), words[3])};
    for (size_t n = 0; n < parts.size(); ++n) e_.store(parts[n], e_.at(next, 8 * n));
    next = e_.at(next, sizeof(Note));
  }
  e_.store(next, field(notebook));
  makeRoom(next, notebook, [] {});
}

V NoteEmitter::keyOf(V address) {
  V thread = b_.CreateZExt(b_.CreateOr(b_.CreateShl(e_.warp, 5), e_.firstLane), b_.getInt64Ty());
  return b_.CreateOr(b_.CreateShl(b_.CreateLShr(address, 6), WordNote::kWordShift),
                     b_.CreateOr(thread, uint64_t{sort_} << WordNote::kSortShift));
}

/// It has no bytes yet.
V NoteEmitter::newWord(V key) {
  constexpr size_t kWords = offsetof(Notebooks, words);
  llvm::AllocaInst* next = e_.variable(b_.getPtrTy());
  const auto fetch = [&] { b_.CreateStore(e_.load(b_.getPtrTy(), field(kWords)), next); };
  fetch();
  makeRoom(b_.CreateLoad(b_.getPtrTy(), next), kWords, fetch);
  V note = b_.CreateLoad(b_.getPtrTy(), next);
  e_.store(e_.at(note, sizeof(WordNote)), field(kWords));
  e_.store(llvm::Constant::getNullValue(llvm::FixedVectorType::get(b_.getInt64Ty(), sizeof(WordNote) / 8)), note);
  e_.store(key, note);
  return note;
}

/// The thread's note for the word, which is new unless it has been there lately.
V NoteEmitter::openWord(V address) {
  V key = keyOf(address);
  // Arrays that a thread walks in step should not share a place.
  const uint64_t salt = form_.anchor ? form_.anchor->value * 0x9e3779b97f4a7c15 >> 58 : 0;
  V place =
      b_.CreateGEP(b_.getPtrTy(), field(offsetof(Notebooks, openWords)),
                   b_.CreateAnd(b_.CreateAdd(b_.CreateLShr(address, 6), b_.getInt64(salt)), Notebooks::kOpenWords - 1));
  llvm::AllocaInst* note = e_.variable(b_.getPtrTy());
  V known = e_.load(b_.getPtrTy(), place);
  b_.CreateStore(known, note);
  const auto open = [&] {
    V fresh = newWord(key);
    e_.store(fresh, place);
    b_.CreateStore(fresh, note);
  };
  e_.choose(b_.CreateICmpEQ(e_.load(b_.getInt64Ty(), known), key), [] {}, open);
  return b_.CreateLoad(b_.getPtrTy(), note);
}

/// The element that is `further` from the first lies in this word.
void NoteEmitter::addToWord(V address, V bytes, uint32_t site, int64_t further) {
  const size_t way = writesGlobal() ? 1 : 0;
  const auto set = [&](V note, V value) {
    if (writesGlobal()) save(further);
    e_.store(value, e_.at(note, offsetof(WordNote, bytes) + 8 * way));
    e_.store(b_.getInt32(site), e_.at(note, offsetof(WordNote, sites) + 4 * way));
  };
  if (e_.site().isStrong()) return set(newWord(keyOf(address)), bytes);  // A thread seldom comes back with an atomic.
  V note = openWord(address);
  V before = e_.load(b_.getInt64Ty(), e_.at(note, offsetof(WordNote, bytes) + 8 * way));
  V after = b_.CreateOr(before, bytes);
  e_.choose(b_.CreateICmpNE(before, after), [&] { set(note, after); }, [] {});
}

void NoteEmitter::noteThread(const Repeats& repeats) {
  const auto last = static_cast<int64_t>(repeats.positions.size() * form_.size());
  const uint32_t site = repeats.positions.empty() ? e_.site().id : e_.plan.site(repeats.positions.back()).id;
  V bytes = b_.getInt64((uint64_t{1} << (last + form_.size())) - 1);
  V address = addressOf(0);
  V within = b_.CreateAnd(address, 63);
  addToWord(address, b_.CreateShl(bytes, within), site, 0);
  if (last == 0) return;
  const auto addRest = [&] {
    addToWord(b_.CreateAdd(address, b_.getInt64(64)), b_.CreateLShr(bytes, b_.CreateSub(b_.getInt64(64), within)), site,
              last);
  };
  e_.choose(b_.CreateICmpULT(within, b_.getInt64(static_cast<uint64_t>(64 - last))), [] {}, addRest);
}

}  // namespace cudaemu::emulator::jit
