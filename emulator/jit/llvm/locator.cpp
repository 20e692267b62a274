#include <algorithm>

#include "emulator/jit/llvm/access.h"
#include "emulator/memory/address_space.h"

namespace cudaemu::emulator::jit {

using Action = AccessForm::Action;
using V = llvm::Value*;

Located Locator::locateRows(int64_t first, int64_t end, Ways ways) {
  const Shape& shape = address_.shape;
  const Bounds bounds = form_.anchor ? anchored(ways) : lookUp(b_.CreateAdd(address_.parts[0], offset(first)), ways);
  V valid = b_.getTrue();
  Located located{{}, bounds.allocation, bounds.base};
  bool mayTryAgain = shape.isMonotonic() && !e_.plan.isByThread && (form_.anchor || !shape.isUniform());
  for (unsigned row = 0; row < shape.rows; ++row) {
    const auto [least, most] = shape.stepRange(row);
    mayTryAgain &= most - least + (shape.rows == 1 ? form_.size() : end - first) <= static_cast<int64_t>(kRowSlack);
    V lowest = b_.CreateAdd(address_.parts[row], offset(first + least));
    valid = b_.CreateAnd(valid, isInside(lowest, bounds, most - least + end - first));
    located.rows.push_back(e_.signedAt(e_.at(bounds.bytes, b_.CreateSub(lowest, bounds.base)), -first - least));
  }
  llvm::BasicBlock* leave = e_.refusal();
  llvm::BasicBlock* again = mayTryAgain ? e_.newBlock() : leave;
  llvm::BasicBlock* quick = b_.GetInsertBlock();
  e_.expect(valid, again);
  if (!mayTryAgain) return located;

  llvm::BasicBlock* joined = b_.GetInsertBlock();
  b_.SetInsertPoint(again);
  const auto [actual, isValid] = locateActiveLanes(first, end, ways);
  b_.CreateCondBr(isValid, joined, leave);
  b_.SetInsertPoint(joined);
  const auto merge = [&](V& value, V other) {
    llvm::PHINode* phi = b_.CreatePHI(value->getType(), 2);
    phi->addIncoming(value, quick);
    phi->addIncoming(other, again);
    value = phi;
  };
  for (unsigned row = 0; row < shape.rows; ++row) merge(located.rows[row], actual.rows[row]);
  merge(located.regionBase, actual.regionBase);
  if (located.allocation != nullptr) merge(located.allocation, actual.allocation);
  return located;
}

Located Locator::locateWritten(int64_t first, int64_t end, Ways ways,
                               llvm::function_ref<void(const Located&)> lookCloser) {
  const Bounds bounds = anchored(ways);
  Bounds written = bounds;
  e_.hoist([&] {
    V unwritten = e_.load(b_.getInt64Ty(), e_.at(bounds.allocation, offsetof(Allocation, unwritten)));
    written.size = b_.CreateSelect(b_.CreateIsNull(unwritten), bounds.size, offset(0));
  });
  V lowest = b_.CreateAdd(address_.parts[0], offset(first));
  const Located located{
      {e_.signedAt(e_.at(bounds.bytes, b_.CreateSub(lowest, bounds.base)), -first)}, bounds.allocation, bounds.base};
  llvm::BasicBlock* leave = e_.refusal();
  e_.rarely(b_.CreateNot(isInside(lowest, written, end - first)), [&] {
    e_.expect(isInside(lowest, bounds, end - first), leave);
    lookCloser(located);
  });
  return located;
}

/// Only inactive lanes may be outside, or the anchor may be wrong. What those lanes load is within the slack.
std::pair<Located, V> Locator::locateActiveLanes(int64_t first, int64_t end, Ways ways) {
  const Shape& shape = address_.shape;
  std::array<uint32_t, kWarpSize> steps{};
  for (unsigned lane = 0; lane < kWarpSize; ++lane) steps[lane] = static_cast<uint32_t>(shape.step(lane));
  V table = shape.flatRows() == shape.rows ? nullptr : e_.table(steps);
  struct Row {
    V start, isUsed, front, back;
  };
  llvm::SmallVector<Row, Shape::kMaxRows> rows;
  V leader = nullptr;
  for (unsigned row = 0; row < shape.rows; ++row) {
    V own = b_.CreateAnd(e_.guarded, shape.rowMask(row));
    V start = b_.CreateAdd(address_.parts[row], offset(first));
    const auto addressAt = [&](llvm::Intrinsic::ID count, unsigned flip) {
      if (table == nullptr) return start;
      V lane = b_.CreateAnd(b_.CreateXor(b_.CreateBinaryIntrinsic(count, own, b_.getFalse()), flip), kWarpSize - 1);
      return b_.CreateAdd(start,
                          b_.CreateSExt(e_.load(b_.getInt32Ty(), e_.at(table, b_.CreateShl(lane, 2))), addressType_));
    };
    rows.push_back({start, b_.CreateIsNotNull(own), addressAt(llvm::Intrinsic::cttz, 0),
                    addressAt(llvm::Intrinsic::ctlz, kWarpSize - 1)});
    leader = row == 0 ? rows[0].front : b_.CreateSelect(rows[row].isUsed, rows[row].front, leader);
  }
  const Bounds bounds = lookUp(leader, ways);
  Located located{{}, bounds.allocation, bounds.base};
  V valid = b_.getTrue();
  // A row with no active lane may point anywhere, so it is given bytes that are always there.
  V harmless = e_.at(e_.contextPointer(offsetof(Context, shared)), kRowSlack);
  for (const Row& row : rows) {
    V inside = b_.CreateAnd(isInside(row.front, bounds, end - first), isInside(row.back, bounds, end - first));
    valid = b_.CreateAnd(valid, b_.CreateOr(inside, b_.CreateNot(row.isUsed)));
    V own = b_.CreateGEP(b_.getInt8Ty(), bounds.bytes, b_.CreateSub(row.start, bounds.base));
    located.rows.push_back(e_.signedAt(b_.CreateSelect(row.isUsed, own, harmless), -first));
  }
  return {located, valid};
}

Located Locator::locateLanes(int64_t first, int64_t end, Ways ways) {
  Parts addresses = addressVectors(first);
  const Bounds bounds = form_.anchor ? anchored(ways) : lookUp(firstActive(addresses), ways);
  const auto testActiveLanes = [&] { e_.expect(allInside(addresses, bounds, end - first), e_.refusal()); };
  if (const auto indexed = Indexed::of(b_, addresses, Indexed::kDepth)) {
    requireInside(*indexed, bounds, end - first);
  } else if (form_.addressType == ptx::Type::B64) {
    e_.choose(everyLaneInside(addresses, bounds, end - first), [] {}, testActiveLanes);
  } else {
    testActiveLanes();
  }
  for (V& part : addresses) part = b_.CreateSub(part, b_.CreateVectorSplat(e_.width, bounds.base));
  return {{e_.signedAt(bounds.bytes, -first)}, bounds.allocation, bounds.base, addresses};
}

/// Scalar code finds the indices that are valid, among those that a gather can take.
void Locator::requireInside(const Indexed& addresses, const Bounds& bounds, int64_t length) {
  const auto reach = static_cast<int64_t>(INT32_MAX / (addresses.scale / addresses.unit()));
  V scale = b_.getInt64(addresses.scale);
  V start = b_.CreateSub(addresses.base, bounds.base);
  V isNear = b_.CreateICmpULT(b_.CreateAdd(start, offset(int64_t{1} << 60)), offset(int64_t{1} << 61));
  // The least index at or past a distance from the base. The bias makes the division an unsigned one.
  const auto indexAt = [&](V distance) {
    const int64_t bias = (int64_t{1} << 62) / static_cast<int64_t>(addresses.scale);
    V biased =
        b_.CreateAdd(b_.CreateSub(distance, start), offset((bias + 1) * static_cast<int64_t>(addresses.scale) - 1));
    V index = b_.CreateSub(b_.CreateUDiv(biased, scale), offset(bias));
    index = b_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, index, offset(addresses.isSigned ? -reach : 0));
    return b_.CreateTrunc(b_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, index, offset(reach)), b_.getInt32Ty());
  };
  V first = b_.CreateVectorSplat(e_.width, indexAt(offset(0)));
  V count = b_.CreateSub(b_.CreateVectorSplat(e_.width, indexAt(limitFor(bounds, length))), first);
  const bool keepsAlignment = addresses.scale % form_.size() == 0;
  if (keepsAlignment) isNear = b_.CreateAnd(isNear, b_.CreateIsNull(b_.CreateAnd(addresses.base, form_.size() - 1)));
  const auto testActiveLanes = [&] {
    Parts inside;
    for (V index : addresses.indices) {
      V low = b_.CreateVectorSplat(e_.width, b_.CreateTrunc(addresses.base, b_.getInt32Ty()));
      low = b_.CreateAdd(low, b_.CreateMul(index, integer(index, addresses.scale)));
      inside.push_back(b_.CreateAnd(b_.CreateICmpULT(b_.CreateSub(index, first), count),
                                    b_.CreateIsNull(b_.CreateAnd(low, keepsAlignment ? 0 : form_.size() - 1))));
    }
    V valid = b_.CreateSelect(isNear, e_.toMask(inside), b_.getInt32(0));
    e_.expect(b_.CreateIsNull(b_.CreateAnd(e_.guarded, b_.CreateNot(valid))), e_.refusal());
  };
  if (!keepsAlignment) return testActiveLanes();
  V farthest =
      llvm::Constant::getNullValue(first->getType());  // Of all lanes, which is quicker and nearly always will do.
  for (V index : addresses.indices)
    farthest = b_.CreateBinaryIntrinsic(llvm::Intrinsic::umax, farthest, b_.CreateSub(index, first));
  e_.choose(b_.CreateAnd(isNear, b_.CreateAndReduce(b_.CreateICmpULT(farthest, count))), [] {}, testActiveLanes);
}

