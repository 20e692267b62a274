#include "emulator/jit/inlining.h"

#include <algorithm>

#include "emulator/jit/sites.h"

namespace cudaemu::emulator::jit {
namespace {

using ptx::Opcode;
using ptx::Operand;

/// A routine this short is inlined wherever it is called.
constexpr size_t kShortRoutine = 64;
/// The copies of a longer one may add this many instructions.
constexpr size_t kMostGrowth = 600;
/// A routine with a barrier may add more, since only a kernel's own code passes barriers compiled.
constexpr size_t kMostGrowthForBarriers = 6000;
constexpr unsigned kDeepestInlining = 16;
constexpr uint32_t kLargestInlinedFrame = 16 << 10;

std::span<const Site> sitesOf(const Program& program, const DecodedRoutine& routine) {
  return std::span(program.sites).subspan(routine.firstSite, routine.routine->code.instructions.size());
}

bool isAmong(std::span<const Operand> variables, const Operand& operand) {
  return operand.is(Operand::Kind::Local) && std::ranges::count(variables, operand.index, &Operand::index) != 0;
}

/// The callee's parameters will be the caller's variables. That changes nothing if it writes none of its arguments, and
/// if the interpreter, which looks for them in the callee's frame, makes no access to them.
bool keepsToParameters(const Site& site) {
  const ptx::Function& code = site.routine->code;
  return std::ranges::all_of(site.instruction->operands, [&](const Operand& operand) {
    const auto isParameter = [&](const Operand& each) {
      return isAmong(code.parameters, each) || isAmong(code.returns, each);
    };
    if (!operand.is(Operand::Kind::Address) || !isParameter(operand.elements[0]))
      return !isParameter(operand) && std::ranges::none_of(operand.elements, isParameter);
    return isPlainParameterAccess(site, code.variables[operand.elements[0].index].size()) &&
           (site.instruction->opcode() == Opcode::Ld || !isAmong(code.parameters, operand.elements[0]));
  });
}

/// Whether each of the caller's variables can stand for the callee's.
bool fits(const Routine& caller, std::span<const Operand> given, const Routine& callee,
          std::span<const Operand> declared) {
  return std::ranges::equal(given, declared, [&](const Operand& mine, const Operand& theirs) {
    return caller.addresses[mine.index] < caller.addressableBegin &&
           caller.code.variables[mine.index].size() >= callee.code.variables[theirs.index].size();
  });
}

}  // namespace

bool hasFixedFrame(const Routine& routine) {
  return routine.frameBytes <= Kernel::kMaxFrameBytes &&
         std::ranges::count(routine.code.instructions, Opcode::Alloca, &ptx::Instruction::opcode) == 0;
}

Inlining::Inlining(const Program& program) : program_(program) {
  for (const Site& site : program.sites) {
    if (site.instruction->opcode() == Opcode::Call) ++callers_[directCalleeOf(program, site)];
  }
}

const DecodedRoutine* Inlining::calleeFor(const Site& call, unsigned depth) {
  const ptx::Instruction& instruction = *call.instruction;
  const DecodedRoutine* callee = directCalleeOf(program_, call);
  if (callee == nullptr || instruction.isGuarded() || call.execution != 0 || isUnsupported(program_, call))
    return nullptr;
  const Routine& routine = *callee->routine;
  const auto isArgument = [&](const Operand& result) { return isAmong(argumentsOf(instruction), result); };
  const bool matches = fits(*call.routine, argumentsOf(instruction), routine, routine.code.parameters) &&
                       fits(*call.routine, resultsOf(instruction), routine, routine.code.returns) &&
                       std::ranges::none_of(resultsOf(instruction), isArgument);
  return matches && lengthOf(*callee, depth + 1) ? callee : nullptr;
}

std::optional<size_t> Inlining::lengthOf(const DecodedRoutine& routine, unsigned depth) {
  // While it is measured it has no length, which is what a recursive call finds.
  if (lengths_.try_emplace(&routine).second && depth <= kDeepestInlining) lengths_[&routine] = measure(routine, depth);
  return lengths_[&routine];
}

std::optional<size_t> Inlining::measure(const DecodedRoutine& routine, unsigned depth) {
  const Routine& own = *routine.routine;
  // The variables of a new frame must become unwritten, which takes a real call.
  if (!hasFixedFrame(own) || own.frameBytes > kLargestInlinedFrame || own.frameAlignment != Routine{}.frameAlignment ||
      (program_.tracksDefinedness && own.addressableBytes() != 0))
    return std::nullopt;
  size_t length = 0;
  size_t mostGrowth = kMostGrowth;
  for (const Site& site : sitesOf(program_, routine)) {
    const ptx::Instruction& instruction = *site.instruction;
    if (!keepsToParameters(site) || ptx::factsOf(instruction.opcode()).family == ptx::Family::Stack)
      return std::nullopt;
    ++length;
    if (instruction.opcode() == Opcode::BarSync) mostGrowth = kMostGrowthForBarriers;
    if (instruction.opcode() != Opcode::Call || callsBuiltin(program_, site)) continue;
    const DecodedRoutine* callee = calleeFor(site, depth);
    if (callee == nullptr) return std::nullopt;
    length += *lengths_[callee];
  }
  const bool pays = length <= kShortRoutine || (callers_[&routine] - 1) * length <= mostGrowth;
  return pays ? std::optional(length) : std::nullopt;
}

}  // namespace cudaemu::emulator::jit
