#include "ptx/passes/pass_in_parameters.h"

#include <fmt/core.h>

#include <algorithm>

namespace cudaemu::ptx {
namespace {

using Kind = Operand::Kind;
using Code = std::vector<Instruction>;

/// Replaces `operand` with a new parameter, and appends the `ld` or `st` that moves the value between the two.
void spill(Function& function, Operand& operand, std::string_view opcode, Code& code, Type constantType = Type::B64) {
  if (operand.is(Kind::Local) && function.variables[operand.index].space == Space::Param) return;
  const Operand& first = operand.is(Kind::Vector) ? operand.elements[0] : operand;
  const Type type = first.is(Kind::Register) ? function.registerTypes[first.index] : constantType;
  const auto count = static_cast<unsigned>(std::max<size_t>(operand.elements.size(), 1));
  const Operand parameter{.kind = Kind::Local, .index = static_cast<uint32_t>(function.variables.size())};
  function.variables.push_back({.name = fmt::format("$parameter{}", parameter.index),
                                .space = Space::Param,
                                .type = type,
                                .vectorSize = count,
                                .alignment = bytesOf(type) * count});
  const std::string vector = count > 1 ? fmt::format(".v{}", count) : "";
  Instruction move{Mnemonic::parse(fmt::format("{}.param{}.{}", opcode, vector, nameOf(type))),
                   {{.kind = Kind::Address, .elements = {parameter}}, operand}};
  if (opcode == "ld") std::ranges::reverse(move.operands);
  code.push_back(std::move(move));
  operand = parameter;
}

/// The type in which a constant goes to the nth parameter of `callee`.
Type typeOfConstant(const Module& module, const Operand& callee, size_t n, const Operand& constant) {
  if (callee.is(Kind::Function) && n < module.functions[callee.index].parameters.size()) {
    const Function& target = module.functions[callee.index];
    const Operand& parameter = target.parameters[n];
    if (parameter.is(Kind::Register)) return target.registerTypes[parameter.index];
    if (parameter.is(Kind::Local)) return target.variables[parameter.index].type;
  }
  return constant.is(Kind::Float32) ? Type::F32 : Type::B64;
}

void spillCall(Function& function, const Module& module, Instruction& call, Code& before, Code& after) {
  const size_t calleeAt = call.hasDestination() ? 1 : 0;
  if (calleeAt != 0) {
    for (Operand& result : call.operands[0].elements) spill(function, result, "ld", after);
  }
  if (calleeAt + 1 >= call.operands.size()) return;
  std::vector<Operand>& arguments = call.operands[calleeAt + 1].elements;
  for (size_t n = 0; n < arguments.size(); ++n)
    spill(function, arguments[n], "st", before, typeOfConstant(module, call.operands[calleeAt], n, arguments[n]));
}

void appendLike(Code& code, const Code& moves, const Instruction& model) {
  for (const Instruction& move : moves)
    code.push_back({move.mnemonic, move.operands, model.guard, model.guardNegated, model.location, model.line});
}

}  // namespace

void passInParameters(Function& function, const Module& module) {
  Code code;
  Code epilogue;
  if (!function.isKernel) {
    for (Operand& parameter : function.parameters) spill(function, parameter, "ld", code);
    for (Operand& result : function.returns) spill(function, result, "st", epilogue);
  }
  std::vector<uint32_t> moved;
  for (Instruction& instruction : function.instructions) {
    moved.push_back(static_cast<uint32_t>(code.size()));
    Code before;
    Code after;
    if (instruction.opcode() == Opcode::Call) spillCall(function, module, instruction, before, after);
    appendLike(code, instruction.opcode() == Opcode::Ret ? epilogue : before, instruction);
    code.push_back(instruction);
    appendLike(code, after, instruction);
  }
  moved.push_back(static_cast<uint32_t>(code.size()));
  for (Label& label : function.labels) label.position = moved[label.position];
  function.instructions = std::move(code);
}

}  // namespace cudaemu::ptx
