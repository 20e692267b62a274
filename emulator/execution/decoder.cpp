#include "emulator/execution/decoder.h"

#include <fmt/core.h>

#include <algorithm>

#include "emulator/execution/control_ops.h"
#include "emulator/execution/instruction_set.h"
#include "emulator/execution/spin_loop.h"
#include "emulator/program/device.h"
#include "emulator/program/image.h"
#include "ptx/parser/constants.h"

namespace cudaemu::emulator {
namespace {

using Kind = ptx::Operand::Kind;

struct Unsupported {
  std::string why;
};

uint32_t lowBits(size_t count) { return count >= 32 ? ~0U : (1U << count) - 1; }

template <class T>
void fillLanes(std::byte* slot, uint64_t bits) {
  std::fill_n(reinterpret_cast<T*>(slot), kWarpSize, static_cast<T>(bits));
}

}  // namespace

Decoder::Decoder(Program& program, bool packRegisters)
    : program_(program), instructions_(program.kernel->image().device().machine.instructions), pack_(packRegisters) {}

void Decoder::decode(DecodedRoutine& routine) {
  const ptx::Function& code = routine.routine->code;
  registers_.emplace(code, pack_);
  wasRead_.assign(code.registerTypes.size(), false);
  temporaries_ = {};
  jumps_.clear();
  const std::span sites(&program_.sites[routine.firstSite], code.instructions.size());
  for (Site& site : sites) decodeSite(site);
  for (const auto& [op, label] : jumps_) {
    const uint32_t position = std::min(code.labels[label].position, static_cast<uint32_t>(sites.size() - 1));
    program_.ops[op].immediate = int64_t{sites[position].firstOp} - static_cast<int64_t>(op);
    Op& jump = program_.ops[op];
    if (jump.immediate > 0 || !isSpinLoop({&sites[position], jump.site})) continue;
    const bool isLock = takesLock({&sites[position], jump.site});
    jump.run = jump.run == branch ? spin : spinIf;
    if (isLock) jump.detail = jump.site;
  }
  routine.slots = std::move(registers_->slots);
  routine.registerBytes = registers_->bytes;
}

void Decoder::decodeSite(Site& site) {
  site_ = &site;
  site.firstOp = static_cast<uint32_t>(program_.ops.size());
  const ptx::Mnemonic& mnemonic = site.mnemonic();
  untaken_ = {lowBits(mnemonic.modifiers.size()), lowBits(mnemonic.types.size()), lowBits(mnemonic.spaces.size()),
              mnemonic.vectorSize > 1, mnemonic.ordering || mnemonic.scope};
  temporariesUsed_ = {};
  epilogue_.clear();
  if (site.isTallied()) {
    const Slot guard =
        instruction().isGuarded() ? registers_->slots[instruction().guard] : constant(0, Width::Predicate);
    emit(tallyInstruction, {guard}).flags = site.tally;
  }
  if (site.execution != 0) emit(announceInstruction);
  decodeGuarded();
}

void Decoder::decodeGuarded() {
  // A branch reads its own guard. Anything else that may take lanes away is jumped over; the rest runs under a mask.
  const bool guarded = instruction().isGuarded() && opcode() != ptx::Opcode::Bra;
  if (guarded) {
    const bool jumps = instruction().hasEffect(ptx::kJumps | ptx::kSuspends);
    const Slot guard = source(ptx::Operand::ofRegister(instruction().guard), ptx::Type::Pred);
    emit(jumps ? branchIf : runUnderGuard, {guard}).flags = instruction().guardNegated != jumps ? kAllLanes : 0;
  }
  const size_t first = program_.ops.size();
  const size_t jumps = jumps_.size();
  try {
    instructions_.decode(*this);
    requireAllTaken();
    program_.ops.insert(program_.ops.end(), epilogue_.begin(), epilogue_.end());
  } catch (Unsupported& error) {
    program_.ops.resize(first);
    jumps_.resize(jumps);
    emit(failUnsupported).detail = keep(std::move(error.why));
  }
  if (guarded) program_.ops[first - 1].immediate = static_cast<int64_t>(program_.ops.size() - first + 1);
}

void Decoder::requireAllTaken() const {
  const ptx::Mnemonic& mnemonic = site_->mnemonic();
  const auto refuse = [](std::string_view suffix) { unsupported(fmt::format("its .{} is not modelled", suffix)); };
  if (untaken_.modifiers != 0) refuse(mnemonic.modifiers[firstLane(untaken_.modifiers)]);
  if (untaken_.types != 0) refuse(nameOf(mnemonic.types[firstLane(untaken_.types)]));
  if (untaken_.spaces != 0) refuse(nameOf(mnemonic.spaces[firstLane(untaken_.spaces)]));
  if (untaken_.vector) refuse(fmt::format("v{}", mnemonic.vectorSize));
  if (untaken_.ordering) unsupported("its ordering or scope is not modelled");
}

void Decoder::unsupported(std::string why) { throw Unsupported{std::move(why)}; }  // NOLINT(*-exception-baseclass)

const ptx::Operand& Decoder::operand(size_t n) const {
  if (n >= operandCount()) unsupported("it has too few operands");
  return instruction().operands[n];
}

std::span<const ptx::Operand> Decoder::elements(size_t n, size_t count) const {
  const ptx::Operand& whole = operand(n);
  const auto members =
      whole.is(Kind::Vector) || whole.is(Kind::Pair) ? std::span(whole.elements) : std::span(&whole, 1);
  if (members.size() != count) unsupported(fmt::format("operand {} should have {} elements", n + 1, count));
  return members;
}

uint64_t Decoder::integer(size_t n) const {
  if (!operand(n).is(Kind::Integer)) unsupported(fmt::format("operand {} should be a constant", n + 1));
  return static_cast<uint64_t>(operand(n).value);
}

bool Decoder::isUsed(const ptx::Operand& operand) const {
  if (operand.is(Kind::Register)) return !pack_ || registers_->uses[operand.index] != 0;
  return std::ranges::any_of(operand.elements, [&](const ptx::Operand& element) { return isUsed(element); });
}

ptx::Type Decoder::type(size_t n) {
  if (n >= site_->mnemonic().types.size()) unsupported("its type is missing or unknown");
  untaken_.types &= ~(1U << n);
  return site_->mnemonic().types[n];
}

bool Decoder::take(std::string_view modifier) {
  for (const unsigned n : LanesOf{untaken_.modifiers}) {
    if (site_->mnemonic().modifiers[n] != modifier) continue;
    untaken_.modifiers &= ~(1U << n);
    return true;
  }
  return false;
}

std::optional<unsigned> Decoder::takeOneOf(std::initializer_list<std::string_view> modifiers) {
  for (const unsigned n : LanesOf{untaken_.modifiers}) {
    const auto* found = std::ranges::find(modifiers, site_->mnemonic().modifiers[n]);
    if (found != modifiers.end() && take(*found)) return static_cast<unsigned>(found - modifiers.begin());
  }
  return std::nullopt;
}

unsigned Decoder::requireOneOf(std::initializer_list<std::string_view> modifiers) {
  const auto found = takeOneOf(modifiers);
  if (!found) unsupported(fmt::format("it has no .{} or the like", *modifiers.begin()));
  return *found;
}

void Decoder::takeCacheHints() {
  takeOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  for (const std::string& modifier : site_->mnemonic().modifiers) {
    if (modifier.starts_with("L1::") || modifier.starts_with("L2::")) take(modifier);
  }
}

ptx::Space Decoder::takeSpace(size_t n) {
  untaken_.spaces &= ~(1U << n);
  return n < site_->mnemonic().spaces.size() ? site_->mnemonic().spaces[n] : ptx::Space::Generic;
}

unsigned Decoder::takeVectorSize() {
  untaken_.vector = false;
  return site_->mnemonic().vectorSize;
}

void Decoder::takeOrdering() { untaken_.ordering = false; }

Slot Decoder::compute(Op::Handler handler, Width width, Slot from) {
  const Slot result = temporary(width);
  emit(handler, {result, from});
  return result;
}

Slot Decoder::source(const ptx::Operand& operand, ptx::Type type) {
  const Width width = widthOf(type);
  switch (operand.kind) {
    case Kind::Register: return registerSource(operand, width);
    case Kind::Integer:
    case Kind::Float32:
    case Kind::Float64: return constant(ptx::bitsAs(operand, type), width);
    case Kind::Special: return instructions_.readSpecial(*this, operand.special(), width);
    case Kind::Global:
    case Kind::Local: return variableSource(operand, width);
    case Kind::Function: return constant(kernel().image().functionAddress(operand.index), width);
    case Kind::Sink: return constant(0, width);
    case Kind::Vector:
      if (operand.elements.size() == 1) return source(operand.elements[0], type);
      [[fallthrough]];
    default: unsupported("an operand has the wrong form");
  }
}

Slot Decoder::registerSource(const ptx::Operand& operand, Width width) {
  wasRead_[operand.index] = true;
  const Slot slot = registers_->slots[operand.index];
  const Width held = widthOf(routine().code.registerTypes[operand.index]);
  if (held == Width::Double && width == Width::Word) return compute(instructions_.narrow, width, slot);
  if (held != width) unsupported(fmt::format("{} has the wrong size", routine().code.registerName(operand.index)));
  const bool isVideo = ptx::factsOf(opcode()).family == ptx::Family::Video;
  if (operand.negated && width == Width::Predicate) return compute(instructions_.invert, width, slot);
  if ((operand.negated || operand.selector[0] != 0) && !isVideo) unsupported("an operand has the wrong form");
  return slot;
}

Slot Decoder::variableSource(const ptx::Operand& operand, Width width) {
  if (operand.is(Kind::Local) && routine().livesInFrame(operand.index)) {
    const Slot address = temporary(Width::Double);
    emit(instructions_.frameAddress, {address}).immediate =
        static_cast<int64_t>(routine().addresses[operand.index]) + operand.value;
    return width == Width::Double ? address : compute(instructions_.narrow, Width::Word, address);
  }
  const auto address = kernel().addressOf(routine(), operand);
  if (!address) unsupported("its variable is defined in no module that was loaded");
  return constant(*address, width);
}

std::optional<ptx::Space> Decoder::spaceOf(const ptx::Operand& operand) const {
  if (operand.is(Kind::Global)) return kernel().image().module().variables[operand.index].space;
  if (!operand.is(Kind::Local)) return std::nullopt;
  return routine().livesInFrame(operand.index) ? ptx::Space::Local : routine().code.variables[operand.index].space;
}

AddressOperand Decoder::address(const ptx::Operand& operand, ptx::Space space) {
  if (!operand.is(Kind::Address) || operand.elements.size() != 1) unsupported("its address has the wrong form");
  const ptx::Operand& base = operand.elements[0];
  if (const auto own = spaceOf(base)) {
    if (space != ptx::Space::SharedCluster) space = *own;
  } else if (space == ptx::Space::Param && !routine().code.isKernel && !site_->semantics().isEntryParameter) {
    space = ptx::Space::Local;
  }
  const bool isWord =
      base.is(Kind::Register) ? widthOf(routine().code.registerTypes[base.index]) == Width::Word : windowOf(space) != 0;
  return {source(base, isWord ? ptx::Type::U32 : ptx::Type::U64), isWord ? Width::Word : Width::Double, operand.value,
          space};
}

Slot Decoder::destination(const ptx::Operand& operand, ptx::Type type) {
  const Width width = widthOf(type);
  if (operand.is(Kind::Sink)) return temporary(width);
  if (operand.is(Kind::Vector) && operand.elements.size() == 1) return destination(operand.elements[0], type);
  if (!operand.is(Kind::Register)) unsupported("its destination has the wrong form");
  const Slot slot = registers_->slots[operand.index];
  const Width held = widthOf(routine().code.registerTypes[operand.index]);
  if (held == width) return slot;
  if (held != Width::Double || width != Width::Word)
    unsupported(fmt::format("{} has the wrong size", routine().code.registerName(operand.index)));
  const Slot narrow = temporary(width);
  epilogue_.push_back({.run = ptx::isSigned(type) ? instructions_.widenSigned : instructions_.widenUnsigned,
                       .slots = {slot, narrow},
                       .site = site_});
  return narrow;
}

Slot Decoder::constant(uint64_t bits, Width width) {
  if (width == Width::Word) bits = static_cast<uint32_t>(bits);
  const auto [entry, isNew] = constants_.try_emplace({bits, width}, Slot::Bank::Constants, constantBytes_);
  if (!isNew) return entry->second;
  program_.constants.grow(constantBytes_ += std::max(slotBytes(width), 64U));
  std::byte* lanes = program_.constants.data() + entry->second.offset();
  if (width == Width::Predicate) {
    *reinterpret_cast<Mask*>(lanes) = bits != 0 ? kAllLanes : 0;
  } else {
    width == Width::Word ? fillLanes<uint32_t>(lanes, bits) : fillLanes<uint64_t>(lanes, bits);
  }
  return entry->second;
}

Slot Decoder::launchConstant(LaunchConstant constant) {
  constant.offset = program_.launchBankBytes;
  program_.launchBankBytes += std::max(slotBytes(constant.width), 64U);
  program_.launchConstants.push_back(constant);
  return {Slot::Bank::Launch, constant.offset};
}

Slot Decoder::temporary(Width width) {
  const bool suspends = instruction().hasEffect(ptx::kSuspends);
  const size_t pool = static_cast<size_t>(width) * 2 + (suspends ? 1 : 0);
  if (temporariesUsed_[pool] == temporaries_[pool].size()) {
    temporaries_[pool].emplace_back(suspends ? Slot::Bank::Registers : Slot::Bank::Scratch, registers_->append(width));
  }
  return temporaries_[pool][temporariesUsed_[pool]++];
}

bool Decoder::alias(const ptx::Operand& operand, Slot constant, Width width) {
  if (!pack_ || !constant.isConstant() || !operand.is(Kind::Register) || instruction().isGuarded()) return false;
  const ptx::RegisterId id = operand.index;
  if (registers_->definitions[id] != 1 || wasRead_[id] || widthOf(routine().code.registerTypes[id]) != width)
    return false;
  registers_->slots[id] = constant;
  return true;
}

Op& Decoder::emit(Op::Handler handler, std::initializer_list<Slot> slots) {
  Op& op = program_.ops.emplace_back(Op{.run = handler, .site = site_});
  std::ranges::copy(slots, op.slots.begin());
  return op;
}

Op& Decoder::emitWithOperands(Op::Handler handler, ptx::Type result, std::span<const ptx::Type> sources) {
  if (operandCount() != sources.size() + 1)
    unsupported(fmt::format("its form with {} operands is not modelled", operandCount()));
  decltype(Op::slots) slots{destination(operand(0), result)};
  for (size_t n = 0; n < sources.size(); ++n) slots[n + 1] = source(operand(n + 1), sources[n]);
  Op& op = emit(handler);
  op.slots = slots;
  return op;
}

void Decoder::jumpTo(uint32_t label) { jumps_.emplace_back(program_.ops.size() - 1, label); }

void Decoder::markPolling() {
  program_.polls = site_->polls = true;
  emit(notePolling);
}

}  // namespace cudaemu::emulator
