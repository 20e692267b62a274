#include "emulator/jit/sites.h"

#include <algorithm>

#include "emulator/execution/control_ops.h"
#include "emulator/program/image.h"

namespace cudaemu::emulator::jit {

using ptx::Opcode;
using ptx::Operand;

std::span<const Op> opsOf(const Program& program, const Site& site) {
  const size_t end = site.id + 1 < program.sites.size() ? program.sites[site.id + 1].firstOp : program.ops.size();
  return std::span(program.ops).first(end).subspan(site.firstOp);
}

bool isUnsupported(const Program& program, const Site& site) {
  return std::ranges::count(opsOf(program, site), &failUnsupported, &Op::run) != 0;
}

bool isPlainParameterAccess(const Site& site, uint64_t size) {
  const ptx::Mnemonic& mnemonic = site.mnemonic();
  const bool loads = mnemonic.opcode == Opcode::Ld;
  if ((!loads && mnemonic.opcode != Opcode::St) || mnemonic.space() != ptx::Space::Param || mnemonic.types.empty() ||
      !isPlainType(mnemonic.types[0]) || site.execution != 0 || site.isStrong())
    return false;
  const int64_t offset = site.instruction->operands[loads ? 1 : 0].value;
  const uint64_t bytes = uint64_t{ptx::bytesOf(mnemonic.types[0])} * mnemonic.vectorSize;
  const auto isPlain = [&](const Operand& each) {
    return each.is(Operand::Kind::Register) || (loads ? each.is(Operand::Kind::Sink) : each.isImmediate());
  };
  return offset >= 0 && static_cast<uint64_t>(offset) + bytes <= size &&
         static_cast<uint64_t>(offset) % std::min<uint64_t>(bytes, 4) == 0 &&
         std::ranges::all_of(site.instruction->operands[loads ? 0 : 1].members(), isPlain);
}

AccessKind accessKindOf(const ptx::Mnemonic& mnemonic) {
  switch (mnemonic.opcode) {
    case ptx::Opcode::St: return AccessKind::Store;
    case ptx::Opcode::Atom: return AccessKind::Atomic;
    case ptx::Opcode::Red: return AccessKind::Reduction;
    default: return AccessKind::Load;
  }
}

const DecodedRoutine* directCalleeOf(const Program& program, const Site& call) {
  const Operand* callee = calleeOf(*call.instruction);
  if (callee == nullptr || !callee->is(Operand::Kind::Function)) return nullptr;
  const uint32_t routine = program.kernel->routineOf(program.kernel->image().definitionOf(callee->index));
  return routine == ptx::kNone || routine == 0 ? nullptr : &program.routines[routine];
}

bool callsBuiltin(const Program& program, const Site& call) {
  const Operand* callee = calleeOf(*call.instruction);
  return callee != nullptr && callee->is(Operand::Kind::Function) && directCalleeOf(program, call) == nullptr;
}

std::span<const Operand> argumentsOf(const ptx::Instruction& call) {
  const size_t at = call.hasDestination() ? 2 : 1;
  return at < call.operands.size() ? std::span(call.operands[at].elements) : std::span<const Operand>();
}

std::span<const Operand> resultsOf(const ptx::Instruction& call) {
  return call.hasDestination() ? std::span(call.operands[0].elements) : std::span<const Operand>();
}

}  // namespace cudaemu::emulator::jit
