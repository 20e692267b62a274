#include "ptx/passes/separate_results.h"

#include <algorithm>

#include "ptx/passes/rewrite.h"

namespace cudaemu::ptx {
namespace {

using Code = std::vector<Instruction>;

void copyOverwritten(Function& function, Operand& source, const std::vector<RegisterId>& results,
                     const Instruction& reader, Code& code) {
  for (Operand& element : source.elements) copyOverwritten(function, element, results, reader, code);
  if (!source.is(Operand::Kind::Register) || std::ranges::find(results, source.index) == results.end()) return;
  const Type type = function.registerTypes[source.index];
  const RegisterId copy = function.addTemporary(type);
  code.push_back({.mnemonic = Mnemonic::parse(type == Type::Pred ? "mov.pred" : "mov.b" + std::to_string(bitsOf(type))),
                  .operands = {Operand::ofRegister(copy), Operand::ofRegister(source.index)},
                  .location = reader.location,
                  .line = reader.line});
  source.index = copy;
}

}  // namespace

void separateResults(Function& function) {
  std::vector<RegisterId> results;
  rewrite(function, [&](uint32_t /*position*/, Instruction instruction, Code& code) {
    results.clear();
    instruction.collectDefinitions(results);
    const Family family = factsOf(instruction.opcode()).family;
    // A collective hands its value to the warp before it writes, and sums are made in place. Both are common.
    for (size_t n = 1; n < instruction.operands.size() && results.size() > 1 && family != Family::Collective; ++n) {
      const bool isAccumulator =
          family == Family::Matrix && n == 3 && instruction.operands[n] == instruction.operands[0];
      if (!isAccumulator) copyOverwritten(function, instruction.operands[n], results, instruction, code);
    }
    code.push_back(std::move(instruction));
  });
}

}  // namespace cudaemu::ptx
