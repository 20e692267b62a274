// Loads, stores and shared-memory additions, inline. An access is first shown to lie within one allocation or shared
// variable. If it does not, the warp leaves for the interpreter, which makes the access or reports it.

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>

#include <algorithm>

#include "emulator/jit/llvm/emitter.h"
#include "emulator/memory/address_space.h"

namespace cudaemu::emulator::jit {
namespace {

using Kind = ptx::Operand::Kind;
using Located = MemoryEmitter::Located;
using ptx::Opcode;
using ptx::Space;
using ptx::Type;
using V = llvm::Value*;

/// An access that can be made inline.
struct Form {
  enum class Action : uint8_t { Load, Store, Add };

  Action action;
  Place place;
  Type addressType;
  Type type;
  const ptx::Operand* address;
  std::span<const ptx::Operand> data;
  std::optional<Anchor> anchor;

  const ptx::Operand& base() const { return address->elements[0]; }
  unsigned elementBytes() const { return ptx::bytesOf(type); }
  unsigned size() const { return elementBytes() * static_cast<unsigned>(data.size()); }
};

std::optional<Form> formAt(const Plan& plan, uint32_t position) {
  const ptx::Instruction& instruction = plan.code.instructions[position];
  const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
  const Opcode opcode = mnemonic.opcode;
  const bool adds =
      (opcode == Opcode::Atom || opcode == Opcode::Red) && mnemonic.has("add") && mnemonic.vectorSize == 1;
  if (plan.treatment(position) != Treatment::Ordinary || (opcode != Opcode::Ld && opcode != Opcode::St && !adds) ||
      ptx::bitsOf(mnemonic.types[0]) > 64)
    return {};
  const size_t addressAt = instruction.hasDestination() ? 1 : 0;
  const ptx::Operand& data = instruction.operands[opcode == Opcode::Ld ? 0 : addressAt + 1];
  Form form{adds                   ? Form::Action::Add
            : opcode == Opcode::Ld ? Form::Action::Load
                                   : Form::Action::Store,
            Place::Global,
            Type::B64,
            mnemonic.types[0],
            &instruction.operands[addressAt],
            data.is(Kind::Vector) ? std::span(data.elements) : std::span(&data, 1),
            {}};
  form.anchor = plan.anchorOf(form.base());
  const bool isInShared = form.anchor && form.anchor->kind == Anchor::Kind::Shared;
  const Space space = mnemonic.space();
  if (space == Space::Shared) form.addressType = Type::B32;
  if (space == Space::Shared || (space == Space::Generic && isInShared)) form.place = Place::Shared;
  if (isInShared != (form.place == Place::Shared)) form.anchor.reset();
  const bool isKnown = space == Space::Shared || space == Space::Global || space == Space::Const ||
                       (space == Space::Generic && form.anchor && form.base().is(Kind::Register));
  if (!isKnown || (form.base().is(Kind::Register) &&
                   ptx::bitsOf(plan.code.registerTypes[form.base().index]) < ptx::bitsOf(form.addressType)))
    return {};
  if (adds && (form.place != Place::Shared || ptx::isFloat(form.type))) return {};
  if (plan.site(position).immediate[static_cast<size_t>(form.place)] != 0) return {};
  return form;
}

/// Valid bytes, in the address type of the access.
struct Bounds {
  V base;
  V size;
  V bytes;
  V allocation;
};

class AccessEmitter {
 public:
  AccessEmitter(Emitter& emitter, const Form& form, Value address)
      : e_(emitter),
        b_(emitter.b),
        form_(form),
        address_(std::move(address)),
        site_(emitter.plan.site(emitter.position)),
        addressType_(emitter.typeOf(form.addressType)) {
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

  /// Shows that the bytes from `first` to `end` past each active lane's base are valid.
  Located locate(int64_t first, int64_t end, bool writes) {
    const Shape& shape = address_.shape;
    const Bounds bounds =
        form_.anchor ? anchored(writes) : lookUp(b_.CreateAdd(address_.parts[0], offset(first)), writes);
    V valid = isDefined(bounds);
    Located located{{}, bounds.allocation, bounds.base};
    bool isCompact = true;
    for (unsigned row = 0; row < shape.rows; ++row) {
      const auto [least, most] = shape.stepRange(row);
      isCompact &= most - least + form_.size() <= static_cast<int64_t>(kRowSlack) &&
                   (shape.rows == 1 || most - least + end - first <= static_cast<int64_t>(kRowSlack));
      V lowest = b_.CreateAdd(address_.parts[row], offset(first + least));
      V within = b_.CreateSub(lowest, bounds.base);
      valid = b_.CreateAnd({valid, b_.CreateICmpULT(within, limitFor(bounds, most - least + end - first)),
                            b_.CreateIsNull(b_.CreateAnd(lowest, form_.size() - 1))});
      located.rows.push_back(signedAt(e_.at(bounds.bytes, within), -first - least));
    }
    llvm::BasicBlock* leave = e_.leaving();
    llvm::BasicBlock* exact = isCompact ? e_.newBlock() : leave;
    llvm::BasicBlock* quick = b_.GetInsertBlock();
    e_.expect(valid, exact);
    if (!isCompact) return located;

    // Only inactive lanes may be outside, or the anchor may be wrong. What they load is within the slack.
    llvm::BasicBlock* joined = b_.GetInsertBlock();
    b_.SetInsertPoint(exact);
    const Parts addresses = addressVectors(first);
    const Bounds actual = lookUp(firstActive(addresses), writes);
    V inside = b_.CreateAnd(isDefined(actual), allInside(addresses, actual, end - first));
    Parts rows;
    for (unsigned row = 0; row < shape.rows; ++row) {
      V isUsed = b_.CreateIsNotNull(b_.CreateAnd(e_.guarded, rowMask(row)));
      V within =
          b_.CreateSExt(b_.CreateSub(b_.CreateAdd(address_.parts[row], offset(first)), actual.base), b_.getInt64Ty());
      // A row with no active lane may point anywhere, so it is given bytes that are always there.
      V harmless = e_.at(e_.contextPointer(offsetof(Context, shared)), kRowSlack);
      rows.push_back(
          signedAt(b_.CreateSelect(isUsed, b_.CreateGEP(b_.getInt8Ty(), actual.bytes, within), harmless), -first));
    }
    b_.CreateCondBr(inside, joined, leave);
    exact = b_.GetInsertBlock();
    b_.SetInsertPoint(joined);
    const auto merge = [&](V& value, V other) {
      llvm::PHINode* phi = b_.CreatePHI(value->getType(), 2);
      phi->addIncoming(value, quick);
      phi->addIncoming(other, exact);
      value = phi;
    };
    for (unsigned row = 0; row < shape.rows; ++row) merge(located.rows[row], rows[row]);
    merge(located.regionBase, actual.base);
    if (located.allocation != nullptr) merge(located.allocation, actual.allocation);
    return located;
  }

  void emitRegular(const Located& located, bool isFirst) {
    Parts rows;
    for (V row : located.rows) rows.push_back(signedAt(row, form_.address->value));
    if (isFirst && form_.place == Place::Global) prefetch(rows);
    if (form_.action == Form::Action::Load) {
      log(located.regionBase, located.allocation, {});
      return loadRegular(rows);
    }
    writeUnlessUntracked(located.allocation, [&](const std::vector<Value>& sources) {
      log(located.regionBase, located.allocation, sources);
      return form_.action == Form::Action::Store ? storeRegular(rows, sources)
                                                 : byLane(rows[0], distances(rows), sources);
    });
  }

  void emitIrregular() {
    const bool writes = form_.action != Form::Action::Load;
    const Parts addresses = addressVectors(form_.address->value);
    const Bounds bounds = form_.anchor ? anchored(writes) : lookUp(firstActive(addresses), writes);
    e_.expect(b_.CreateAnd(isDefined(bounds), allInside(addresses, bounds, form_.size())), e_.leaving());
    Parts offsets;
    for (V part : addresses) offsets.push_back(b_.CreateSub(part, b_.CreateVectorSplat(e_.width, bounds.base)));
    const auto perform = [&](const std::vector<Value>& sources) {
      log(bounds.base, bounds.allocation, sources);
      byLane(bounds.bytes, offsets, sources);
    };
    writes ? writeUnlessUntracked(bounds.allocation, perform) : perform({});
  }

 private:
  V offset(int64_t value) {
    return llvm::ConstantInt::get(addressType_,
                                  llvm::APInt(64, static_cast<uint64_t>(value)).trunc(ptx::bitsOf(form_.addressType)));
  }
  V signedAt(V pointer, int64_t distance) { return e_.at(pointer, static_cast<uint64_t>(distance)); }
  Mask rowMask(unsigned row) const {
    return kAllLanes >> (kWarpSize - address_.shape.rowLanes()) << row * address_.shape.rowLanes();
  }
  llvm::Type* elementType() { return b_.getIntNTy(8 * form_.elementBytes()); }
  V isFull() { return b_.CreateICmpEQ(e_.guarded, b_.getInt32(kAllLanes)); }

  /// `length` bytes fit at any offset below this.
  V limitFor(const Bounds& bounds, int64_t length) {
    return b_.CreateBinaryIntrinsic(llvm::Intrinsic::usub_sat, bounds.size, offset(length - 1));
  }

  Parts addressVectors(int64_t displacement) {
    Parts parts = e_.vectorsOf(address_);
    for (V& part : parts) part = b_.CreateAdd(part, b_.CreateVectorSplat(e_.width, offset(displacement)));
    return parts;
  }

  V firstActive(const Parts& addresses) {
    e_.storeVectors(addresses, e_.scratch(0));
    return e_.load(addressType_, b_.CreateGEP(addressType_, e_.scratch(0),
                                              e_.firstLaneOf(b_.CreateOr(e_.guarded, laneBit(kWarpSize - 1)))));
  }

  V allInside(const Parts& addresses, const Bounds& bounds, int64_t length) {
    V base = b_.CreateVectorSplat(e_.width, bounds.base);
    V limit = b_.CreateVectorSplat(e_.width, limitFor(bounds, length));
    Parts inside;
    for (V part : addresses)
      inside.push_back(b_.CreateAnd(b_.CreateICmpULT(b_.CreateSub(part, base), limit),
                                    b_.CreateIsNull(b_.CreateAnd(part, form_.size() - 1))));
    return b_.CreateIsNull(b_.CreateAnd(e_.guarded, b_.CreateNot(e_.toMask(inside))));
  }

  Bounds sharedBounds(V granule) {
    V extent = b_.CreateGEP(b_.getInt64Ty(), e_.contextPointer(offsetof(Context, sharedExtents)), granule);
    V begin = e_.loadFixed(b_.getInt32Ty(), e_.at(extent, offsetof(Extent, begin)));
    V size = e_.loadFixed(b_.getInt32Ty(), e_.at(extent, offsetof(Extent, size)));
    return sharedBounds(begin, size);
  }

  Bounds sharedBounds(V begin, V size) {
    V base = b_.CreateAdd(b_.CreateZExt(begin, addressType_), offset(static_cast<int64_t>(kSharedWindow)));
    return {base, b_.CreateZExt(size, addressType_), e_.at(e_.contextPointer(offsetof(Context, shared)), begin),
            nullptr};
  }

  /// Offsets in the log have 32 bits.
  V usable(V size) {
    return site_.logged[static_cast<size_t>(Place::Global)] == 0
               ? size
               : b_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, size, b_.getInt64(UINT32_MAX));
  }

