#pragma once

#include "ptx/ir/ir.h"

namespace cudaemu::ptx {

/// Calls `replace(position, instruction, code)` for each instruction, which appends what takes its place. A label stays
/// before the first of those.
template <class Replace>
void rewrite(Function& function, Replace replace) {
  std::vector<Instruction> code;
  std::vector<uint32_t> moved;
  for (uint32_t position = 0; position < function.instructions.size(); ++position) {
    moved.push_back(static_cast<uint32_t>(code.size()));
    replace(position, std::move(function.instructions[position]), code);
  }
  moved.push_back(static_cast<uint32_t>(code.size()));
  for (Label& label : function.labels) label.position = moved[label.position];
  function.instructions = std::move(code);
}

}  // namespace cudaemu::ptx
