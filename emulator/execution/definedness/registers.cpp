// How undefined bits pass from register to register, and when that is a use.

#include <algorithm>
#include <utility>

#include "emulator/execution/block.h"
#include "emulator/execution/definedness/undefined_values.h"
#include "emulator/execution/grid.h"
#include "emulator/program/flow.h"
#include "emulator/tool/views.h"

namespace cudaemu::emulator {
namespace {

using ptx::Family;
using ptx::Opcode;
using ptx::Operand;
using Kind = Operand::Kind;
using Use = UndefinedUse::Kind;

WideBits bitsOfRegister(const Warp& warp, const Operand& operand) {
  const ptx::Type type = warp.frame().routine->routine->code.registerTypes[operand.index];
  return type == ptx::Type::B128 ? kAllBits : lowBitsOf(ptx::bitsOf(type));
}

/// Whether its ops read the undefined bits of its sources, which its results may replace, and set those of its results.
bool followsItself(Opcode opcode) {
  return opcode == Opcode::Mma || opcode == Opcode::WmmaMma || opcode == Opcode::WgmmaMmaAsync ||
         opcode == Opcode::Movmatrix;
}

/// The lanes of a `cp.async` that only fill with zeros, and so make no use of their source's address.
Mask lanesThatOnlyFill(const Warp& warp, const ptx::Instruction& copy) {
  if (copy.operands.size() < (copy.mnemonic->has("L2::cache_hint") ? 5U : 4U)) return 0;
  const Operand& size = copy.operands[3];
  const uint64_t none = size.is(Kind::Register) && bitsOfRegister(warp, size) == 1 ? 1 : 0;
  Mask lanes = 0;
  for (const unsigned lane : LanesOf{warp.active}) lanes |= valueIn(warp, size, lane) == none ? laneBit(lane) : 0;
  return lanes;
}

}  // namespace

void Undefined::merge(const Undefined& part, WideBits added) {
  if (added == 0) return;
  if (bits == 0) origin = part.origin;
  origin.isComputed |= part.origin.isComputed;
  origin.isMultiplied |= part.origin.isMultiplied;
  bits |= added;
}

Mask UndefinedValues::lanesOf(const Operand& operand) const {
  return operand.is(Kind::Register) ? lanesOf(keyOf(operand.index)) : 0;
}

Mask UndefinedValues::lanesOf(Key key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? 0 : found->second.lanes;
}

Undefined UndefinedValues::get(Key key, unsigned lane) const {
  const auto found = values_.find(key);
  return found != values_.end() && hasLane(found->second.lanes, lane) ? found->second.byLane[lane] : Undefined{};
}

Undefined UndefinedValues::get(const Operand& operand, unsigned lane) const {
  return operand.is(Kind::Register) ? get(keyOf(operand.index), lane) : Undefined{};
}

void UndefinedValues::set(Key key, unsigned lane, const Undefined& value) {
  if (value.bits == 0) return define(key, laneBit(lane));
  Value& all = values_[key];
  all.lanes |= laneBit(lane);
  all.byLane[lane] = value;
  if (!warp_.holdsUndefined) warp_.holdUndefined();
}

void UndefinedValues::set(const Operand& operand, unsigned lane, Undefined value) {
  if (!operand.is(Kind::Register)) return;
  value.bits &= bitsOfRegister(warp_, operand);
  set(keyOf(operand.index), lane, value);
}

UndefinedLanes UndefinedValues::get(const Operand& operand) const {
  UndefinedLanes values{};
  if (lanesOf(operand) == 0) return values;
  const Value& all = values_.at(keyOf(operand.index));
  for (const unsigned lane : LanesOf{all.lanes}) values[lane] = all.byLane[lane];
  return values;
}

void UndefinedValues::set(const Operand& operand, const UndefinedLanes& values) {
  if (!operand.is(Kind::Register)) return;
  const WideBits held = bitsOfRegister(warp_, operand);
  Mask spoilt = 0;
  for (const unsigned lane : LanesOf{warp_.active}) spoilt |= (values[lane].bits & held) != 0 ? laneBit(lane) : 0;
  if (spoilt != 0) {
    Value& all = values_[keyOf(operand.index)];
    all.lanes |= spoilt;
    for (const unsigned lane : LanesOf{spoilt}) all.byLane[lane] = {values[lane].bits & held, values[lane].origin};
    if (!warp_.holdsUndefined) warp_.holdUndefined();
  }
  define(keyOf(operand.index), warp_.active & ~spoilt);
}

void UndefinedValues::define(const Operand& operand) {
  if (operand.is(Kind::Register)) define(keyOf(operand.index), warp_.active);
}

void UndefinedValues::spoil(const Operand& operand, unsigned lane, const Undefined& part, WideBits bits) {
  Undefined value = get(operand, lane);
  value.merge(part, bits);
  set(operand, lane, value);
}

void UndefinedValues::define(Key key, Mask lanes) {
  const auto found = values_.find(key);
  if (found != values_.end() && (found->second.lanes &= ~lanes) == 0) values_.erase(found);
}

void UndefinedValues::report(const UndefinedUse& use) const {
  if (warp_.launch().screen() != nullptr) return warp_.abandonTrial();
  for (const auto& observer : warp_.launch().observers()) observer->onUndefinedUse(warp_, use);
}

/// The value counts as defined afterwards, so that one bug makes one finding.
void UndefinedValues::use(const Operand& operand, Mask lanes, Use kind, const Site& site) {
  for (const Operand& element : operand.elements) use(element, lanes, kind, site);
  if (!operand.is(Kind::Register)) return;
  for (const unsigned lane : LanesOf{lanes & lanesOf(keyOf(operand.index))})
    report({kind, &site, lane, get(operand, lane).origin});
  define(keyOf(operand.index), lanes);
}

void UndefinedValues::dropDead(const Site& site) {
  if (std::exchange(routine_, warp_.frame().routine) != routine_) flow_ = &flowOf(warp_.launch().program(), *routine_);
  const uint32_t position = positionOf(warp_, site);
  const ptx::BlockId block = flow_->cfg.blockAt[position];
  const Opcode opcode = site.instruction->opcode();
  const bool leaves = (opcode == Opcode::Ret || opcode == Opcode::Exit) && !site.instruction->isGuarded();
  if (!leaves && flow_->cfg.blocks[block].begin != position) return;
  for (auto value = values_.lower_bound(keyOf(0)); value != values_.end() && value->first.first == &warp_.frame();) {
    if (leaves || !std::ranges::binary_search(flow_->liveness.liveIn(block), value->first.second))
      value->second.lanes &= ~warp_.active;
    value = (value->second.lanes & warp_.alive()) == 0 ? values_.erase(value) : std::next(value);
  }
}

void UndefinedValues::compute(const ptx::Instruction& instruction, Mask lanes) {
  const std::span<const Operand> results = instruction.operands[0].members();
  const std::span<const Operand> sources = std::span(instruction.operands).subspan(1);
  const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
  const unsigned width = mnemonic.types.empty() ? 64 : ptx::bitsOf(mnemonic.types[0]);
  for (const unsigned lane : LanesOf{lanes}) {
    std::array<KnownBits, 4> known{};
    WideBits packed = 0;
    Undefined all;
    for (size_t n = 0; n < sources.size(); ++n) {
      const std::span<const Operand> parts = sources[n].members();
      packed = 0;
      for (size_t part = 0; part < parts.size(); ++part) {
        const Undefined own = get(parts[part], lane);
        packed |= own.bits << part * (width / parts.size());
        const bool isChosen = mnemonic.opcode != Opcode::Selp || n == 2 || n != valueIn(warp_, sources[2], lane);
        if (isChosen) all.merge(own, own.bits);
      }
      if (n < known.size()) known[n] = {valueIn(warp_, sources[n], lane), static_cast<uint64_t>(packed)};
    }
    std::optional<WideBits> moved = packed;
    if (mnemonic.opcode != Opcode::Mov) moved = movedUndefined(instruction, known);
    const bool isScaled = (mnemonic.opcode == Opcode::Shl || mnemonic.opcode == Opcode::Shr) && known[1].value % 8 != 0;
    all.origin.isComputed |= !moved || isScaled;
    const WideBits bits = moved ? *moved : computedUndefined(mnemonic, known, static_cast<uint64_t>(all.bits));
    for (size_t n = 0; n < results.size(); ++n)
      set(results[n], lane, {bits >> (moved ? n * (width / results.size()) : n), all.origin});
  }
}

void UndefinedValues::moveParameter(const Site& site, Mask lanes) {
  const bool loads = site.instruction->opcode() == Opcode::Ld;
  const Operand& address = site.instruction->operands[loads ? 1 : 0];
  if (address.elements.empty() || !address.elements[0].is(Kind::Local) ||
      !site.routine->livesInFrame(address.elements[0].index) || site.mnemonic().types.empty())
    return;
  const ptx::Type type = site.mnemonic().types[0];
  const uint32_t size = ptx::bytesOf(type);
  uint32_t at = warp_.frame().base + static_cast<uint32_t>(site.routine->addresses[address.elements[0].index]) +
                static_cast<uint32_t>(address.value);
  for (const Operand& element : site.instruction->operands[loads ? 0 : 1].members()) {
    for (const unsigned lane : LanesOf{lanes}) {
      Undefined value = loads ? Undefined{} : get(element, lane);
      for (uint32_t done = 0; done < size; done += 4) {
        const Key key{nullptr, (at + done) / 4};
        const uint64_t field = lowBitsOf(uint64_t{8} * std::min(size, 4U)) << at % 4 * 8;
        Undefined word = get(key, lane);
        if (loads) value.merge(word, (word.bits & field) >> at % 4 * 8 << done * 8);
        word.bits &= ~field;
        if (!loads) word.merge(value, value.bits >> done * 8 << at % 4 * 8 & field);
        set(key, lane, word);
      }
      if (loads) set(element, lane, {extendUndefined(value.bits, type), value.origin});
    }
    at += size;
  }
}

void UndefinedValues::pass(uint32_t to, uint32_t from, uint32_t bytes, Mask lanes) {
  for (uint32_t word = 0; word * 4 < bytes; ++word) {
    const Key source{nullptr, from / 4 + word};
    const Key target{nullptr, to / 4 + word};
    define(target, lanes);
    for (const unsigned lane : LanesOf{lanes & lanesOf(source)}) set(target, lane, get(source, lane));
    define(source, lanes);
  }
}

void UndefinedValues::useOperands(const Site& site, Mask lanes) {
  const ptx::Instruction& instruction = *site.instruction;
  const Opcode opcode = instruction.opcode();
  const bool isAtomic =
      opcode == Opcode::Atom ? !instruction.mnemonic->has("exch") : instruction.hasEffect(ptx::kReduces);
  for (const Operand& operand : std::span(instruction.operands).subspan(instruction.hasDestination() ? 1 : 0)) {
    if (opcode == Opcode::CpAsync && &operand == &instruction.operands[1]) {
      use(operand, lanes & ~lanesThatOnlyFill(warp_, instruction), Use::Address, site);
      continue;
    }
    if (operand.is(Kind::Address)) use(operand, lanes, Use::Address, site);
    if (ptx::factsOf(opcode).family == Family::Control) use(operand, lanes, Use::Branch, site);
    if (isAtomic) use(operand, lanes, Use::Atomic, site);
    // The size of a copy, and the descriptor of a matrix, say which bytes are touched.
    const bool isDescriptor = opcode == Opcode::WgmmaMmaAsync && operand.is(Kind::Register) &&
                              bitsOfRegister(warp_, operand) == lowBitsOf(64);
    const bool isOfTensorCore = instruction.hasEffect(ptx::kTensorMemory) && opcode != Opcode::Tcgen05St;
    if (isDescriptor || isOfTensorCore || opcode == Opcode::CpAsync || instruction.hasEffect(ptx::kBulk))
      use(operand, lanes, Use::Address, site);
  }
}

void UndefinedValues::step(const Site& site) {
  endDetours(site);
  dropDead(site);
  warp_.holdsUndefined = !values_.empty() || !detours_.empty();
  const ptx::Instruction& instruction = *site.instruction;
  if (instruction.isGuarded())
    use(Operand::ofRegister(instruction.guard), warp_.active & ~beginDetour(site), Use::Branch, site);
  const Mask lanes = executingLanes(warp_, instruction);
  const Opcode opcode = instruction.opcode();
  useOperands(site, lanes);
  if (followsItself(opcode)) return;

  registers_.clear();
  instruction.collectUses(registers_);
  Mask spoilt = 0;
  for (const ptx::RegisterId id : registers_) spoilt |= lanes & lanesOf(keyOf(id));
  const bool isFollowed = !offer(site, lanes) && instruction.hasDestination() &&
                          !instruction.hasEffect(ptx::kReads | ptx::kWrites) &&
                          ptx::factsOf(opcode).family != Family::Control;
  if (!isFollowed) spoilt = 0;
  if (spoilt != 0) compute(instruction, spoilt);
  registers_.clear();
  instruction.collectDefinitions(registers_);
  for (const ptx::RegisterId id : registers_) define(keyOf(id), lanes & ~spoilt);
  if ((opcode == Opcode::Ld || opcode == Opcode::St) && instruction.mnemonic->space() == ptx::Space::Param)
    moveParameter(site, lanes);
}

UndefinedOrigin UndefinedValues::originHere(const Site& site, unsigned lane) const {
  return {.site = &site,
          .path = warp_.frame().path,
          .block = warp_.block.index(),
          .thread = static_cast<uint16_t>(warp_.index * kWarpSize + lane)};
}

}  // namespace cudaemu::emulator
