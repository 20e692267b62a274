#pragma once

#include <optional>

#include "emulator/execution/cluster.h"
#include "emulator/execution/definedness/undefined_values.h"
#include "emulator/tool/tensor_memory.h"

namespace cudaemu::emulator {

TensorMemory& tensorMemoryOf(Block& block);

/// The thread, or the warp, that executes a `tcgen05` instruction.
class Issuer {
 public:
  Issuer(const Op& op, Warp& issuing, Mask chosen) : site(*op.site), warp(issuing), lanes(chosen) {}

  unsigned lane() const { return firstLane(lanes); }
  uint32_t word(Slot slot) const { return warp.lanes<uint32_t>(slot)[lane()]; }
  uint32_t address(const AddressOperand& operand) const;
  /// For an instruction of a whole warp. Reports if a thread has exited, or gives another value than the first does.
  void expectWholeWarp(const char* operand, const PerLane<uint64_t>& values) const;
  void expectWholeWarp(const char* operand, Slot slot) const;
  /// Returns whether the launch goes on.
  bool report(FaultKind kind, std::string why) const { return warp.report({kind, &site, lanes, std::move(why)}); }
  /// Its own block, or both of its pair in order. None if it has no peer, which has failed the launch.
  std::vector<Block*> blocks(bool isPair) const;

  /// Tells the tools of an access to tensor memory. If it is not valid, this reports it and gives false, and it must
  /// not be made. `shape` is for those who ask whether two products are pipelined.
  bool reach(Block& owner, unsigned column, unsigned columns, uint8_t halves, bool writes, uint32_t shape = 0) const;
  /// Tells them without asking whether it is valid.
  void tellTools(const Block& owner, unsigned column, unsigned columns, uint8_t halves = TensorRegion::kAllHalves,
                 bool writes = true, uint32_t shape = 0) const;

  // Definedness, by cell.

  bool tracksDefinedness() const { return warp.undefined != nullptr; }
  /// Where a cell's value came from, if it is not defined.
  std::optional<UndefinedOrigin> doubtAt(const TensorMemory& memory, unsigned column, unsigned lane) const;
  /// For `TensorMemory::states`.
  static uint8_t stateFor(TensorMemory& memory, const std::optional<UndefinedOrigin>& origin);

  const Site& site;
  Warp& warp;
  const Mask lanes;
};

}  // namespace cudaemu::emulator
