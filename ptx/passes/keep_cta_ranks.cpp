#include "ptx/passes/keep_cta_ranks.h"

#include <algorithm>
#include <array>
#include <utility>

namespace cudaemu::ptx {
namespace {

constexpr std::array kAddressArithmetic{Opcode::Mov, Opcode::Add, Opcode::Sub, Opcode::Mad,
                                        Opcode::Or,  Opcode::Xor, Opcode::Cvt, Opcode::Selp};

bool clearsRankBits(const Instruction& instruction) {
  if (instruction.opcode() != Opcode::And || instruction.mnemonic->types != std::vector{Type::B32} ||
      !instruction.operands[2].is(Operand::Kind::Integer))
    return false;
  const auto top = static_cast<uint32_t>(instruction.operands[2].value) >> 24;
  return top >= 0xf0 && top != 0xff;
}

/// By register: whether its value may become an address in the cluster's shared memory.
std::vector<bool> findClusterAddresses(const Function& function) {
  std::vector<bool> isAddress(function.registerTypes.size());
  for (bool changed = true; std::exchange(changed, false);) {
    const auto mark = [&](const Operand& operand) {
      if (!operand.is(Operand::Kind::Register) || isAddress[operand.index]) return;
      isAddress[operand.index] = changed = true;
    };
    for (const Instruction& instruction : function.instructions) {
      const bool reachesCluster = std::ranges::count(instruction.mnemonic->spaces, Space::SharedCluster) != 0;
      for (const Operand& operand : instruction.operands) {
        if (reachesCluster && operand.is(Operand::Kind::Address)) mark(operand.elements[0]);
      }
      const bool passesOn = std::ranges::count(kAddressArithmetic, instruction.opcode()) != 0;
      if (passesOn && instruction.operands[0].is(Operand::Kind::Register) && isAddress[instruction.operands[0].index])
        std::ranges::for_each(instruction.operands, mark);
    }
  }
  return isAddress;
}

}  // namespace

void keepCtaRanks(Function& function) {
  if (std::ranges::none_of(function.instructions, clearsRankBits)) return;
  const std::vector<bool> isAddress = findClusterAddresses(function);
  for (Instruction& instruction : function.instructions) {
    if (clearsRankBits(instruction) && isAddress[instruction.operands[0].index])
      instruction.mnemonic = Mnemonic::parse("mapa.masked.shared::cluster.u32");
  }
}

}  // namespace cudaemu::ptx
