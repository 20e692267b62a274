// How undefined bits pass from register to register, and when that is a use.

#include <algorithm>
#include <utility>

#include "emulator/execution/block.h"
#include "emulator/execution/definedness/bit_rules.h"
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

/// Among the parameter words: what each lane brought to a shuffle.
constexpr uint32_t kOffered = UINT32_MAX;

void merge(Undefined& into, const Undefined& part, uint64_t bits) {
  if (bits == 0) return;
  const bool isComputed = (into.bits != 0 && into.origin.isComputed) || part.origin.isComputed;
  if (into.bits == 0) into.origin = part.origin;
  into.origin.isComputed = isComputed;
  into.bits |= bits;
}

/// The bits of a computed result that `undefined` sources spoil.
uint64_t spoiltBits(const ptx::Mnemonic& mnemonic, uint64_t undefined, unsigned lane) {
  if (mnemonic.opcode == Opcode::Vote && mnemonic.has("ballot")) return laneBit(lane);
  if (mnemonic.opcode == Opcode::Xor || mnemonic.opcode == Opcode::Not || mnemonic.opcode == Opcode::Lop3)
    return undefined;
  if (ptx::factsOf(mnemonic.opcode).family == Family::Arithmetic && std::ranges::any_of(mnemonic.types, ptx::isPacked))
    return ((undefined & 0xffff) != 0 ? 0xffff : 0) | (undefined >> 16 != 0 ? 0xffff0000 : 0);
  return ~uint64_t{0};
}

}  // namespace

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
  const unsigned width = ptx::bitsOf(warp_.frame().routine->routine->code.registerTypes[operand.index]);
  value.bits &= width > 64 ? 0 : lowBitsOf(width);
  set(keyOf(operand.index), lane, value);
}

void UndefinedValues::define(Key key, Mask lanes) {
  const auto found = values_.find(key);
  if (found != values_.end() && (found->second.lanes &= ~lanes) == 0) values_.erase(found);
}

void UndefinedValues::report(const UndefinedUse& use) const {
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
  const unsigned width = mnemonic.types.empty() ? 64 : std::min(64U, ptx::bitsOf(mnemonic.types[0]));
  for (const unsigned lane : LanesOf{lanes}) {
    std::array<KnownBits, 4> known{};
    Undefined all;
    for (size_t n = 0; n < sources.size(); ++n) {
      const std::span<const Operand> parts = sources[n].members();
      for (size_t part = 0; part < parts.size(); ++part) {
        const Undefined own = get(parts[part], lane);
        if (n < known.size()) known[n].undefined |= own.bits << part * (width / parts.size());
        const bool isChosen = mnemonic.opcode != Opcode::Selp || n == 2 || n != valueIn(warp_, sources[2], lane);
        if (isChosen) merge(all, own, own.bits);
      }
      if (n < known.size()) known[n].value = valueIn(warp_, sources[n], lane);
    }
    const std::optional<uint64_t> moved = movedUndefined(instruction, known);
    const bool isScaled = (mnemonic.opcode == Opcode::Shl || mnemonic.opcode == Opcode::Shr) && known[1].value % 8 != 0;
    all.origin.isComputed |= !moved || isScaled;
    const uint64_t bits = moved.value_or(all.bits == 0 ? 0 : spoiltBits(mnemonic, all.bits, lane));
    for (size_t n = 0; n < results.size(); ++n)
      set(results[n], lane, {moved ? bits >> n * (width / results.size()) : bits, all.origin});
  }
}

void UndefinedValues::moveParameter(const Site& site, Mask lanes) {
  const bool loads = site.instruction->opcode() == Opcode::Ld;
  const Operand& address = site.instruction->operands[loads ? 1 : 0];
  if (address.elements.empty() || !address.elements[0].is(Kind::Local) ||
      !site.routine->livesInFrame(address.elements[0].index) || site.mnemonic().types.empty())
    return;
  const ptx::Type type = site.mnemonic().types[0];
  const uint32_t size = std::min(8U, ptx::bytesOf(type));
  uint32_t at = warp_.frame().base + static_cast<uint32_t>(site.routine->addresses[address.elements[0].index]) +
                static_cast<uint32_t>(address.value);
  for (const Operand& element : site.instruction->operands[loads ? 0 : 1].members()) {
    for (const unsigned lane : LanesOf{lanes}) {
      Undefined value = loads ? Undefined{} : get(element, lane);
      for (uint32_t done = 0; done < size; done += 4) {
        const Key key{nullptr, (at + done) / 4};
        const uint64_t field = lowBitsOf(uint64_t{8} * std::min(size, 4U)) << at % 4 * 8;
        Undefined word = get(key, lane);
        if (loads) merge(value, word, (word.bits & field) >> at % 4 * 8 << done * 8);
        word.bits &= ~field;
        if (!loads) merge(word, value, value.bits >> done * 8 << at % 4 * 8 & field);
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

void UndefinedValues::step(const Site& site) {
  dropDead(site);
  warp_.holdsUndefined = !values_.empty();
  const ptx::Instruction& instruction = *site.instruction;
  if (instruction.isGuarded()) use(Operand::ofRegister(instruction.guard), warp_.active, Use::Branch, site);
  const Mask lanes = executingLanes(warp_, instruction);
  const Opcode opcode = instruction.opcode();
  const Family family = ptx::factsOf(opcode).family;
  const bool onlyExchanges = opcode == Opcode::Atom && instruction.mnemonic->has("exch");
  for (const Operand& operand : std::span(instruction.operands).subspan(instruction.hasDestination() ? 1 : 0)) {
    if (operand.is(Kind::Address)) use(operand, lanes, Use::Address, site);
    if (family == Family::Control) use(operand, lanes, Use::Branch, site);
    if ((opcode == Opcode::Atom || opcode == Opcode::Red) && !onlyExchanges) use(operand, lanes, Use::Atomic, site);
  }

  registers_.clear();
  instruction.collectUses(registers_);
  Mask spoilt = 0;
  for (const ptx::RegisterId id : registers_) spoilt |= lanes & lanesOf(keyOf(id));
  if (opcode == Opcode::Shfl) {
    for (const unsigned lane : LanesOf{lanes}) set(Key{nullptr, kOffered}, lane, get(instruction.operands[1], lane));
  }
  // A matrix instruction mixes the lanes' values in ways that are not followed.
  const bool isFollowed = instruction.hasDestination() && !instruction.hasEffect(ptx::kReads | ptx::kWrites) &&
                          family != Family::Matrix && family != Family::Control && opcode != Opcode::Shfl;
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

void UndefinedValues::shuffle(const Site& site, const PerLane<uint32_t>& sources) {
  const Key offered{nullptr, kOffered};
  const Operand& result = site.instruction->operands[0].members()[0];
  for (const unsigned lane : LanesOf{warp_.active}) {
    const unsigned source = sources[lane] / 4;
    if (source == lane || hasLane(warp_.exchange.members[lane] & warp_.alive(), source)) {
      if (warp_.holdsUndefined) set(result, lane, get(offered, source));
      continue;
    }
    Undefined value{~uint64_t{0}, originHere(site, lane)};
    value.origin.address = source;
    set(result, lane, value);
  }
  // Members that meet from another instruction have yet to read the offers.
  if ((warp_.exchange.members[firstLane(warp_.active)] & warp_.alive() & ~warp_.active) == 0)
    define(offered, warp_.active);
}

}  // namespace cudaemu::emulator