/// Idle lanes too, which takes far fewer steps. An offset is valid if neither it nor what remains after it is negative.
V Locator::everyLaneInside(const Parts& addresses, const Bounds& bounds, int64_t length) {
  V base = b_.CreateVectorSplat(e_.width, bounds.base);
  V last = b_.CreateVectorSplat(e_.width, b_.CreateSub(bounds.size, offset(length)));
  V offsets = b_.CreateAnd(base, form_.size() - 1);
  V rests = llvm::Constant::getNullValue(base->getType());
  for (V part : addresses) {
    V own = b_.CreateSub(part, base);
    offsets = b_.CreateOr(offsets, own);
    rests = b_.CreateOr(rests, b_.CreateSub(last, own));
  }
  constexpr uint64_t kSign = uint64_t{1} << 63;
  V faults = b_.CreateOr(b_.CreateAnd(offsets, kSign | (form_.size() - 1)), b_.CreateAnd(rests, kSign));
  return b_.CreateIsNull(b_.CreateOrReduce(faults));
}

V Locator::offset(int64_t value) {
  return llvm::ConstantInt::get(addressType_,
                                llvm::APInt(64, static_cast<uint64_t>(value)).trunc(ptx::bitsOf(form_.addressType)));
}

/// `length` bytes fit at any offset below this.
V Locator::limitFor(const Bounds& bounds, int64_t length) {
  return b_.CreateBinaryIntrinsic(llvm::Intrinsic::usub_sat, bounds.size, offset(length - 1));
}

