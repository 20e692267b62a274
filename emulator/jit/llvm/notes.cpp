#include "emulator/jit/llvm/notes.h"

#include "emulator/jit/llvm/access.h"
#include "emulator/jit/sites.h"

namespace cudaemu::emulator::jit {

using V = llvm::Value*;

NoteEmitter::NoteEmitter(Emitter& emitter, const AccessForm& form, const Value& address, V base, V allocation)
    : e_(emitter),
      b_(emitter.b),
      form_(form),
      address_(address),
      base_(base),
      allocation_(allocation),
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

V NoteEmitter::addressOf(unsigned lane, int64_t displacement) {
  V address = e_.lane(address_, lane);
  address = b_.CreateAdd(address, llvm::ConstantInt::getSigned(address->getType(), displacement));
  if (form_.addressType != ptx::Type::B32) return address;
  return b_.CreateAdd(b_.CreateSExt(address, b_.getInt64Ty()), b_.getInt64(kSharedWindow));
}

/// Lanes whose bundles overlap would have to be marked one by one.
int64_t NoteEmitter::widestBundle() const {
  int64_t widest = INT64_MAX;
  for (unsigned piece = 0; piece < pieces_; ++piece) {
    if (const int64_t stride = strideFrom(piece * kWarpSize / pieces_)) widest = std::min(widest, std::abs(stride));
  }
  return widest;
}

Note NoteEmitter::plainNote() const {
  const AccessKind kind = accessKindOf(e_.site().mnemonic());
  return Note{0, 0, 0, e_.site().id, form_.size(), 0, 0, sort_, kind, Completion::None, 0};
}

std::vector<uint32_t> NoteEmitter::emit(std::span<const uint32_t> later) {
  if (form_.place == Place::Global) {
    const Bundle bundle(e_.plan, e_.position, later, widestBundle());
    const auto note = [&] { e_.plan.isByThread ? noteThread(bundle) : noteRuns(bundle); };
    bundle.bytes[Bundle::kWrites] == 0 && !e_.site().isStrong() ? unless(Premise::NeverWritten, note) : note();
    return bundle.others;
  }
  const Repeats repeats(e_.plan, e_.position, later);
  Note note = plainNote();
  note.step = static_cast<uint32_t>(repeats.step);
  note.repeats = static_cast<uint8_t>(repeats.others.size());
  appendSpaced(note, form_.address->value);
  return repeats.others;
}

void NoteEmitter::unless(Premise premise, llvm::function_ref<void()> emit) {
  V own = e_.load(b_.getInt8Ty(), e_.at(allocation_, offsetof(Allocation, premise)));
  e_.choose(b_.CreateICmpNE(own, b_.getInt8(static_cast<uint8_t>(premise))), emit, [] {});
}

void NoteEmitter::write(V place, Note note, V address, V lanes) {
  static_assert(offsetof(Note, lanes) == 8 && offsetof(Note, warp) == 31);
  const auto words = std::bit_cast<std::array<uint64_t, 4>>(note);
  const std::array<V, 4> parts{address, b_.CreateOr(b_.CreateZExt(lanes, b_.getInt64Ty()), words[1]),
                               b_.getInt64(words[2]),
                               b_.CreateOr(b_.CreateShl(b_.CreateZExt(e_.warp, b_.getInt64Ty()), 56), words[3])};
  for (size_t n = 0; n < parts.size(); ++n) e_.store(parts[n], e_.at(place, 8 * n));
}

void NoteEmitter::call(size_t hook, V note, Often often) {
  V goesOn = e_.callHook(hook, b_.getInt32Ty(), {note, allocation_}, often);
  e_.expect(b_.CreateIsNotNull(goesOn), e_.failing());
}

void NoteEmitter::makeRoom(V next, size_t notebook, llvm::function_ref<void()> afterwards) {
  V limit = e_.loadFixed(b_.getPtrTy(), field(notebook + offsetof(Notebook<Note>, limit)));
  e_.rarely(b_.CreateICmpUGE(next, limit), [&] {
    e_.callHook(offsetof(Context, emptyNotebooks), b_.getVoidTy(), {}, Often::No);
    afterwards();
  });
}

/// Whether a write to the bytes from `first` to `last` past an address needs no more preparing.
V NoteEmitter::areSaved(V address, int64_t first, int64_t last) {
  constexpr int64_t kUnit = kSavedUnitBytes;
  if (last - first > 4 * kUnit) return b_.getFalse();
  V isSo = b_.getTrue();
  if (e_.site().isStrong()) {
    V kind = e_.loadFixed(b_.getInt8Ty(), e_.at(allocation_, offsetof(Allocation, kind)));
    isSo = b_.CreateICmpULT(kind, b_.getInt8(static_cast<uint8_t>(MemoryKind::Pinned)));
  }
  V stamps = e_.loadFixed(b_.getPtrTy(), e_.at(allocation_, offsetof(Allocation, savedIn)));
  V trial = e_.loadFixed(b_.getInt64Ty(), field(offsetof(Notebooks, trial)));
  for (int64_t at = first; at < last + kUnit; at += kUnit) {
    V offset = b_.CreateAdd(b_.CreateSub(address, base_), b_.getInt64(static_cast<uint64_t>(std::min(at, last))));
    V stamp = b_.CreateGEP(b_.getInt64Ty(), stamps, b_.CreateAShr(offset, std::countr_zero(kSavedUnitBytes)));
    isSo = b_.CreateAnd(isSo, b_.CreateICmpEQ(e_.load(b_.getInt64Ty(), stamp), trial));
  }
  return isSo;
}

/// Each run of bytes that are used in one way gets a note.
void NoteEmitter::noteRuns(const Bundle& bundle) {
  const auto waysAt = [&](unsigned byte) {
    return std::pair((bundle.bytes[Bundle::kReads] >> byte & 1) != 0, (bundle.bytes[Bundle::kWrites] >> byte & 1) != 0);
  };
  for (unsigned begin = 0, end = 0; begin < bundle.span(); begin = end) {
    while (end < bundle.span() && waysAt(end) == waysAt(begin)) ++end;
    const auto [reads, writes] = waysAt(begin);
    if (!reads && !writes) continue;
    Note note = plainNote();
    note.size = end - begin;
    note.site = bundle.sites[reads ? Bundle::kReads : Bundle::kWrites];
    note.kind = reads ? AccessKind::Load : AccessKind::Store;
    note.repeats = (reads && writes ? Note::kUpdates : 0) | (bundle.others.empty() ? 0 : Note::kBundles);
    note.step = bundle.sites[Bundle::kWrites];
    isSpaced() ? appendSpaced(note, bundle.displacement + begin) : appendListed(note, bundle.displacement + begin);
  }
}

void NoteEmitter::appendSpaced(Note note, int64_t displacement) {
  const bool isGlobal = form_.place == Place::Global;
  const size_t notebook = isGlobal ? offsetof(Notebooks, global) : offsetof(Notebooks, shared);
  const unsigned count = kWarpSize / pieces_;
  V next = e_.load(b_.getPtrTy(), field(notebook));
  for (unsigned first = 0; first < kWarpSize; first += count, next = e_.at(next, sizeof(Note))) {
    const int64_t stride = strideFrom(first);
    note.stride = static_cast<int32_t>(stride);
    V lanes = b_.CreateAnd(e_.guarded, lowLanes(count) << first);
    V address = addressOf(first, displacement);
    write(next, note, b_.CreateSub(address, b_.getInt64(static_cast<uint64_t>(stride * first))), lanes);
    if (!isGlobal || !note.writes()) continue;
    // A piece with no active lane may point anywhere.
    V isIdle = pieces_ == 1 ? b_.getFalse() : b_.CreateIsNull(lanes);
    const auto [least, most] = std::minmax<int64_t>({0, stride * (count - 1)});
    V isReady =
        areSaved(b_.CreateSelect(isIdle, b_.CreateSub(base_, b_.getInt64(static_cast<uint64_t>(least))), address),
                 least, most + note.size - form_.size());
    e_.rarely(b_.CreateNot(b_.CreateOr(isIdle, isReady)),
              [&] { call(offsetof(Context, prepareWrite), next, Often::No); });
  }
  e_.store(next, field(notebook));
  makeRoom(next, notebook, [] {});
}

void NoteEmitter::appendListed(Note note, int64_t displacement) {
  V next = e_.load(b_.getPtrTy(), field(offsetof(Notebooks, global)));
  note.stride = Note::kListed;
  write(next, note, base_, e_.guarded);
  e_.storeVectors(Locator(e_, form_, address_).offsetsFrom(base_, displacement), e_.at(next, sizeof(Note)));
  call(offsetof(Context, takeListed), next, Often::Yes);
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

/// The word that holds `address` lies in one saved unit.
void NoteEmitter::prepareWord(V address) {
  e_.rarely(b_.CreateNot(areSaved(address, 0, 0)), [&] {
    Note one = plainNote();
    one.size = 1;
    write(e_.scratch(0), one, address, b_.getInt32(1));
    call(offsetof(Context, prepareWrite), e_.scratch(0), Often::No);
  });
}

/// `shifted` moves the bundle's bytes to their places in the word that holds `address`.
void NoteEmitter::addToWord(V address, const Bundle& bundle, llvm::function_ref<V(V)> shifted) {
  const auto bytesIn = [&](V note, size_t way) { return e_.at(note, offsetof(WordNote, bytes) + 8 * way); };
  const auto sign = [&](V note, size_t way) {
    e_.store(b_.getInt32(bundle.sites[way]), e_.at(note, offsetof(WordNote, sites) + 4 * way));
  };
  if (e_.site().isStrong()) {  // A thread seldom comes back with an atomic.
    const size_t way = bundle.bytes[Bundle::kWrites] != 0 ? Bundle::kWrites : Bundle::kReads;
    if (way == Bundle::kWrites) prepareWord(address);
    return unless(Premise::OnlyStrong, [&] {
      V note = newWord(keyOf(address));
      e_.store(shifted(b_.getInt64(bundle.bytes[way])), bytesIn(note, way));
      sign(note, way);
    });
  }
  V note = openWord(address);
  for (const size_t way : {Bundle::kReads, Bundle::kWrites}) {
    if (bundle.bytes[way] == 0) continue;
    V before = e_.load(b_.getInt64Ty(), bytesIn(note, way));
    e_.choose(
        b_.CreateIsNotNull(before), [] {},
        [&] {
          if (way == Bundle::kWrites) prepareWord(address);
          sign(note, way);
        });
    e_.store(b_.CreateOr(before, shifted(b_.getInt64(bundle.bytes[way]))), bytesIn(note, way));
  }
}

void NoteEmitter::noteThread(const Bundle& bundle) {
  V address = addressOf(0, bundle.displacement);
  V within = b_.CreateAnd(address, 63);
  addToWord(address, bundle, [&](V bytes) { return b_.CreateShl(bytes, within); });
  if (bundle.span() == form_.size()) return;
  const auto addRest = [&] {
    V taken = b_.CreateSub(b_.getInt64(64), within);
    addToWord(b_.CreateAdd(address, taken), bundle, [&](V bytes) { return b_.CreateLShr(bytes, taken); });
  };
  e_.choose(b_.CreateICmpULE(within, b_.getInt64(64 - bundle.span())), [] {}, addRest);
}

}  // namespace cudaemu::emulator::jit
