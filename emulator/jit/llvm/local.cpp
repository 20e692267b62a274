// Local memory, inline. It is interleaved word by word, so every access is made in whole words.

#include <algorithm>

#include "emulator/execution/warp.h"
#include "emulator/jit/llvm/access.h"

namespace cudaemu::emulator::jit {
namespace {

using ptx::Type;
using V = llvm::Value*;

class LocalEmitter {
 public:
  LocalEmitter(Emitter& emitter, const AccessForm& form, const Value& address)
      : e_(emitter), b_(emitter.b), form_(form), isUniform_(address.shape.isUniform()) {
    const auto displacement = static_cast<uint64_t>(form.address->value);
    for (V part : isUniform_ ? Parts{address.parts[0]} : e_.vectorsOf(address)) {
      if (form.addressType == Type::B64) {  // What is outside the window becomes an offset that no frame has.
        part = b_.CreateAdd(part, integer(part, displacement - kLocalWindow));
        offsets_.push_back(
            e_.cast(b_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, part, integer(part, INT32_MAX)), word_));
      } else {
        offsets_.push_back(b_.CreateAdd(part, integer(part, displacement)));
      }
    }
  }

  void emit() {
    if (!form_.isDirect) requireInFrame();
    for (V offset : offsets_) rows_.push_back(b_.CreateShl(b_.CreateAnd(offset, ~3U), 5));
    const bool tracks = !form_.isDirect && e_.site().tracksDefinedness;
    if (form_.action == AccessForm::Action::Load) {
      if (tracks) requireWritten();
      return load();
    }
    if (tracks) markWritten();
    store();
  }

 private:
  unsigned words() const { return (form_.size() + 3) / 4; }
  bool isByThread() const { return e_.plan.isByThread; }
  /// A vector of lanes, unless there is only one.
  V spread(V value) {
    return isByThread() || value->getType()->isVectorTy() ? value : b_.CreateVectorSplat(e_.width, value);
  }
  unsigned parts() const { return isByThread() ? 1 : e_.vectors(); }
  /// Of the address within its word, in bytes.
  V within(unsigned part) {
    V bytes = form_.size() >= 4 ? b_.getInt32(0) : b_.CreateAnd(offsets_[isUniform_ ? 0 : part], 3);
    return spread(bytes);
  }
  Parts laneNumbers() {
    const Value lanes{e_.plan.laneShape(), {e_.firstLane}};
    return isByThread() ? lanes.parts : e_.vectorsOf(lanes);
  }

  /// A pointer may lead to a caller's frame. Its anchor says which.
  void requireInFrame() {
    const FlatCode::Instance& owner =
        e_.plan.flat.instances[form_.anchor ? form_.anchor->value : e_.plan.instanceAt(e_.position)];
    const Routine& routine = *owner.routine->routine;
    V begin = b_.CreateAdd(e_.frameBase(), b_.getInt32(owner.frameBase + routine.addressableBegin));
    const uint32_t places = routine.addressableBytes() / form_.size();
    Parts inside;
    for (V offset : offsets_) {  // Rotated, an offset that is not aligned becomes huge. The frame's start is aligned.
      V own = b_.CreateSub(offset, isUniform_ ? begin : b_.CreateVectorSplat(e_.width, begin));
      V place = b_.CreateIntrinsic(llvm::Intrinsic::fshr, {own->getType()},
                                   {own, own, integer(own, static_cast<uint64_t>(std::countr_zero(form_.size())))});
      inside.push_back(b_.CreateICmpULT(place, integer(place, places)));
    }
    e_.expect(isUniform_ ? inside[0] : b_.CreateIsNull(b_.CreateAnd(e_.guarded, b_.CreateNot(e_.toMask(inside)))),
              e_.refusal());
  }

  V memory(unsigned word) {
    V place = e_.warpField(offsetof(Context, locals));
    V locals = e_.plan.movesLocalMemory ? e_.load(b_.getPtrTy(), place) : e_.loadFixed(b_.getPtrTy(), place);
    return e_.at(locals, uint64_t{word} * kLocalWordStride);
  }

  V gather(V origin, V offsets, unsigned part) {
    llvm::Type* type = e_.vectorOf(word_);
    return b_.CreateMaskedGather(type, b_.CreateGEP(b_.getInt8Ty(), origin, offsets), llvm::Align(4),
                                 e_.truthsOf(e_.guarded)[part], llvm::Constant::getNullValue(type));
  }

