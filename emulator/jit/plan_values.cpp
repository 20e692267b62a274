// What a Plan knows of values: their shapes, their NaNs and where pointers come from.

#include <algorithm>
#include <utility>

#include "emulator/execution/grid.h"
#include "emulator/jit/plan.h"
#include "emulator/program/register_map.h"
#include "ptx/parser/constants.h"

namespace cudaemu::emulator::jit {
namespace {

using Kind = ptx::Operand::Kind;
using Variable = FlatCode::Variable;
using ptx::Family;
using ptx::Opcode;
using ptx::SpecialKind;
using ptx::Type;

unsigned laneBits(Type type) { return widthOf(type) == Width::Double ? 64 : 32; }

/// Whether the result depends on nothing but the lane's own operands.
bool isPure(const ptx::Instruction& instruction) {
  const Opcode opcode = instruction.opcode();
  if (opcode == Opcode::Addc || opcode == Opcode::Subc || opcode == Opcode::Madc) return false;
  const Family family = ptx::factsOf(opcode).family;
  return family <= Family::Move || family == Family::Video;
}

}  // namespace

void Plan::findThreadShapes() {
  const uint64_t threads = block.volume();
  for (unsigned axis = 0; axis < 3; ++axis) {
    if (isByThread) threadShapes_[axis] = Shape::flat(32);
    for (uint64_t first = 0; first < threads && !isByThread; first += kWarpSize) {
      Shape shape = Shape::constant(0, 32);
      for (unsigned lane = 0; lane < kWarpSize; ++lane) {
        // The lanes past the end of a block of one row may as well continue it.
        shape.offsets[lane] = threads == block.x ? (axis == 0 ? first + lane : 0) : block.locate(first + lane)[axis];
      }
      threadShapes_[axis] = join(threadShapes_[axis], shape);
    }
  }
}

Shape Plan::specialShape(ptx::SpecialRegister special) const {
  switch (special.kind) {
    case SpecialKind::Tid: return special.component < 3 ? threadShapes_[special.component] : Shape::constant(0, 32);
    case SpecialKind::Ntid: return Shape::constant(block[special.component], 32);
    case SpecialKind::Laneid: return laneShape();
    default: {
      const bool isLaneMask = special.kind >= SpecialKind::LanemaskEq && special.kind <= SpecialKind::LanemaskGt;
      return isLaneMask && !isByThread ? Shape::varying() : Shape::flat(32);
    }
  }
}

Shape Plan::laneShape() const {
  if (isByThread) return Shape::flat(32);
  Shape shape = Shape::constant(0, 32);
  for (unsigned lane = 0; lane < kWarpSize; ++lane) shape.offsets[lane] = lane;
  return shape;
}

uint64_t Plan::addressOf(const ptx::Operand& variable) const {
  const FlatCode::Variable* own = flat.variableOf(variable);
  if (own != nullptr && own->isInFrame()) return own->offset + static_cast<uint64_t>(variable.value);
  ptx::Operand declared = variable;
  if (own != nullptr) declared.index = own->index;
  const Routine& routine = *flat.instances[own == nullptr ? 0 : own->instance].routine->routine;
  return program.kernel->addressOf(routine, declared).value_or(0);
}

/// The frame of a called function may begin at any multiple of 16.
Shape Plan::addressShape(const ptx::Operand& variable, unsigned bits) const {
  const Shape offset = Shape::constant(addressOf(variable), bits);
  const FlatCode::Variable* own = flat.variableOf(variable);
  return !isKernel && own != nullptr && own->isInFrame() ? add(Shape::flat(bits, 1, 4), offset) : offset;
}

Shape Plan::shapeOf(const ptx::Operand& operand, Type type) const {
  const unsigned bits = laneBits(type);
  switch (operand.kind) {
    case Kind::Register: {
      const Shape& shape = shapes_[operand.index];
      return shape.bits > bits ? truncate(shape) : shape;
    }
    case Kind::Special: {
      const Shape shape = specialShape(operand.special());
      return bits == 32 || !shape.isRegular() ? shape : shape.isUniform() ? Shape::flat(64) : Shape::varying();
    }
    case Kind::Global:
    case Kind::Local: return addressShape(operand, bits);
    case Kind::Integer:
    case Kind::Float32:
    case Kind::Float64: return Shape::constant(ptx::bitsAs(operand, type), bits);
    default: return Shape::flat(bits);
  }
}

/// The shapes that 32-bit and 64-bit integer instructions keep regular.
Shape Plan::integerShape(const ptx::Instruction& instruction) const {
  const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
  const Type type = mnemonic.types.back();
  const bool isWide = mnemonic.has("wide");
  const bool isPlain = mnemonic.modifiers.size() == (isWide || mnemonic.has("lo") || mnemonic.has("to") ? 1 : 0);
  const bool isScalar =
      std::ranges::all_of(instruction.operands, [](const ptx::Operand& operand) { return operand.elements.empty(); });
  const auto isWhole = [&](Type each) {
    return (each >= Type::B32 && each <= Type::B64) || each == Type::U32 || each == Type::U64 || each == Type::S32 ||
           each == Type::S64;
  };
  if (!isPlain || !isScalar || !std::ranges::all_of(mnemonic.types, isWhole)) return Shape::varying();

  const unsigned bits = laneBits(type);
  const auto source = [&](size_t n) { return shapeOf(instruction.operands[n], type); };
  const auto factor = [&](size_t n) { return isWide ? extend(source(n), ptx::isSigned(type)) : source(n); };
  const auto count = [&]() -> std::optional<unsigned> {
    const Shape shape = shapeOf(instruction.operands[2], Type::U32);
    return shape.isConstant() && shape.isUniform() && shape.offsets[0] < bits ? std::optional(shape.offsets[0])
                                                                              : std::nullopt;
  };
  const Shape minusOne = Shape::constant(~uint64_t{0}, bits);
  switch (instruction.opcode()) {
    case Opcode::Mov: return source(1);
    case Opcode::Cvta:
      return add(
          source(1),
          Shape::constant(mnemonic.has("to") ? 0 - windowOf(mnemonic.space()) : windowOf(mnemonic.space()), bits));
    case Opcode::Add: return add(source(1), source(2));
    case Opcode::Sub: return add(source(1), multiply(source(2), minusOne));
    case Opcode::Neg: return multiply(source(1), minusOne);
    case Opcode::Not: return add(multiply(source(1), minusOne), minusOne);
    case Opcode::Mul: return multiply(factor(1), factor(2));
    case Opcode::Mad:
      return add(multiply(factor(1), factor(2)), shapeOf(instruction.operands[3], isWide ? Type::B64 : type));
    case Opcode::Shl:
      return count() ? multiply(source(1), Shape::constant(uint64_t{1} << *count(), bits)) : Shape::varying();
    case Opcode::Shr: return count() ? shiftRight(source(1), *count(), ptx::isSigned(type)) : Shape::varying();
    case Opcode::And: return combine(Bitwise::And, source(1), source(2));
    case Opcode::Or: return combine(Bitwise::Or, source(1), source(2));
    case Opcode::Xor: return combine(Bitwise::Xor, source(1), source(2));
    case Opcode::Cvt: {
      const unsigned to = laneBits(mnemonic.types[0]);
      return to == bits ? source(1) : to < bits ? truncate(source(1)) : extend(source(1), ptx::isSigned(type));
    }
    default: return Shape::varying();
  }
}

/// A flat result's `bits` are for the caller to set.
Shape Plan::resultShape(uint32_t position) const {
  const ptx::Instruction& instruction = code.instructions[position];
  const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
  unsigned rows = 1;
  bool isFlat = true;
  bool isUnset = false;
  const auto visit = [&](const auto& self, const ptx::Operand& operand) -> void {
    const Shape shape = operand.is(Kind::Register) ? shapes_[operand.index] : shapeOf(operand, Type::B32);
    isUnset |= shape.kind == Shape::Kind::Unset;
    isFlat &= shape.flatRows().has_value();
    rows = std::max(rows, shape.flatRows().value_or(1));
    for (const ptx::Operand& element : operand.elements) self(self, element);
  };
  for (const ptx::Operand& operand : std::span(instruction.operands).subspan(1)) visit(visit, operand);

  // Each lane has its own local memory, and a generic address may lead there.
  const bool isKernelParameter = mnemonic.space() == ptx::Space::Param && instruction.opcode() == Opcode::Ld &&
                                 !instruction.operands[1].elements.empty() &&
                                 (instruction.operands[1].elements[0].is(Kind::Local)
                                      ? flat.names(instruction.operands[1].elements[0], Variable::Kind::KernelParameter)
                                      : site(position).routine->code.isKernel);
  const bool isCommon = mnemonic.space() == ptx::Space::Global || mnemonic.space() == ptx::Space::Shared ||
                        mnemonic.space() == ptx::Space::Const;
  const bool loadsAlike =
      (instruction.opcode() == Opcode::Ld || instruction.opcode() == Opcode::Ldu) && (isCommon || isKernelParameter);
  if (!isPure(instruction) && !loadsAlike) return isByThread ? Shape::flat(32) : Shape::varying();
  if (isUnset) return {};
  const ptx::Operand& result = instruction.operands[0];
  if (!loadsAlike && !mnemonic.types.empty() && result.is(Kind::Register) &&
      treatments_[position] == Treatment::Ordinary) {
    const Shape shape = integerShape(instruction);
    if (shape.isRegular() && shape.bits == laneBits(code.registerTypes[result.index])) return shape;
  }
  return isFlat ? Shape::flat(32, rows) : Shape::varying();
}

bool Plan::spreadShapes() {
  bool changed = false;
  std::vector<ptx::RegisterId> results;
  for (uint32_t position = 0; position < code.instructions.size(); ++position) {
    results.clear();
    code.instructions[position].collectDefinitions(results);
    if (std::ranges::all_of(results, [&](ptx::RegisterId id) { return shapes_[id].isVarying(); })) continue;
    const Shape computed = resultShape(position);
    for (const ptx::RegisterId id : results) {
      const Type type = code.registerTypes[id];
      Shape shape = computed;
      if (shape.isRegular() && shape.bits != laneBits(type)) shape = Shape::flat(laneBits(type), shape.rows);
      const bool hasNoRows = widthOf(type) == Width::Quad || (type == Type::Pred && shape.rows > 1);
      if (hasNoRows || (!slot(id).isConstant() && mustBlend(position, id))) shape = Shape::varying();
      shape = join(shapes_[id], shape);
      changed |= std::exchange(shapes_[id], shape) != shape;
    }
  }
  return changed;
}

void Plan::findCanonical() {
  canonical_ = livesInFrame_;
  canonical_.flip();
  const auto passes = [&](const ptx::Operand& operand) {
    if (operand.is(Kind::Float32)) return (operand.value & 0x7fffffff) <= 0x7f800000;
    return operand.is(Kind::Register) && canonical_[operand.index];
  };
  std::vector<ptx::RegisterId> results;
  for (bool changed = true; std::exchange(changed, false);) {
    for (const ptx::Instruction& instruction : code.instructions) {
      const Opcode opcode = instruction.opcode();
      bool isCanonical = instruction.mnemonic->types == std::vector{Type::F32};
      if (opcode == Opcode::Mov || opcode == Opcode::Selp) {
        isCanonical = isCanonical && passes(instruction.operands[1]) &&
                      (opcode == Opcode::Mov || passes(instruction.operands[2]));
      } else {
        isCanonical &= ptx::factsOf(opcode).family == Family::Arithmetic && opcode != Opcode::Copysign;
      }
      results.clear();
      instruction.collectDefinitions(results);
      for (const ptx::RegisterId id : results) {
        changed |= canonical_[id] && !isCanonical;
        canonical_[id] = canonical_[id] && isCanonical;
      }
    }
  }
}

std::optional<Anchor> Plan::anchorOf(const ptx::Operand& operand) const {
  if (operand.is(Kind::Register)) return anchorOf_[operand.index];
  if (flat.names(operand, Variable::Kind::Addressable))
    return Anchor{Anchor::Kind::Local, flat.variableOf(operand)->instance};
  if (!operand.is(Kind::Global) && !flat.names(operand, Variable::Kind::Elsewhere)) return std::nullopt;
  const uint64_t address = addressOf(operand) - static_cast<uint64_t>(operand.value);
  return Anchor{address < kSharedLimit ? Anchor::Kind::Shared : Anchor::Kind::Variable, address};
}

bool Plan::mayLeadTo(const Anchor& anchor, Place place, uint32_t position) const {
  if (anchor.kind == Anchor::Kind::Local)
    return place == Place::Local && flat.encloses(static_cast<uint32_t>(anchor.value), instanceAt(position));
  return place == (anchor.kind == Anchor::Kind::Shared ? Place::Shared : Place::Global);
}

void Plan::findAnchors() {
  anchorOf_.resize(code.registerTypes.size());
  std::vector<bool> isMixed(code.registerTypes.size());
  for (const ptx::Instruction& instruction : code.instructions) {
    if (!instruction.hasDestination() || !instruction.operands[0].is(Kind::Register)) continue;
    const auto& operands = instruction.operands;
    std::optional<Anchor> anchor;
    switch (instruction.opcode()) {
      case Opcode::Ld:
        if (const ptx::Operand& from = operands[1]; from.is(Kind::Address) &&
                                                    flat.names(from.elements[0], Variable::Kind::KernelParameter) &&
                                                    widthOf(code.registerTypes[operands[0].index]) == Width::Double) {
          anchor = {Anchor::Kind::Number,
                    flat.variableOf(from.elements[0])->offset + static_cast<uint64_t>(from.value)};
        }
        break;
      case Opcode::Cvta:
        anchor = anchorOf(operands[1]);
        if (anchor && anchor->kind == Anchor::Kind::Number) anchor->kind = Anchor::Kind::Parameter;
        break;
      case Opcode::Mov:
      case Opcode::Cvt:
      case Opcode::Sub: anchor = anchorOf(operands[1]); break;
      case Opcode::Add: anchor = std::max(anchorOf(operands[1]), anchorOf(operands[2])); break;
      case Opcode::Mad: anchor = anchorOf(operands[3]); break;
      default: break;
    }
    const ptx::RegisterId id = operands[0].index;
    if (anchor && anchorOf_[id] && anchor != anchorOf_[id]) isMixed[id] = true;
    if (anchor || isMixed[id]) anchorOf_[id] = isMixed[id] ? std::nullopt : anchor;
  }
  for (const ptx::Instruction& instruction : code.instructions) {
    for (const ptx::Operand& operand : instruction.operands) {
      const auto anchor = operand.is(Kind::Address) ? anchorOf(operand.elements[0]) : std::nullopt;
      if (anchor && anchor->kind < Anchor::Kind::Shared && std::ranges::count(anchors, *anchor) == 0)
        anchors.push_back(*anchor);
    }
  }
}

}  // namespace cudaemu::emulator::jit