  V unlessConstant(V allocation, V size) {
    V kind = e_.load(b_.getInt8Ty(), e_.at(allocation, offsetof(Allocation, kind)));
    return b_.CreateSelect(b_.CreateICmpEQ(kind, b_.getInt8(static_cast<uint8_t>(MemoryKind::Constant))),
                           b_.getInt64(0), size);
  }

  Bounds anchored(bool writes) {
    if (form_.place == Place::Shared) {
      const SharedLayout& layout = e_.plan.program.kernel->shared();
      const uint64_t granule = form_.anchor->value / SharedLayout::kGranule;
      if (form_.anchor->value >= layout.dynamicBegin())
        return sharedBounds(b_.getInt32(static_cast<uint32_t>(granule)));
      const Extent extent = layout.extents(0)[granule];
      return sharedBounds(b_.getInt32(extent.begin), b_.getInt32(extent.size));
    }
    const auto index = static_cast<size_t>(std::ranges::find(e_.plan.anchors, *form_.anchor) - e_.plan.anchors.begin());
    V entry = e_.at(e_.contextPointer(offsetof(Context, anchors)), index * sizeof(AnchoredMemory));
    const auto field = [&](llvm::Type* type, size_t at) { return e_.loadFixed(type, e_.at(entry, at)); };
    return {
        field(addressType_, offsetof(AnchoredMemory, base)),
        usable(field(addressType_, writes ? offsetof(AnchoredMemory, writableSize) : offsetof(AnchoredMemory, size))),
        field(b_.getPtrTy(), offsetof(AnchoredMemory, bytes)),
        field(b_.getPtrTy(), offsetof(AnchoredMemory, allocation))};
  }