  Parts loadWord(unsigned word) {
    if (isByThread()) return {e_.load(word_, e_.at(e_.at(memory(word), b_.CreateShl(e_.firstLane, 2)), rows_[0]))};
    if (isUniform_) return e_.loadVectors(word_, e_.at(memory(word), rows_[0]));
    Parts loaded = laneNumbers();
    for (unsigned n = 0; n < parts(); ++n)
      loaded[n] = gather(memory(word), b_.CreateAdd(rows_[n], b_.CreateShl(loaded[n], 2)), n);
    return loaded;
  }

  void storeWord(unsigned word, Parts values) {
    if (isByThread()) {
      e_.store(values[0], e_.at(e_.at(memory(word), b_.CreateShl(e_.firstLane, 2)), rows_[0]));
    } else if (isUniform_) {
      const Parts old = loadWord(word);
      const Parts truths = e_.truthsOf(e_.guarded);
      for (unsigned n = 0; n < parts(); ++n) values[n] = b_.CreateSelect(truths[n], values[n], old[n]);
      e_.storeVectors(values, e_.at(memory(word), rows_[0]));
    } else {
      V origin = memory(word);
      forEachRow(values, [&](V lane, V row, V value) {
        e_.store(value, e_.at(origin, b_.CreateAdd(row, b_.CreateShl(lane, 2))));
      });
    }
  }

  void forEachRow(const Parts& values, llvm::function_ref<void(V lane, V row, V value)> visit) {
    e_.storeVectors(rows_, e_.scratch(0));
    e_.storeVectors(values, e_.scratch(1));
    e_.forEachLane(e_.guarded, [&](V lane) {
      const auto own = [&](unsigned room) { return e_.load(word_, b_.CreateGEP(word_, e_.scratch(room), lane)); };
      visit(lane, own(0), own(1));
    });
  }

  void load() {
    std::vector<Parts> loaded;
    for (unsigned word = 0; word < words(); ++word) loaded.push_back(loadWord(word));
    llvm::Type* element = b_.getIntNTy(8 * form_.elementBytes());
    for (unsigned k = 0; k < form_.data.size(); ++k) {
      const unsigned at = k * form_.elementBytes();
      Value value{isByThread() ? Shape::flat(32) : Shape::varying(), {}};
      for (unsigned n = 0; n < parts(); ++n) {
        V shift = b_.CreateShl(b_.CreateAdd(within(n), integer(within(n), at % 4)), 3);
        V bits = e_.cast(b_.CreateLShr(loaded[at / 4][n], shift), element);
        if (form_.elementBytes() == 8)
          bits = b_.CreateOr(bits, b_.CreateShl(e_.cast(loaded[at / 4 + 1][n], element), 32));
        value.parts.push_back(bits);
      }
      e_.write(form_.data[k], std::move(value), ptx::isSigned(form_.type));
    }
  }

  void store() {
    V zero = spread(b_.getInt32(0));
    std::vector<Parts> stored(words(), Parts(parts(), zero));
    for (unsigned k = 0; k < form_.data.size(); ++k) {
      const Value source = *e_.read(form_.data[k], form_.type);
      const Parts lanes = isByThread() ? source.parts : e_.vectorsOf(source);
      for (unsigned byte = 0; byte < form_.elementBytes(); byte += 4) {
        const unsigned at = k * form_.elementBytes() + byte;
        for (unsigned n = 0; n < parts(); ++n) {
          V bits = b_.CreateLShr(e_.cast(lanes[n], b_.getIntNTy(8 * form_.elementBytes())), 8 * uint64_t{byte});
          stored[at / 4][n] = b_.CreateOr(stored[at / 4][n], b_.CreateShl(e_.cast(bits, word_), uint64_t{at} % 4 * 8));
        }
      }
    }
    if (form_.size() < 4) {
      const Parts old = loadWord(0);
      for (unsigned n = 0; n < parts(); ++n) {
        V shift = b_.CreateShl(within(n), 3);
        V changed = b_.CreateShl(integer(shift, (1U << 8 * form_.size()) - 1), shift);
        stored[0][n] = b_.CreateOr(b_.CreateAnd(old[n], b_.CreateNot(changed)), b_.CreateShl(stored[0][n], shift));
      }
    }
    for (unsigned word = 0; word < words(); ++word) storeWord(word, stored[word]);
  }

