#include "analysis/checks/floats/follower.h"

#include <utility>

namespace cudaemu::analysis {
namespace {

using emulator::Access;
using emulator::AccessKind;
using emulator::hasLane;
using emulator::laneBit;
using emulator::LanesOf;
using emulator::Site;
using emulator::WarpView;

/// Whether a lane's result may come from another lane's sources.
bool mixesLanes(const Site& site) {
  const ptx::Family family = ptx::factsOf(site.instruction->opcode()).family;
  return family == ptx::Family::Collective || family == ptx::Family::Matrix || family == ptx::Family::Async;
}

/// Whether its result is one of its sources, unchanged.
bool onlyChooses(ptx::Opcode opcode) {
  return opcode == ptx::Opcode::Min || opcode == ptx::Opcode::Max || opcode == ptx::Opcode::Shfl ||
         opcode == ptx::Opcode::Slct;
}

/// The keys of a lane's pairs of bytes, from the first to past the last.
std::pair<uint64_t, uint64_t> keysOf(const Access& access, unsigned lane) {
  const uint64_t thread = uint64_t{access.warp} * emulator::kWarpSize + lane;
  const uint64_t begin = access.place == emulator::Place::Shared
                             ? access.address(lane) % emulator::kSharedLimit
                             : (thread + 1) << 32 | static_cast<uint32_t>(access.address(lane));
  return {begin / 2, (begin + access.size + 1) / 2};
}

uint64_t wordAt(const WarpView& warp, unsigned lane, uint64_t address, size_t size) {
  uint64_t word = 0;
  const_cast<WarpView&>(warp).peek(lane, address, &word, std::min(size, sizeof word));
  return word;
}

std::optional<FloatFormat> formatOfAtomic(const Access& access) {
  const bool isAtomic = access.kind == AccessKind::Atomic || access.kind == AccessKind::Reduction;
  const bool isScalar = ptx::factsOf(access.site->instruction->opcode()).family == ptx::Family::Memory;
  return isAtomic && isScalar ? floatFormatOf(access.site->mnemonic().types[0]) : std::nullopt;
}

}  // namespace

void FloatFollower::Taints::set(unsigned lane, Taint taint) {
  byLane[lane] = taint;
  lanes = taint.origin == nullptr ? lanes & ~laneBit(lane) : lanes | laneBit(lane);
}

void FloatFollower::onStart(const emulator::BlockView& block) {
  warps_.resize(block.launch.warpsPerBlock());
  for (WarpState& warp : warps_) {
    warp.registers.clear();
    warp.passed.lanes = 0;
    for (Pending& pending : warp.pending) pending.lanes = 0;
  }
  memory_.clear();
  origins_.clear();
}

FloatFollower::Verdict FloatFollower::onInstruction(WarpView& warp, const Site& site) {
  for (Pending& pending : warps_[warp.index].pending) {
    if ((pending.lanes & warp.active) == 0) continue;
    if (pending.site->routine == site.routine) conclude(warp, pending, pending.lanes & warp.active);
    pending.lanes &= ~warp.active;
  }
  const FloatCode::Step& step = code_[site];
  if (step.silence == FloatCode::Silence::Divisor) {
    OperandValues divisors;
    divisors.read(warp, site.instruction->operands[1]);
    Mask& zeros = warps_[warp.index].zeroDivisors;
    zeros = (zeros & ~warp.active) | (divisors.zeros() & warp.active);
  }
  const bool mayMake = step.computes || step.isOfMathFunction || site.instruction->hasEffect(ptx::kWrites);
  if (site.instruction->opcode() == ptx::Opcode::Call || site.instruction->hasEffect(ptx::kJumps)) {
    warps_[warp.index].hasCalled = true;
  } else if (mayMake || !origins_.empty()) {
    begin(warp, site, executingLanes(warp, *site.instruction));
  }
  return Verdict::Proceed;
}

void FloatFollower::begin(const WarpView& warp, const Site& site, Mask lanes) {
  WarpState& state = warps_[warp.index];
  const auto spare = std::ranges::find(state.pending, 0U, &Pending::lanes);
  Pending& pending = spare == state.pending.end() ? state.pending.emplace_back() : *spare;
  pending.site = &site;
  pending.lanes = lanes;
  pending.used = pending.loaded.lanes = 0;
  pending.hasReadNonFinite = false;
  const std::vector<ptx::Operand>& operands = site.instruction->operands;
  for (size_t position = firstSourceOf(*site.instruction); position < operands.size(); ++position) {
    for (const ptx::Operand& operand : operands[position].members()) {
      const bool isRegister = operand.is(ptx::Operand::Kind::Register);
      if (!isRegister && !operand.isImmediate()) continue;
      if (pending.used == pending.room.size()) pending.room.emplace_back();
      Source& source = pending.room[pending.used++];
      source.operand = &operand;
      source.position = position;
      source.values.read(warp, operand);
      const auto taints = isRegister ? state.registers.find({&warp.frame(), operand.index}) : state.registers.end();
      taints == state.registers.end() ? void(source.taints.lanes = 0) : void(source.taints = taints->second);
    }
  }
  if (site.mnemonic().space() == ptx::Space::Param) passParameters(warp, pending);
}

/// No tool is told where a parameter lies. So a callee's may come from any of its call's arguments, and likewise back.
void FloatFollower::passParameters(const WarpView& warp, Pending& pending) {
  WarpState& state = warps_[warp.index];
  const ptx::Instruction& instruction = *pending.site->instruction;
  if (instruction.opcode() == ptx::Opcode::Ld &&
      !pending.site->routine->isKernelParameter(instruction.operands[1].elements[0].index))
    pending.loaded = state.passed;
  if (instruction.opcode() != ptx::Opcode::St) return;
  if (std::exchange(state.hasCalled, false)) state.passed.lanes &= ~pending.lanes;
  for (const unsigned lane : LanesOf{pending.lanes}) {
    if (const Taint taint = inherited(pending, lane, 0); taint.origin != nullptr) state.passed.set(lane, taint);
  }
}

void FloatFollower::conclude(const WarpView& warp, const Pending& pending, Mask lanes) {
  const ptx::Instruction& instruction = *pending.site->instruction;
  if (!instruction.hasDestination()) return;
  const FloatCode::Step& step = code_[*pending.site];
  const auto format = step.isOfMathFunction ? floatFormatOf(instruction.mnemonic->types[0]) : step.computes;
  const bool mayInherit = pending.loaded.lanes != 0 || std::ranges::any_of(pending.sources(), [](const Source& source) {
                            return source.taints.lanes != 0;
                          });
  auto& registers = warps_[warp.index].registers;
  for (const ptx::Operand& result : instruction.operands[0].members()) {
    if (!result.is(ptx::Operand::Kind::Register)) continue;
    const std::pair key{static_cast<const emulator::Frame*>(&warp.frame()), result.index};
    if (const auto old = registers.find(key); old != registers.end() && (old->second.lanes &= ~lanes) == 0)
      registers.erase(old);
    if (!format && !(step.carries && mayInherit)) continue;
    OperandValues values;
    values.read(warp, result);
    const std::optional<FloatFields> fields = format ? std::optional(FloatFields(*format, values.bits)) : std::nullopt;
    for (const unsigned lane :
         LanesOf{fields && values.bits <= 32 ? lanes & fields->lanesNonFinite(values.narrow) : lanes}) {
      if (fields && !fields->hasNonFinite(values[lane])) continue;
      Taint taint = inherited(pending, lane, values[lane]);
      if (format)
        taint = {taint.origin != nullptr ? taint.origin : made(warp, pending, lane, *fields, values[lane]), *format};
      if (taint.origin != nullptr && FloatFields(taint.format, values.bits).hasNonFinite(values[lane]))
        registers[key].set(lane, taint);
    }
  }
}

FloatFollower::Taint FloatFollower::inherited(const Pending& pending, unsigned lane, uint64_t result) {
  const ptx::Opcode opcode = pending.site->instruction->opcode();
  const Mask givers = mixesLanes(*pending.site) ? emulator::kAllLanes : laneBit(lane);
  if ((pending.loaded.lanes & givers) != 0)
    return pending.loaded.byLane[emulator::firstLane(pending.loaded.lanes & givers)];
  for (const Source& source : pending.sources()) {
    if (opcode == ptx::Opcode::Selp && source.position != 2 - pending.sources().back().values[lane]) continue;
    for (const unsigned giver : LanesOf{source.taints.lanes & givers}) {
      if (!onlyChooses(opcode) || source.values[giver] == result) return source.taints.byLane[giver];
    }
  }
  return {};
}

/// For a result that is not finite, none of whose sources the block has made so.
const FloatOrigin* FloatFollower::made(const WarpView& warp, const Pending& pending, unsigned lane,
                                       const FloatFields& fields, uint64_t result) {
  const Site& site = *pending.site;
  const ptx::Opcode opcode = site.instruction->opcode();
  if (onlyChooses(opcode) || pending.hasReadNonFinite) return nullptr;
  if (code_[site].isOfRemainder && !hasLane(warps_[warp.index].zeroDivisors, lane)) return nullptr;
  bool hasInfinity = false;
  std::vector<std::pair<FloatFields, uint64_t>> operands;
  for (const Source& source : pending.sources()) {
    const bool isImmediate = !source.operand->is(ptx::Operand::Kind::Register);
    std::optional<FloatFormat> format = formatOfOperand(*site.instruction, source.position);
    if (isImmediate && format) format = source.values.bits == 32 ? FloatFormat::F32 : FloatFormat::F64;
    if (!format || (opcode == ptx::Opcode::Selp && source.position != 2 - pending.sources().back().values[lane]))
      continue;
    const FloatFields own(*format, source.values.bits);
    if (code_[site].isOfMathFunction && code_.isConstant(site, *source.operand) &&
        own.hasNonFinite(source.values[lane]))
      continue;
    for (const unsigned giver : LanesOf{mixesLanes(site) ? pending.lanes : laneBit(lane)}) {
      if (own.hasNan(source.values[giver])) return nullptr;
      hasInfinity |= own.hasNonFinite(source.values[giver]);
    }
    if (!mixesLanes(site)) operands.emplace_back(own, source.values[lane]);
  }
  if (hasInfinity && !fields.hasNan(result)) return nullptr;
  const DevicePoint point = pointOf(warp, site, lane);
  const auto [entry, isNew] = origins_.try_emplace({&site, point.path, point.thread});
  if (!isNew) return &entry->second;
  entry->second = {point, fields.toText(result), {}, hasInfinity};
  for (const auto& [own, value] : operands) entry->second.operands.push_back(own.toText(value));
  return &entry->second;
}

FloatFollower::Pending* FloatFollower::pendingFor(const Access& access) {
  std::vector<Pending>& all = warps_[access.warp].pending;
  const auto found =
      std::ranges::find_if(all, [&](const Pending& each) { return each.site == access.site && each.lanes != 0; });
  return found == all.end() ? nullptr : &*found;
}

void FloatFollower::beforeAccess(const WarpView& warp, const Access& access) {
  Pending* pending = pendingFor(access);
  if (pending == nullptr) return;
  const bool isFactor = access.site->instruction->opcode() == ptx::Opcode::WgmmaMmaAsync;
  const auto factor = isFactor ? floatFormatOf(access.site->mnemonic().types[2]) : std::nullopt;
  const bool isFloatAtomic = formatOfAtomic(access).has_value();
  for (const unsigned lane : LanesOf{access.lanes}) {
    if (isFloatAtomic) beforeAtomic_[lane] = wordAt(warp, lane, access.address(lane), access.size);
    for (uint32_t at = 0; factor && at < access.size; at += 8)
      pending->hasReadNonFinite |=
          FloatFields(*factor, 64).hasNonFinite(wordAt(warp, lane, access.address(lane) + at, 8));
    if (origins_.empty()) continue;
    if (access.kind != AccessKind::Load) store(warp, access, lane, inherited(*pending, lane, 0));
    if (access.kind != AccessKind::Store && access.place != emulator::Place::Global) load(*pending, access, lane);
  }
}

/// An atomic's sum is made in memory.
void FloatFollower::afterAccess(const WarpView& warp, const Access& access) {
  const std::optional<FloatFormat> format = formatOfAtomic(access);
  const Pending* pending = format ? pendingFor(access) : nullptr;
  if (pending == nullptr) return;
  const FloatFields fields(*format, std::min(8 * access.size, 64U));
  const auto isFinite = [&](const Source& source) {
    const FloatFields own(*format, source.values.bits);
    return std::ranges::none_of(std::views::iota(0U, emulator::kWarpSize), [&](unsigned lane) {
      return hasLane(access.lanes, lane) && own.hasNonFinite(source.values[lane]);
    });
  };
  for (const unsigned lane : LanesOf{access.lanes}) {
    const uint64_t sum = wordAt(warp, lane, access.address(lane), access.size);
    if (!fields.hasNonFinite(sum) || fields.hasNonFinite(beforeAtomic_[lane]) ||
        !std::ranges::all_of(pending->sources(), isFinite))
      continue;
    if (const FloatOrigin* origin = made(warp, *pending, lane, fields, sum))
      store(warp, access, lane, {origin, *format});
  }
}

void FloatFollower::load(Pending& pending, const Access& access, unsigned lane) {
  const auto [begin, end] = keysOf(access, lane);
  if (const auto found = memory_.lower_bound(begin); found != memory_.end() && found->first < end)
    pending.loaded.set(lane, found->second);
}

void FloatFollower::store(const WarpView& warp, const Access& access, unsigned lane, Taint taint) {
  if (access.place == emulator::Place::Global) {
    if (taint.origin != nullptr) report_(*taint.origin, warp, access, lane);
    return;
  }
  const auto [begin, end] = keysOf(access, lane);
  if (access.kind == AccessKind::Store) memory_.erase(memory_.lower_bound(begin), memory_.lower_bound(end));
  for (uint64_t key = begin; taint.origin != nullptr && key < end; ++key) memory_[key] = taint;
}

}  // namespace cudaemu::analysis