  /// As `findRegion`, without branches: an absent leaf or allocation reads as the context's empty one.
  Bounds lookUp(V address, bool writes) {
    if (form_.place == Place::Shared)
      return sharedBounds(b_.CreateAnd(b_.CreateLShr(b_.CreateTrunc(address, b_.getInt32Ty()), 10),
                                       kSharedLimit / SharedLayout::kGranule - 1));
    static_assert(SharedLayout::kGranule == 1 << 10);
    llvm::Type* pointer = b_.getPtrTy();
    V nothing = e_.contextPointer(offsetof(Context, nothing));
    const auto entry = [&](V isThere, V table, V index) {
      return e_.load(pointer, b_.CreateSelect(isThere, b_.CreateGEP(pointer, table, index),
                                              e_.at(nothing, offsetof(Allocation, bytes))));
    };
    V top = b_.CreateLShr(b_.CreateSub(address, b_.getInt64(kDeviceBase)), AddressSpace::kLeafShift);
    V leaf = entry(b_.CreateICmpULT(top, b_.getInt64(AddressSpace::kLeaves)),
                   e_.contextPointer(offsetof(Context, leaves)), top);
    V found = entry(b_.CreateIsNotNull(leaf), leaf,
                    b_.CreateAnd(b_.CreateLShr(address, AddressSpace::kGranuleShift), AddressSpace::kLeafEntries - 1));
    V allocation = b_.CreateSelect(b_.CreateIsNull(found), nothing, found);
    V size = usable(e_.load(addressType_, e_.at(allocation, offsetof(Allocation, accessible))));
    return {e_.load(addressType_, e_.at(allocation, offsetof(Allocation, base))),
            writes ? unlessConstant(allocation, size) : size,
            e_.load(pointer, e_.at(allocation, offsetof(Allocation, bytes))), allocation};
  }