  // Definedness has a bit for each byte, so eight lanes' words share a 32-bit unit.

  V writtenBits(unsigned word) {
    return e_.at(e_.load(b_.getPtrTy(), e_.warpField(offsetof(Context, writtenLocal))),
                 uint64_t{word} * kLocalWordStride / 8);
  }
  V unitOffset(V row, V lane) { return b_.CreateAdd(b_.CreateLShr(row, 3), b_.CreateShl(b_.CreateLShr(lane, 3), 2)); }
  /// Each lane's bits for one word of the access, within its unit.
  Parts ownBits() {
    Parts bits = laneNumbers();
    for (unsigned n = 0; n < parts(); ++n) {
      V shift = b_.CreateAdd(b_.CreateShl(b_.CreateAnd(bits[n], 7), 2), within(n));
      bits[n] = b_.CreateShl(integer(shift, (1U << std::min(form_.size(), 4U)) - 1), shift);
    }
    return bits;
  }
  /// For a uniform address: the bits of all the lanes that make the access, as four units.
  V warpBits() {
    V bits = b_.CreateZExt(b_.CreateBitCast(e_.guarded, llvm::FixedVectorType::get(b_.getInt8Ty(), 4)),
                           llvm::FixedVectorType::get(word_, 4));
    for (const auto& [shift, kept] : {std::pair(12U, 0x000f000fU), {6U, 0x03030303U}, {3U, 0x11111111U}})
      bits = b_.CreateAnd(b_.CreateOr(bits, b_.CreateShl(bits, shift)), kept);
    bits = b_.CreateSub(b_.CreateShl(bits, std::min(form_.size(), 4U)), bits);
    return form_.size() >= 4 ? bits : b_.CreateShl(bits, b_.CreateVectorSplat(4, b_.CreateAnd(offsets_[0], 3)));
  }
  /// Where a uniform address has its units, and the bits that it wants of them.
  std::pair<V, V> uniformUnits(unsigned word) {
    if (isByThread()) return {e_.at(writtenBits(word), unitOffset(rows_[0], e_.firstLane)), ownBits()[0]};
    return {e_.at(writtenBits(word), b_.CreateLShr(rows_[0], 3)), warpBits()};
  }

  /// Only the interpreter can follow undefined values.
  void requireWritten() {
    V missing = nullptr;
    const auto note = [&](V found, V wanted) {
      V lacks = b_.CreateAnd(wanted, b_.CreateNot(found));
      missing = missing == nullptr ? lacks : b_.CreateOr(missing, lacks);
    };
    for (unsigned word = 0; word < words(); ++word) {
      if (isUniform_) {
        const auto [units, wanted] = uniformUnits(word);
        note(e_.load(wanted->getType(), units), wanted);
      }
      for (unsigned n = 0; !isUniform_ && n < parts(); ++n) {
        V wanted = b_.CreateSelect(e_.truthsOf(e_.guarded)[n], ownBits()[n], spread(b_.getInt32(0)));
        note(gather(writtenBits(word), unitOffset(rows_[n], laneNumbers()[n]), n), wanted);
      }
    }
    e_.expect(b_.CreateIsNull(isByThread() ? missing : b_.CreateOrReduce(missing)), e_.leaving());
  }

  void markWritten() {
    const auto mark = [&](V units, V bits) { e_.store(b_.CreateOr(e_.load(bits->getType(), units), bits), units); };
    for (unsigned word = 0; word < words(); ++word) {
      if (isUniform_) {
        std::apply(mark, uniformUnits(word));
      } else {
        V origin = writtenBits(word);
        forEachRow(ownBits(), [&](V lane, V row, V bits) { mark(e_.at(origin, unitOffset(row, lane)), bits); });
      }
    }
  }

  Emitter& e_;
  Builder& b_;
  const AccessForm& form_;
  const bool isUniform_;
  llvm::Type* const word_ = b_.getInt32Ty();
  Parts offsets_;  ///< In local memory as a thread sees it. A scalar if it is uniform.
  Parts rows_;     ///< Where lane 0 has the word at each offset.
};

}  // namespace

void emitLocalAccess(Emitter& e, const AccessForm& form, const Value& address) {
  LocalEmitter(e, form, address).emit();
}

}  // namespace cudaemu::emulator::jit
