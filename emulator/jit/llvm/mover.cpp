#include <llvm/Analysis/VectorUtils.h>

#include <algorithm>

#include "emulator/jit/llvm/access.h"

namespace cudaemu::emulator::jit {

using Action = AccessForm::Action;
using V = llvm::Value*;

void Mover::moveRows(const Parts& rows, const std::vector<Value>& sources) {
  if (form_.action == Action::Update)
    return update(shape_.isUniform() ? Cells{rows[0], {}, nullptr} : cellsOf(rows), sources);
  const auto addressOf = [&](unsigned lane) { return laneAddress(rows, lane); };
  const auto storeSome = [&] { byLane(cellsOf(rows), sources); };
  if (movesQuads() && shape_.flatRows() != shape_.rows) {
    if (form_.action == Action::Load) return loadQuads(addressOf);
    return e_.choose(isFull(), [&] { storeQuads(addressOf, sources); }, storeSome);
  }
  form_.action == Action::Load ? loadRegular(rows) : storeRegular(rows, sources);
}

void Mover::moveLanes(V origin, const Parts& offsets, const std::vector<Value>& sources) {
  const Cells cells = cellsOf(origin, offsets);
  if (form_.action == Action::Update) return update(cells, sources);
  const unsigned unit = cells.unit->getScalarSizeInBits() / 8;
  // An index that was clamped, or taken apart by division and put together again, mostly follows the lanes after all.
  const bool mayBeDense =
      form_.place == Place::Global && form_.data.size() == 1 && (cells.scale == form_.size() || cells.scale == 0);
  if (!mayBeDense) return moveCells(cells, sources);
  V first = b_.CreateExtractElement(cells.indices[0], uint64_t{0});
  const unsigned bits = first->getType()->getScalarSizeInBits();
  const auto stepping = [&](unsigned step) {
    const Shape lanes = e_.plan.laneShape();
    return multiply(bits == 64 ? extend(lanes, false) : lanes, Shape::constant(step, bits));
  };
  const Parts dense = e_.vectorsOf({stepping(form_.size() / unit), {first}});
  V differences = llvm::Constant::getNullValue(dense[0]->getType());
  for (unsigned n = 0; n < dense.size(); ++n)
    differences = b_.CreateOr(differences, b_.CreateXor(dense[n], cells.indices[n]));
  const Shape shape = stepping(form_.size());
  e_.either(
      b_.CreateAnd(isFull(), b_.CreateIsNull(b_.CreateOrReduce(differences))),
      [&] { Mover(e_, form_, shape).moveRows({b_.CreateGEP(cells.unit, cells.origin, first)}, sources); },
      [&] { moveCells(cells, sources); });
}

void Mover::moveCells(const Cells& cells, const std::vector<Value>& sources) {
  const auto moveSome = [&] { byLane(cells, sources); };
  const auto addressOf = [&](unsigned lane) { return cellAt(cells, b_.getInt32(lane)); };
  if (form_.action == Action::Store) {
    const auto storeAll = [&] {
      e_.storeVectors(cells.indices, e_.scratch(0));
      storeQuads(addressOf, sources);
    };
    return movesQuads() ? e_.choose(isFull(), storeAll, moveSome) : moveSome();
  }
  if (movesQuads()) {
    spreadSafely(cells);
    return loadQuads(addressOf);
  }
  if (isStrong_ || e_.instruction().isGuarded()) return moveSome();
  // Without AVX-512 a gather of words is slower than eight loads, but those take longer to compile.
  constexpr size_t kShortKernel = 400;
  const bool prefersLoads =
      e_.width == 8 && form_.elementBytes() == 4 && e_.plan.code.instructions.size() < kShortKernel;
  form_.elementBytes() >= 4 && form_.data.size() == 1 && !prefersLoads ? gather(cells) : loadEach(cells);
}

/// Transposes each 4 x 4 words that stand at one place in four vectors.
void Mover::transposeQuads(Parts& four) {
  const auto mix = [&](V a, V b, std::array<unsigned, 4> picks) {
    llvm::SmallVector<int, 16> order;
    for (unsigned n = 0; n < e_.width; ++n)
      order.push_back(static_cast<int>(n / 4 * 4 + picks[n % 4] % 4 + picks[n % 4] / 4 * e_.width));
    return b_.CreateShuffleVector(a, b, order);
  };
  const Parts pairs{mix(four[0], four[1], {0, 4, 1, 5}), mix(four[2], four[3], {0, 4, 1, 5}),
                    mix(four[0], four[1], {2, 6, 3, 7}), mix(four[2], four[3], {2, 6, 3, 7})};
  four = {mix(pairs[0], pairs[1], {0, 1, 4, 5}), mix(pairs[0], pairs[1], {2, 3, 6, 7}),
          mix(pairs[2], pairs[3], {0, 1, 4, 5}), mix(pairs[2], pairs[3], {2, 3, 6, 7})};
}

void Mover::loadQuads(llvm::function_ref<V(unsigned)> addressOf) {
  std::array<Parts, 4> elements;
  for (unsigned first = 0; first < kWarpSize; first += e_.width) {
    Parts four;
    for (unsigned n = 0; n < 4; ++n) {
      Parts quads;
      for (unsigned lane = first + n; lane < first + e_.width; lane += 4)
        quads.push_back(e_.load(llvm::FixedVectorType::get(elementType(), 4), addressOf(lane)));
      four.push_back(llvm::concatenateVectors(b_, quads));
    }
    transposeQuads(four);
    for (unsigned n = 0; n < 4; ++n) elements[n].push_back(four[n]);
  }
  for (unsigned n = 0; n < 4; ++n) e_.write(form_.data[n], {Shape::varying(), elements[n]}, ptx::isSigned(form_.type));
}

void Mover::storeQuads(llvm::function_ref<V(unsigned)> addressOf, const std::vector<Value>& sources) {
  for (unsigned part = 0; part < e_.vectors(); ++part) {
    Parts four;
    for (const Value& source : sources) four.push_back(e_.vectorsOf(source)[part]);
    transposeQuads(four);
    for (unsigned n = 0; n < e_.width; ++n)
      e_.store(b_.CreateShuffleVector(four[n % 4], llvm::createSequentialMask(n / 4 * 4, 4, 0)),
               addressOf(part * e_.width + n));
  }
}

/// Blocks run in order, so those after this one will probably want what follows its rows. In a tiled kernel that is
/// more streams than the CPU follows by itself.
void Mover::prefetch(const Parts& rows) {
  constexpr int64_t kLine = 64;
  constexpr int64_t kAhead = 384;
  for (unsigned row = 0; row < rows.size(); ++row) {
    const auto [least, most] = shape_.stepRange(row);
    for (int64_t at = least; at < most && most - least <= 512; at += kLine) {
      b_.CreateIntrinsic(llvm::Intrinsic::prefetch, {b_.getPtrTy()},
                         {e_.signedAt(rows[row], at + kAhead), b_.getInt32(0), b_.getInt32(3), b_.getInt32(1)});
    }
  }
}

V Mover::loadData(llvm::Type* type, V pointer) {
  llvm::LoadInst* loaded = e_.load(type, pointer);
  loaded->setVolatile(isStrong_);
  return loaded;
}
void Mover::storeData(V value, V pointer) { e_.store(value, pointer)->setVolatile(isStrong_); }

V Mover::laneAddress(const Parts& rows, unsigned lane) {
  return e_.signedAt(rows[lane / shape_.rowLanes()], shape_.step(lane));
}

/// Element `n` of `count` lanes of one row: a load and a shuffle if they lie close together.
V Mover::loadLanes(const Parts& rows, unsigned first, unsigned count, unsigned n) {
  const auto bytes = static_cast<int64_t>(form_.elementBytes());
  int64_t least = INT64_MAX;
  int64_t most = INT64_MIN;
  for (unsigned lane = first; lane < first + count; ++lane)
    std::tie(least, most) = std::pair(std::min(least, shape_.step(lane)), std::max(most, shape_.step(lane)));
  const auto span = static_cast<unsigned>((most - least + form_.size()) / bytes);
  if (span <= 4 * count && (span & (span - 1)) == 0) {
    llvm::SmallVector<int, 16> order;
    for (unsigned lane = first; lane < first + count; ++lane)
      order.push_back(static_cast<int>((shape_.step(lane) - least) / bytes + n));
    return b_.CreateShuffleVector(
        loadData(llvm::FixedVectorType::get(elementType(), span), e_.signedAt(rows[first / shape_.rowLanes()], least)),
        order);
  }
  if (count > 8)
    return llvm::concatenateVectors(
        b_, {loadLanes(rows, first, count / 2, n), loadLanes(rows, first + count / 2, count / 2, n)});
  V gathered = llvm::PoisonValue::get(llvm::FixedVectorType::get(elementType(), count));
  for (unsigned k = 0; k < count; ++k)
    gathered = b_.CreateInsertElement(gathered,
                                      loadData(elementType(), e_.signedAt(laneAddress(rows, first + k), n * bytes)), k);
  return gathered;
}

void Mover::loadRegular(const Parts& rows) {
  const bool isFlat = shape_.flatRows() == shape_.rows;
  const unsigned count = std::min(e_.width, shape_.rowLanes());
  for (unsigned n = 0; n < form_.data.size(); ++n) {
    Value value{isFlat ? Shape::flat(32, shape_.rows) : Shape::varying(), {}};
    for (size_t row = 0; isFlat && row < rows.size(); ++row)
      value.parts.push_back(loadData(elementType(), e_.signedAt(rows[row], int64_t{n} * form_.elementBytes())));
    for (unsigned first = 0; !isFlat && first < kWarpSize; first += e_.width) {
      V part = loadLanes(rows, first, count, n);
      value.parts.push_back(
          count == e_.width ? part : llvm::concatenateVectors(b_, {part, loadLanes(rows, first + count, count, n)}));
    }
    e_.write(form_.data[n], std::move(value), ptx::isSigned(form_.type));
  }
}

/// Each lane's address, from that of lane 0.
Mover::Cells Mover::cellsOf(const Parts& rows) {
  Value value{shape_, {}};
  for (V row : rows)
    value.parts.push_back(
        b_.CreateSub(b_.CreatePtrToInt(row, b_.getInt64Ty()), b_.CreatePtrToInt(rows[0], b_.getInt64Ty())));
  return {rows[0], e_.vectorsOf(value), b_.getInt8Ty()};
}

/// A store for each of 32 lanes, straight from its place in a vector.
void Mover::storeEach(const Parts& rows, const std::vector<Value>& sources) {
  std::vector<Parts> vectors;
  for (const Value& source : sources) vectors.push_back(e_.vectorsOf(source));
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    for (unsigned n = 0; n < vectors.size(); ++n) {
      storeData(b_.CreateExtractElement(vectors[n][lane / e_.width], lane % e_.width),
                e_.at(laneAddress(rows, lane), uint64_t{n} * form_.elementBytes()));
    }
  }
}