  V isAllWritten(V allocation) {
    if (!site_.tracksDefinedness) return b_.getTrue();
    V count = allocation == nullptr ? e_.contextPointer(offsetof(Context, unwrittenShared))
                                    : e_.at(allocation, offsetof(Allocation, unwritten));
    return b_.CreateIsNull(e_.load(b_.getInt64Ty(), count));
  }

  /// Only the interpreter can follow a value that is loaded from unwritten memory.
  V isDefined(const Bounds& bounds) {
    return form_.action == Form::Action::Store ? b_.getTrue() : isAllWritten(bounds.allocation);
  }

  /// A store to memory that is not all written yet must mark its bytes, which the interpreter's op does.
  template <class Perform>
  void writeUnlessUntracked(V allocation, Perform perform) {
    std::vector<Value> sources;
    for (const ptx::Operand& element : form_.data) {
      sources.push_back(
          e_.read(element, form_.type).value_or(Value{Shape::flat(32), {llvm::ConstantInt::get(elementType(), 0)}}));
      for (V& part : sources.back().parts) part = e_.cast(part, elementType());
    }
    if (form_.action != Form::Action::Store || !site_.tracksDefinedness) return perform(sources);
    choose(isAllWritten(allocation), [&] { perform(sources); }, [&] { e_.interpret(); });
  }