Parts Locator::addressVectors(int64_t displacement) {
  Parts parts = e_.vectorsOf(address_);
  for (V& part : parts) part = b_.CreateAdd(part, b_.CreateVectorSplat(e_.width, offset(displacement)));
  return parts;
}

Parts Locator::offsetsFrom(V base, int64_t displacement) {
  Parts parts = e_.vectorsOf(address_);
  V start = b_.CreateSub(offset(displacement), base);
  if (const auto indexed = Indexed::of(b_, parts, Indexed::kDepth)) {
    start = b_.CreateAdd(start, indexed->base);
    parts = indexed->indices;
    for (V& part : parts) part = b_.CreateMul(part, integer(part, indexed->scale));
  }
  llvm::Type* word = b_.getInt32Ty();
  for (V& part : parts) part = b_.CreateAdd(e_.cast(part, word), b_.CreateVectorSplat(e_.width, e_.cast(start, word)));
  return parts;
}

V Locator::firstActive(const Parts& addresses) {
  e_.storeVectors(addresses, e_.scratch(0));
  return e_.load(addressType_, b_.CreateGEP(addressType_, e_.scratch(0),
                                            e_.firstLaneOf(b_.CreateOr(e_.guarded, laneBit(kWarpSize - 1)))));
}

V Locator::isInside(V address, const Bounds& bounds, int64_t length) {
  if (bounds.isHoisted) {  // Rotated, an offset that is not aligned becomes huge, so one comparison tests both.
    const auto shift = static_cast<uint64_t>(std::countr_zero(form_.size()));
    V within = b_.CreateSub(address, bounds.base);
    V rotated = b_.CreateIntrinsic(llvm::Intrinsic::fshr, {addressType_}, {within, within, b_.getInt64(shift)});
    V limit = nullptr;
    e_.hoist([&] {
      limit = b_.CreateSelect(b_.CreateIsNull(b_.CreateAnd(bounds.base, form_.size() - 1)),
                              b_.CreateLShr(b_.CreateAdd(limitFor(bounds, length), offset(form_.size() - 1)), shift),
                              offset(0));
    });
    return b_.CreateICmpULT(rotated, limit);
  }
  return b_.CreateAnd(b_.CreateICmpULT(b_.CreateSub(address, bounds.base), limitFor(bounds, length)),
                      b_.CreateIsNull(b_.CreateAnd(address, form_.size() - 1)));
}