void Mover::storeRegular(const Parts& rows, const std::vector<Value>& sources) {
  const auto isUniform = [](const Value& value) { return value.shape.isUniform(); };
  if (shape_.isUniform() && !e_.instruction().isGuarded() && std::ranges::all_of(sources, isUniform)) {
    for (unsigned n = 0; n < sources.size(); ++n)
      storeData(sources[n].parts[0], e_.at(rows[0], uint64_t{n} * form_.elementBytes()));
    return;
  }
  const unsigned count = std::min(e_.width, shape_.rowLanes());
  bool isDense = true;
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    isDense &= lane % count == 0 || shape_.step(lane) - shape_.step(lane - 1) == form_.size();
  if (!isDense) return e_.choose(isFull(), [&] { storeEach(rows, sources); }, [&] { byLane(cellsOf(rows), sources); });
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
  e_.choose(isFull(), storeAll, [&] {
    if (sources.size() > 1 || form_.elementBytes() < 4) return byLane(cellsOf(rows), sources);
    const Parts truths = e_.truthsOf(e_.guarded);
    forEachRun([&](V run, V to, unsigned first, llvm::ArrayRef<int> own) {
      V chosen = b_.CreateShuffleVector(truths[first / e_.width], own);
      // AVX2's masked store is slow, and no other worker can see shared memory.
      if (form_.place != Place::Global && e_.width == 8)
        return storeData(b_.CreateSelect(chosen, run, loadData(run->getType(), to)), to);
      b_.CreateMaskedStore(run, to, llvm::Align(1), chosen);
    });
  });
}

