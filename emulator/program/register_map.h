#pragma once

#include <vector>

#include "emulator/program/op.h"
#include "ptx/ir/ir.h"

namespace cudaemu::emulator {

Width widthOf(ptx::Type type);

/// Where a function's registers lie in its frame.
struct RegisterMap {
  /// With `pack`, registers of one width share a slot if their lives do not overlap, which keeps a block in cache.
  RegisterMap(const ptx::Function& function, bool pack);

  /// Makes room for one more value.
  uint32_t append(Width width);

  std::vector<Slot> slots;
  std::vector<uint32_t> definitions;  ///< How many instructions write each register.
  std::vector<uint32_t> uses;
  uint32_t bytes = 0;

 private:
  uint32_t nextPredicate_ = 0;
};

}  // namespace cudaemu::emulator
