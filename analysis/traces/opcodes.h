#pragma once

#include <optional>
#include <string>

#include "ptx/ir/ir.h"

// Which of the simulators' opcodes stands for a PTX instruction. They are paired by functional unit.

namespace cudaemu::analysis::traces {

/// Where an access went.
enum class Space : uint8_t { Global, Shared, Local, Constant };
inline constexpr unsigned kSpaces = 4;

/// What an instruction's accesses are written as.
enum class Transfer : uint8_t { Load, MatrixLoad, AsyncLoad, TextureLoad, Store, Atomic, Reduction };

struct Opcodes {
  std::string_view sass = "NOP";  ///< For Accel-Sim. MacSim's `nvbit` takes the part before the dot.
  std::string newptx = "MOV";
  bool isFloat = false;
};

/// Nothing for an instruction that is written without addresses.
std::optional<Transfer> transferOf(const ptx::Instruction& instruction);
/// For an instruction without addresses, or with none this time. What no simulator models is a no-op.
Opcodes opcodesOf(const ptx::Instruction& instruction);
Opcodes opcodesOf(const ptx::Instruction& instruction, Transfer transfer, Space space);

/// The opcodes of one of MacSim's formats, in the order of their numbers.
const std::vector<std::string_view>& newptxNames();
const std::vector<std::string_view>& nvbitNames();

}  // namespace cudaemu::analysis::traces