/// The offsets are one operation more than the addresses, so the Locator has seen any indices, and bounded them.
Mover::Cells Mover::cellsOf(V origin, const Parts& offsets) {
  std::optional<Indexed> indexed = Indexed::of(b_, offsets, Indexed::kDepth + 1);
  if (!indexed) return {origin, offsets, b_.getInt8Ty()};
  for (V& index : indexed->indices) index = b_.CreateMul(index, integer(index, indexed->scale / indexed->unit()));
  return {e_.at(origin, indexed->base), indexed->indices, b_.getIntNTy(8 * static_cast<unsigned>(indexed->unit())),
          indexed->scale};
}

V Mover::cellAt(const Cells& cells, V lane) {
  llvm::Type* type = cells.indices[0]->getType()->getScalarType();
  llvm::LoadInst* index = e_.load(type, b_.CreateGEP(type, e_.scratch(0), lane));
  index->setVolatile(llvm::isa<llvm::Constant>(lane));  // Or LLVM extracts each from its vector, which costs more.
  return b_.CreateGEP(cells.unit, cells.origin, index);
}

void Mover::gather(const Cells& cells) {
  const Parts truths = e_.truthsOf(e_.guarded);
  llvm::Type* type = e_.vectorOf(elementType());
  Value value{Shape::varying(), {}};
  for (unsigned part = 0; part < e_.vectors(); ++part) {
    value.parts.push_back(b_.CreateMaskedGather(type, b_.CreateGEP(cells.unit, cells.origin, cells.indices[part]),
                                                llvm::Align(4), truths[part], llvm::Constant::getNullValue(type)));
  }
  e_.write(form_.data[0], std::move(value), ptx::isSigned(form_.type));
}