  template <class Likely, class Other>
  void choose(V condition, Likely likely, Other other) {
    llvm::BasicBlock* yes = e_.newBlock();
    llvm::BasicBlock* no = e_.newBlock();
    llvm::BasicBlock* joined = e_.newBlock();
    b_.CreateCondBr(condition, yes, no);
    b_.SetInsertPoint(yes);
    likely();
    b_.CreateBr(joined);
    b_.SetInsertPoint(no);
    other();
    b_.CreateBr(joined);
    b_.SetInsertPoint(joined);
  }

  void log(V regionBase, V allocation, const std::vector<Value>& sources) {
    if (site_.logged[static_cast<size_t>(form_.place)] == 0) return;
    V base = regionBase;
    V offsets = e_.at(e_.context, offsetof(Context, offsets));
    if (isRegular() && address_.shape.rows == 1) {
      const int64_t least = address_.shape.stepRange(0).first;
      std::array<uint32_t, kWarpSize> pattern{};
      for (unsigned lane = 0; lane < kWarpSize; ++lane)
        pattern[lane] = static_cast<uint32_t>(address_.shape.step(lane) - least);
      llvm::Constant* table = llvm::ConstantDataArray::get(b_.getContext(), pattern);
      auto* global = new llvm::GlobalVariable(*b_.GetInsertBlock()->getModule(), table->getType(), true,
                                              llvm::GlobalValue::PrivateLinkage, table);
      global->setAlignment(llvm::Align(64));
      offsets = global;
      base = b_.CreateAdd(address_.parts[0], offset(form_.address->value + least));
    } else {
      Parts parts = addressVectors(form_.address->value);
      for (V& part : parts) part = e_.cast(b_.CreateSub(part, b_.CreateVectorSplat(e_.width, base)), b_.getInt32Ty());
      e_.storeVectors(parts, offsets);
    }
    if (form_.action == Form::Action::Store && site_.wantsValues) logValues(sources);
    if (form_.addressType == Type::B32)
      base = b_.CreateAdd(b_.CreateSExt(base, b_.getInt64Ty()), b_.getInt64(kSharedWindow));
    llvm::Type* word = b_.getInt32Ty();
    llvm::Type* pointer = b_.getPtrTy();
    const auto call = [&] {
      b_.CreateCall(llvm::FunctionType::get(b_.getVoidTy(),
                                            {pointer, word, word, word, b_.getInt64Ty(), pointer, pointer}, false),
                    e_.contextPointer(offsetof(Context, log)),
                    {e_.context, b_.getInt32(e_.position), e_.warp, e_.guarded, base, offsets,
                     allocation != nullptr ? allocation : llvm::Constant::getNullValue(pointer)});
    };
    e_.guarded == e_.active ? call() : choose(b_.CreateIsNotNull(e_.guarded), call, [] {});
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

  /// Blocks run in order, so those after this one will probably want what follows its rows. In a tiled kernel that is
  /// more streams than the CPU follows by itself.
  void prefetch(const Parts& rows) {
    constexpr int64_t kLine = 64;
    constexpr int64_t kAhead = 384;
    for (unsigned row = 0; row < rows.size(); ++row) {
      const auto [least, most] = address_.shape.stepRange(row);
      for (int64_t at = least; at < most && most - least <= 512; at += kLine) {
        b_.CreateIntrinsic(llvm::Intrinsic::prefetch, {b_.getPtrTy()},
                           {signedAt(rows[row], at + kAhead), b_.getInt32(0), b_.getInt32(3), b_.getInt32(1)});
      }
    }
  }

  V loadData(llvm::Type* type, V pointer) {
    llvm::LoadInst* loaded = e_.load(type, pointer);
    loaded->setVolatile(site_.isStrong());
    return loaded;
  }
  void storeData(V value, V pointer) { e_.store(value, pointer)->setVolatile(site_.isStrong()); }

  V laneAddress(const Parts& rows, unsigned lane) {
    return signedAt(rows[lane / address_.shape.rowLanes()], address_.shape.step(lane));
  }

  /// Element `n` of `count` lanes of one row: a load and a shuffle if they lie close together.
  V loadLanes(const Parts& rows, unsigned first, unsigned count, unsigned n) {
    const auto bytes = static_cast<int64_t>(form_.elementBytes());
    int64_t least = INT64_MAX;
    int64_t most = INT64_MIN;
    for (unsigned lane = first; lane < first + count; ++lane)
      std::tie(least, most) =
          std::pair(std::min(least, address_.shape.step(lane)), std::max(most, address_.shape.step(lane)));
    const auto span = static_cast<unsigned>((most - least + form_.size()) / bytes);
    if (span <= 4 * count && (span & (span - 1)) == 0) {
      llvm::SmallVector<int, 16> order;
      for (unsigned lane = first; lane < first + count; ++lane)
        order.push_back(static_cast<int>((address_.shape.step(lane) - least) / bytes + n));
      return b_.CreateShuffleVector(loadData(llvm::FixedVectorType::get(elementType(), span),
                                             signedAt(rows[first / address_.shape.rowLanes()], least)),
                                    order);
    }
    if (count > 8)
      return llvm::concatenateVectors(
          b_, {loadLanes(rows, first, count / 2, n), loadLanes(rows, first + count / 2, count / 2, n)});
    V gathered = llvm::PoisonValue::get(llvm::FixedVectorType::get(elementType(), count));
    for (unsigned k = 0; k < count; ++k)
      gathered = b_.CreateInsertElement(gathered,
                                        loadData(elementType(), signedAt(laneAddress(rows, first + k), n * bytes)), k);
    return gathered;
  }

  void loadRegular(const Parts& rows) {
    const bool isFlat = address_.shape.flatRows() == address_.shape.rows;
    const unsigned count = std::min(e_.width, address_.shape.rowLanes());
    for (unsigned n = 0; n < form_.data.size(); ++n) {
      Value value{isFlat ? Shape::flat(32, address_.shape.rows) : Shape::varying(), {}};
      for (size_t row = 0; isFlat && row < rows.size(); ++row)
        value.parts.push_back(loadData(elementType(), signedAt(rows[row], int64_t{n} * form_.elementBytes())));
      for (unsigned first = 0; !isFlat && first < kWarpSize; first += e_.width) {
        V part = loadLanes(rows, first, count, n);
        value.parts.push_back(
            count == e_.width ? part : llvm::concatenateVectors(b_, {part, loadLanes(rows, first + count, count, n)}));
      }
      e_.write(form_.data[n], std::move(value), ptx::isSigned(form_.type));
    }
  }

  /// Each lane's address, from that of lane 0.
  Parts distances(const Parts& rows) {
    Value value{address_.shape, {}};
    for (V row : rows)
      value.parts.push_back(
          b_.CreateSub(b_.CreatePtrToInt(row, b_.getInt64Ty()), b_.CreatePtrToInt(rows[0], b_.getInt64Ty())));
    return e_.vectorsOf(value);
  }

  void storeRegular(const Parts& rows, const std::vector<Value>& sources) {
    const unsigned count = std::min(e_.width, address_.shape.rowLanes());
    bool isDense = true;
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      isDense &= lane % count == 0 || address_.shape.step(lane) - address_.shape.step(lane - 1) == form_.size();
    if (!isDense) return byLane(rows[0], distances(rows), sources);
    const auto forEachRun = [&](const auto& store) {
      std::vector<Parts> vectors;
      for (const Value& source : sources) vectors.push_back(e_.vectorsOf(source));
      for (unsigned first = 0; first < kWarpSize; first += count) {
        const llvm::SmallVector<int, 16> own = llvm::createSequentialMask(first % e_.width, count, 0);
        Parts elements;
        for (const Parts& parts : vectors) elements.push_back(b_.CreateShuffleVector(parts[first / e_.width], own));
        V run = elements.size() == 1 ? elements[0]
                                     : b_.CreateShuffleVector(llvm::concatenateVectors(b_, elements),
                                                              llvm::createInterleaveMask(count, elements.size()));
        store(run, laneAddress(rows, first), first, own);
      }
    };
    const auto storeAll = [&] { forEachRun([&](V run, V to, unsigned, llvm::ArrayRef<int>) { storeData(run, to); }); };
    choose(isFull(), storeAll, [&] {
      if (sources.size() > 1 || form_.elementBytes() < 4) return byLane(rows[0], distances(rows), sources);
      const Parts truths = e_.truthsOf(e_.guarded);
      forEachRun([&](V run, V to, unsigned first, llvm::ArrayRef<int> own) {
        V chosen = b_.CreateShuffleVector(truths[first / e_.width], own);
        // AVX2's masked store is slow, and no other worker can see shared memory.
        if (form_.place == Place::Shared && e_.width == 8)
          return storeData(b_.CreateSelect(chosen, run, loadData(run->getType(), to)), to);
        b_.CreateMaskedStore(run, to, llvm::Align(1), chosen);
      });
    });
  }

  /// A loop over the active lanes, in order. It keeps the code small, which masked gathers do not.
  void byLane(V origin, const Parts& offsets, const std::vector<Value>& sources) {
    llvm::Type* offsetType = offsets[0]->getType()->getScalarType();
    e_.storeVectors(offsets, e_.scratch(0));
    for (unsigned n = 0; n < sources.size(); ++n) {
      if (!sources[n].shape.isUniform()) e_.storeVectors(e_.vectorsOf(sources[n]), e_.scratch(n + 1));
    }
    const auto visit = [&](V lane) {
      V cell = e_.at(origin, e_.load(offsetType, b_.CreateGEP(offsetType, e_.scratch(0), lane)));
      for (unsigned n = 0; n < form_.data.size(); ++n) {
        V own = b_.CreateGEP(elementType(), e_.scratch(n + 1), lane);
        V element = e_.at(cell, uint64_t{n} * form_.elementBytes());
        V given = sources.empty()                ? nullptr
                  : sources[n].shape.isUniform() ? sources[n].parts[0]
                                                 : e_.load(elementType(), own);
        V old = form_.action == Form::Action::Store ? nullptr : loadData(elementType(), element);
        if (given != nullptr) storeData(old == nullptr ? given : b_.CreateAdd(old, given), element);
        if (old != nullptr && hasResult()) e_.store(old, own);
      }
    };
    const auto loop = [&](V start, const auto& advance) {
      llvm::BasicBlock* before = b_.GetInsertBlock();
      llvm::BasicBlock* body = e_.newBlock();
      llvm::BasicBlock* after = e_.newBlock();
      b_.CreateCondBr(b_.CreateIsNull(start), after, body);
      b_.SetInsertPoint(body);
      llvm::PHINode* rest = b_.CreatePHI(b_.getInt32Ty(), 2);
      V next = advance(rest);
      rest->addIncoming(start, before);
      rest->addIncoming(next, body);
      b_.CreateCondBr(b_.CreateIsNull(next), after, body);
      b_.SetInsertPoint(after);
    };
    constexpr unsigned kUnrolled = 4;
    choose(
        isFull(),
        [&] {
          loop(b_.getInt32(kWarpSize), [&](V left) {
            V first = b_.CreateZExt(b_.CreateSub(b_.getInt32(kWarpSize), left), b_.getInt64Ty());
            for (unsigned k = 0; k < kUnrolled; ++k) visit(b_.CreateAdd(first, b_.getInt64(k)));
            return b_.CreateSub(left, b_.getInt32(kUnrolled));
          });
        },
        [&] {
          loop(e_.guarded, [&](V lanes) {
            visit(e_.firstLaneOf(lanes));
            return b_.CreateAnd(lanes, b_.CreateSub(lanes, b_.getInt32(1)));
          });
        });
    for (unsigned n = 0; hasResult() && n < form_.data.size(); ++n) {
      const ptx::Operand& result = form_.action == Form::Action::Load ? form_.data[n] : e_.instruction().operands[0];
      e_.write(result, {Shape::varying(), e_.loadVectors(elementType(), e_.scratch(n + 1))}, ptx::isSigned(form_.type));
    }
  }

  bool hasResult() const {
    if (form_.action != Form::Action::Add) return form_.action == Form::Action::Load;
    const ptx::Operand& result = e_.instruction().operands[0];
    return result.is(Kind::Register) &&
           std::ranges::binary_search(e_.plan.liveness.liveBefore(e_.position + 1), result.index);
  }

  Emitter& e_;
  Builder& b_;
  const Form& form_;
  Value address_;
  const Site& site_;
  llvm::Type* addressType_;
};

/// The accesses from `position` on that go through the same value of one register, which one test can cover.
std::vector<uint32_t> companionsOf(const Plan& plan, uint32_t position, const Form& form) {
  constexpr size_t kFarthest = 256;
  std::vector<uint32_t> found{position};
  std::vector<ptx::RegisterId> written;
  const uint32_t end = std::min<uint32_t>(plan.cfg.blocks[plan.cfg.blockAt[position]].end, position + kFarthest);
  for (uint32_t at = position; at + 1 < end && !plan.code.instructions[position].isGuarded(); ++at) {
    written.clear();
    plan.code.instructions[at].collectDefinitions(written);
    if ((form.base().is(Kind::Register) && std::ranges::count(written, form.base().index) != 0) ||
        plan.treatment(at) != Treatment::Ordinary)
      break;
    const std::optional<Form> other = formAt(plan, at + 1);
    if (!other || plan.code.instructions[at + 1].isGuarded() || other->base() != form.base() ||
        other->place != form.place || other->addressType != form.addressType)
      continue;
    const int64_t distance = other->address->value - form.address->value;
    const bool needsNoMore =
        form.action != Form::Action::Store || other->action == Form::Action::Store || !plan.program.tracksDefinedness;
    if (other->size() == form.size() && distance % form.size() == 0 && std::abs(distance) < 1 << 24 && needsNoMore)
      found.push_back(at + 1);
  }
  return found;
}

/// `ld.param` of the kernel's own parameters, at a known place.
bool emitParameterLoad(Emitter& e) {
  const ptx::Instruction& instruction = e.instruction();
  if (instruction.opcode() != Opcode::Ld || instruction.mnemonic->vectorSize != 1 ||
      !instruction.operands[0].is(Kind::Register))
    return false;
  const ptx::Operand& address = instruction.operands[1];
  const Routine& routine = e.plan.program.kernel->entry();
  const Type type = instruction.mnemonic->types[0];
  if (!address.elements[0].is(Kind::Local) || !routine.isKernelParameter(address.elements[0].index) ||
      ptx::bitsOf(type) > 64)
    return false;
  const auto offset = static_cast<uint64_t>(address.value);
  if (address.value < 0 || offset + ptx::bytesOf(type) > routine.code.variables[address.elements[0].index].size())
    return false;
  V value = e.loadFixed(e.typeOf(type), e.at(e.contextPointer(offsetof(Context, parameters)),
                                             routine.addresses[address.elements[0].index] + offset));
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
  AccessEmitter access(e_, *form, *address);
  if (!access.isRegular()) {
    // Pointers that came from memory may each be in an allocation of their own.
    if (address->shape.flatRows() || (!form->anchor && form->place == Place::Global)) return false;
    access.emitIrregular();
    return true;
  }
  const bool isFirst = !covered_.contains(e_.position);
  if (isFirst) {
    const std::vector<uint32_t> companions = companionsOf(e_.plan, e_.position, *form);
    int64_t first = INT64_MAX;
    int64_t last = INT64_MIN;
    bool writes = false;
    for (const uint32_t position : companions) {
      const Form other = *formAt(e_.plan, position);
      first = std::min(first, other.address->value);
      last = std::max(last, other.address->value);
      writes |= other.action != Form::Action::Load;
    }
    const Located located = access.locate(first, last + form->size(), writes);
    for (const uint32_t position : companions) covered_[position] = located;
  }
  access.emitRegular(covered_.extract(e_.position).mapped(), isFirst);
  return true;
}

}  // namespace cudaemu::emulator::jit
