// The choices of a Plan that bear only on speed. Each is a guess from the code alone, and either answer is correct.

#include <algorithm>
#include <cmath>

#include "emulator/jit/access_form.h"
#include "emulator/jit/reach.h"
#include "emulator/jit/sites.h"
#include "emulator/program/image.h"
#include "emulator/program/register_map.h"

namespace cudaemu::emulator::jit {
namespace {

using ptx::Family;
using ptx::Opcode;
using ptx::Type;

Family familyOf(const ptx::Instruction& instruction) { return ptx::factsOf(instruction.opcode()).family; }

bool hasNarrowFloats(const ptx::Instruction& instruction) {
  return std::ranges::any_of(instruction.mnemonic->types,
                             [](Type type) { return ptx::isFloat(type) && type != Type::F32 && type != Type::F64; });
}

/// Of an instruction that is not an access.
bool isProbablyInline(const ptx::Instruction& instruction) {
  using enum Opcode;
  constexpr std::array kCommon{Abs, Add, And, Bfe,   Bfi, Bra,  Brev, Clz, Copysign, Cos, Cvt, Cvta, Div,  Dp4a,
                               Ex2, Fma, Lg2, Lop3,  Mad, Max,  Min,  Mov, Mul,      Neg, Not, Or,   Popc, Prmt,
                               Rcp, Rem, Ret, Rsqrt, Sad, Selp, Setp, Shf, Shl,      Shr, Sin, Sqrt, Sub,  Xor};
  return std::ranges::count(kCommon, instruction.opcode()) != 0 && !hasNarrowFloats(instruction) &&
         !instruction.mnemonic->has("cc");
}

std::vector<ptx::RegisterId> registersOf(const ptx::Instruction& instruction) {
  std::vector<ptx::RegisterId> registers;
  instruction.collectUses(registers);
  instruction.collectDefinitions(registers);
  return registers;
}

/// An atomic whose outcome is the same in whatever order the threads come.
bool commutes(const Plan& plan, uint32_t position) {
  const std::optional<AccessForm> form = formAt(plan, position);
  if (!form || form->action != AccessForm::Action::Update || ptx::isFloat(form->type)) return false;
  using enum Combination::Operator;
  return form->how != Exch && form->how != Cas && !plan.site(position).polls;
}

bool failsAssertion(const Program& program, const Site& call) {
  return callsBuiltin(program, call) &&
         program.kernel->image().module().functions[calleeOf(*call.instruction)->index].name == "__assertfail";
}

/// Roughly, in cycles.
struct Cost {
  double ofWarp;
  double ofThread;
};

Cost costAt(const Plan& plan, uint32_t position) {
  const ptx::Instruction& instruction = plan.code.instructions[position];
  if (const auto form = formAt(plan, position)) {
    const Shape shape = plan.shapeOf(form->base(), form->addressType);
    return {shape.isRegular() ? 4.0 : 60.0, 1};
  }
  if (instruction.mnemonic->space() == ptx::Space::Param && instruction.opcode() == Opcode::Ld) return {0, 0};
  if (!isProbablyInline(instruction)) return {80, 60};
  const auto isVarying = [&](ptx::RegisterId id) { return plan.shapeOf(id).isVarying(); };
  return {std::ranges::any_of(registersOf(instruction), isVarying) ? 2 : 0.25, 0.25};
}

}  // namespace

std::unique_ptr<Plan> Plan::choose(const Program& decoded, const DecodedRoutine& root, Dim3 blockShape) {
  auto byWarp = std::make_unique<Plan>(decoded, root, blockShape, false);
  return byWarp->suitsThreads() ? std::make_unique<Plan>(decoded, root, blockShape, true) : std::move(byWarp);
}

/// Whether its regions together have more instructions than that.
bool Plan::isLongerThan(size_t most) const {
  size_t length = 0;
  for (uint32_t entry = 0; entry < firstLoopEntry_ && length <= most; ++entry)
    length += Reach(*this, entry).positions.size();
  return length > most;
}

/// Each section ends where control passes least often, so that inner loops stay whole.
void Plan::cutIntoSections() {
  constexpr size_t kLongestUncut = 2000;
  constexpr uint32_t kShortestSection = 300;
  constexpr uint32_t kLongestSection = 1000;
  if (!isLongerThan(kLongestUncut)) return;
  const std::vector<double> frequency = frequencies();
  const auto count = static_cast<ptx::BlockId>(cfg.blocks.size());
  for (uint32_t section = 0; sections_.size() < count; ++section) {
    const auto first = static_cast<ptx::BlockId>(sections_.size());
    ptx::BlockId end = first;
    double least = INFINITY;
    for (ptx::BlockId next = first + 1; next <= count; ++next) {
      const uint32_t position = cfg.blocks[next - 1].end;
      const uint32_t length = position - cfg.blocks[first].begin;
      if (length > kLongestSection && end != first) break;
      const double passes = next == count ? 0 : std::min(frequency[position - 1], frequency[position]);
      if (passes > least) continue;
      end = next;
      if (length >= kShortestSection) least = passes;
    }
    sections_.resize(end, section);
  }
  std::set<ptx::BlockId> found;
  for (ptx::BlockId from = 0; from < count; ++from) {
    for (const auto* targets : {&cfg.blocks[from].successors, &waitingAt(cfg.blocks[from].end - 1)}) {
      for (const ptx::BlockId to : *targets) {
        if (sections_[to] != sections_[from] && !onlyExits(to)) found.insert(to);
      }
    }
  }
  doors.assign(found.begin(), found.end());
}

/// By position: each loop is taken to turn eight times.
std::vector<double> Plan::frequencies() const {
  std::vector<double> result(code.instructions.size(), 1);
  for (const ptx::BasicBlock& from : cfg.blocks) {
    for (const ptx::BlockId to : from.successors) {
      for (uint32_t position = cfg.blocks[to].begin; position < from.end; ++position) result[position] *= 8;
    }
  }
  return result;
}

bool Plan::suitsThreads() const {
  constexpr double kForIdleLanes = 1.6;
  constexpr size_t kLongest = 4000;
  constexpr std::array<Watchers, kPlaces> kUnwatched{};
  if (!isKernel || code.instructions.size() > kLongest) return false;
  const std::vector<double> frequency = frequencies();
  Cost total{};
  for (uint32_t position = 0; position < code.instructions.size(); ++position) {
    const ptx::Instruction& instruction = code.instructions[position];
    const Site& here = site(position);
    const Family family = familyOf(instruction);
    const bool involvesOthers = family == Family::Synchronise || family == Family::Collective ||
                                family == Family::Matrix || family == Family::Async || family == Family::Stack ||
                                instruction.mnemonic->space() == ptx::Space::Shared ||
                                (here.isStrong() && !commutes(*this, position));
    if (instruction.opcode() == Opcode::Call && !failsAssertion(program, here)) return false;
    // Tools take a warp's accesses far more cheaply than 32 of one lane each.
    const bool isWatched =
        here.logged != kUnwatched || here.immediate != kUnwatched || here.execution != 0 || here.isTallied();
    const auto isQuad = [&](ptx::RegisterId id) { return widthOf(code.registerTypes[id]) == Width::Quad; };
    if (involvesOthers || isWatched || (instruction.isGuarded() && !instruction.hasEffect(ptx::kJumps)) ||
        std::ranges::any_of(registersOf(instruction), isQuad))
      return false;
    const Cost cost = costAt(*this, position);
    total.ofWarp += frequency[position] * cost.ofWarp * (waitingAt(position).empty() ? 1 : kForIdleLanes);
    total.ofThread += frequency[position] * cost.ofThread;
  }
  return total.ofThread * static_cast<double>(std::min<uint64_t>(block.volume(), kWarpSize)) < total.ofWarp;
}

void Plan::chooseFloatMode() {
  const std::vector<double> frequency = frequencies();
  double lead = 0;
  for (uint32_t position = 0; position < code.instructions.size(); ++position) {
    const ptx::Mnemonic& mnemonic = *code.instructions[position].mnemonic;
    if (familyOf(code.instructions[position]) == Family::Arithmetic && !mnemonic.types.empty() &&
        ptx::isFloat(mnemonic.types[0]) && !hasNarrowFloats(code.instructions[position]))
      lead += mnemonic.has("ftz") ? frequency[position] : -frequency[position];
  }
  flushesDenormals = lead > 0;
}

void Plan::findFrameRegisters() {
  livesInFrame_.resize(code.registerTypes.size());
  for (const ptx::Instruction& instruction : code.instructions) {
    const Family family = familyOf(instruction);
    if (family != Family::Matrix && (family != Family::Arithmetic || !hasNarrowFloats(instruction))) continue;
    for (const ptx::RegisterId id : registersOf(instruction))
      livesInFrame_[id] = shapes_[id].isVarying() && code.registerTypes[id] != Type::Pred && !slot(id).isConstant();
  }
}

}  // namespace cudaemu::emulator::jit