/// Puts the indices where `cellAt` finds them. Idle lanes get that of the first lane that is not, so all may load.
void Mover::spreadSafely(const Cells& cells) {
  e_.storeVectors(cells.indices, e_.scratch(0));
  if (llvm::isa<llvm::Constant>(e_.guarded)) return;
  e_.choose(
      isFull(), [] {},
      [&] {
        llvm::Type* type = cells.indices[0]->getType()->getScalarType();
        V leader = b_.CreateVectorSplat(e_.width,
                                        e_.load(type, b_.CreateGEP(type, e_.scratch(0), e_.firstLaneOf(e_.guarded))));
        Parts safe = e_.truthsOf(e_.guarded);
        for (unsigned n = 0; n < safe.size(); ++n) safe[n] = b_.CreateSelect(safe[n], cells.indices[n], leader);
        e_.storeVectors(safe, e_.scratch(0));
      });
}

/// A load for each lane, straight into its place in a vector.
void Mover::loadEach(const Cells& cells) {
  spreadSafely(cells);
  std::vector<Parts> elements(form_.data.size(),
                              Parts(e_.vectors(), llvm::PoisonValue::get(e_.vectorOf(elementType()))));
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    V cell = cellAt(cells, b_.getInt32(lane));
    for (unsigned n = 0; n < form_.data.size(); ++n) {
      V& part = elements[n][lane / e_.width];
      part = b_.CreateInsertElement(part, e_.load(elementType(), e_.at(cell, uint64_t{n} * form_.elementBytes())),
                                    lane % e_.width);
    }
  }
  for (unsigned n = 0; n < form_.data.size(); ++n)
    e_.write(form_.data[n], {Shape::varying(), elements[n]}, ptx::isSigned(form_.type));
}

/// A loop over the active lanes, in order.
void Mover::byLane(const Cells& cells, const std::vector<Value>& sources) {
  e_.storeVectors(cells.indices, e_.scratch(0));
  for (unsigned n = 0; n < sources.size(); ++n) {
    if (!sources[n].shape.isUniform()) e_.storeVectors(e_.vectorsOf(sources[n]), e_.scratch(n + 1));
  }
  const auto visit = [&](V lane) {
    V cell = cellAt(cells, lane);
    for (unsigned n = 0; n < form_.data.size(); ++n) {
      V own = b_.CreateGEP(elementType(), e_.scratch(n + 1), lane);
      V element = e_.at(cell, uint64_t{n} * form_.elementBytes());
      if (sources.empty()) {
        e_.store(loadData(elementType(), element), own);
      } else {
        storeData(sources[n].shape.isUniform() ? sources[n].parts[0] : e_.load(elementType(), own), element);
      }
    }
  };
  e_.forEachLane(e_.guarded, visit, form_.data.size() == 1);
  for (unsigned n = 0; sources.empty() && n < form_.data.size(); ++n) {
    e_.write(form_.data[n], {Shape::varying(), e_.loadVectors(elementType(), e_.scratch(n + 1))},
             ptx::isSigned(form_.type));
  }
}

}  // namespace cudaemu::emulator::jit