V Locator::allInside(const Parts& addresses, const Bounds& bounds, int64_t length) {
  V base = b_.CreateVectorSplat(e_.width, bounds.base);
  V limit = b_.CreateVectorSplat(e_.width, limitFor(bounds, length));
  Parts inside;
  for (V part : addresses)
    inside.push_back(b_.CreateAnd(b_.CreateICmpULT(b_.CreateSub(part, base), limit),
                                  b_.CreateIsNull(b_.CreateAnd(part, form_.size() - 1))));
  return b_.CreateIsNull(b_.CreateAnd(e_.guarded, b_.CreateNot(e_.toMask(inside))));
}

Locator::Bounds Locator::sharedBounds(V granule) {
  V extent = b_.CreateGEP(b_.getInt64Ty(), e_.contextPointer(offsetof(Context, sharedExtents)), granule);
  V begin = e_.loadFixed(b_.getInt32Ty(), e_.at(extent, offsetof(Extent, begin)));
  V size = e_.loadFixed(b_.getInt32Ty(), e_.at(extent, offsetof(Extent, size)));
  return sharedBounds(begin, size);
}

Locator::Bounds Locator::sharedBounds(V begin, V size) {
  V base = b_.CreateAdd(b_.CreateZExt(begin, addressType_), offset(static_cast<int64_t>(kSharedWindow)));
  return {base, b_.CreateZExt(size, addressType_), e_.at(e_.contextPointer(offsetof(Context, shared)), begin), nullptr};
}

/// Tools are given offsets of 32 bits.
V Locator::usable(V size) {
  return !e_.site().watchesAccesses ? size
                                    : b_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, size, b_.getInt64(UINT32_MAX));
}

/// As `Allocation::admits`.
V Locator::admitted(V allocation, V size, Ways ways) {
  const auto unless = [&](size_t field, auto refusing) {
    V isRefused =
        b_.CreateICmpEQ(e_.load(b_.getInt8Ty(), e_.at(allocation, field)), b_.getInt8(static_cast<uint8_t>(refusing)));
    size = b_.CreateSelect(isRefused, b_.getInt64(0), size);
  };
  if (ways.loads) unless(offsetof(Allocation, premise), Premise::NeverRead);
  if (ways.writes) unless(offsetof(Allocation, kind), MemoryKind::Constant);
  return size;
}

Locator::Bounds Locator::anchored(Ways ways) {
  if (form_.place == Place::Shared) {
    const SharedLayout& layout = e_.plan.program.kernel->shared();
    const uint64_t granule = form_.anchor->value / SharedLayout::kGranule;
    if (form_.anchor->value >= layout.dynamicBegin()) return sharedBounds(b_.getInt32(static_cast<uint32_t>(granule)));
    const Extent extent = layout.extents(0)[granule];
    return sharedBounds(b_.getInt32(extent.begin), b_.getInt32(extent.size));
  }
  const auto index = static_cast<size_t>(std::ranges::find(e_.plan.anchors, *form_.anchor) - e_.plan.anchors.begin());
  Bounds bounds{};
  e_.hoist([&] {
    V entry = e_.at(e_.contextPointer(offsetof(Context, anchors)), index * sizeof(AnchoredMemory));
    const auto field = [&](llvm::Type* type, size_t at) { return e_.loadFixed(type, e_.at(entry, at)); };
    V size = field(addressType_,
                   ways.writes ? offsetof(AnchoredMemory, writableSize) : offsetof(AnchoredMemory, readableSize));
    if (ways.loads && ways.writes)
      size = b_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, size,
                                      field(addressType_, offsetof(AnchoredMemory, readableSize)));
    bounds = {field(addressType_, offsetof(AnchoredMemory, base)), usable(size),
              field(b_.getPtrTy(), offsetof(AnchoredMemory, bytes)),
              field(b_.getPtrTy(), offsetof(AnchoredMemory, allocation)), true};
  });
  return bounds;
}

/// As `findRange`, without branches: an absent leaf or allocation reads as the context's empty one.
Locator::Bounds Locator::lookUp(V address, Ways ways) {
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
  return {e_.load(addressType_, e_.at(allocation, offsetof(Allocation, base))), admitted(allocation, size, ways),
          e_.load(pointer, e_.at(allocation, offsetof(Allocation, bytes))), allocation};
}

}  // namespace cudaemu::emulator::jit
