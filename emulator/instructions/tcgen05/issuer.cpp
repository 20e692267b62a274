#include "emulator/instructions/tcgen05/issuer.h"

#include <fmt/format.h>

#include "emulator/execution/operands.h"

namespace cudaemu::emulator {

TensorMemory& tensorMemoryOf(Block& block) {
  if (!block.tensorMemory) block.tensorMemory = std::make_shared<TensorMemory>();
  return *block.tensorMemory;
}

uint32_t Issuer::address(const AddressOperand& operand) const {
  return static_cast<uint32_t>(addressIn(warp, operand, lane()));
}

void Issuer::expectWholeWarp(const char* operand, const PerLane<uint64_t>& values) const {
  const uint64_t threads =
      std::min<uint64_t>(warp.launch().config().block.volume() - warp.index * kWarpSize, kWarpSize);
  if (countLanes(lanes) != threads) {
    report(FaultKind::TensorMisuse, fmt::format("All threads of the warp must execute it, and only {} of them {}.",
                                                countLanes(lanes), countLanes(lanes) == 1 ? "does" : "do"));
  }
  for (const unsigned other : LanesOf{lanes}) {
    const auto [first, own] = std::pair<uint32_t, uint32_t>(values[lane()], values[other]);
    if (own == first) continue;
    return void(
        report(FaultKind::TensorMisuse,
               fmt::format("All threads of the warp must give the same {}. Lane {} gives {:#x}, and lane {} {:#x}.",
                           operand, lane(), first, other, own)));
  }
}

void Issuer::expectWholeWarp(const char* operand, Slot slot) const {
  PerLane<uint64_t> values;
  std::copy_n(warp.lanes<uint32_t>(slot), kWarpSize, values.data());
  expectWholeWarp(operand, values);
}

std::vector<Block*> Issuer::blocks(bool isPair) const {
  if (!isPair) return {&warp.block};
  std::deque<Block>& all = warp.block.cluster.blocks();
  if (all.size() % 2 == 0) return {&all[warp.block.rank & ~1U], &all[warp.block.rank | 1]};
  report(FaultKind::IllegalInstruction,
         fmt::format(".cta_group::2 needs pairs of blocks, and the cluster has {}", all.size()));
  return {};
}

void Issuer::tellTools(const Block& owner, unsigned column, unsigned columns, uint8_t halves, bool writes,
                       uint32_t shape) const {
  const TensorRegion region{static_cast<uint16_t>(column), static_cast<uint16_t>(columns), halves,
                            static_cast<uint8_t>(owner.rank), writes};
  announce(warp, site, Synchronisation::Kind::TensorMemory, lanes, shape, std::bit_cast<uint64_t>(region));
}

bool Issuer::reach(Block& owner, unsigned column, unsigned columns, uint8_t halves, bool writes, uint32_t shape) const {
  const TensorMemory& memory = tensorMemoryOf(owner);
  if (memory.holds(column, columns)) {
    tellTools(owner, column, columns, halves, writes, shape);
    return true;
  }
  const auto named = [](unsigned first, unsigned count) {
    return count == 1 ? fmt::format("column {}", first) : fmt::format("columns {} to {}", first, first + count - 1);
  };
  std::vector<std::string> held;
  for (const TensorMemory::Piece& piece : memory.pieces) held.push_back(named(piece.column, piece.columns));
  const bool isFreed = column < TensorMemory::kColumns && memory.freed[column];
  const char* whose = &owner == &warp.block    ? "The block"
                      : owner.liveWarps() == 0 ? "Its peer has exited, and"
                                               : "Its peer";
  report(isFreed ? FaultKind::TensorUseAfterFree : FaultKind::TensorOutOfBounds,
         fmt::format("It {} {}. {} holds {}.", writes ? "writes" : "reads", named(column, columns), whose,
                     held.empty() ? "none" : fmt::to_string(fmt::join(held, ", and "))));
  return false;
}

std::optional<UndefinedOrigin> Issuer::doubtAt(const TensorMemory& memory, unsigned column, unsigned at) const {
  const uint8_t state = memory.states[column][at];
  if (state == TensorMemory::kDefined || !tracksDefinedness()) return std::nullopt;
  if (state != TensorMemory::kUnwritten) return memory.origins[state - TensorMemory::kUnwritten - 1];
  return UndefinedOrigin{.site = &site,
                         .path = warp.frame().path,
                         .address = at << 16 | column,
                         .block = warp.block.index(),
                         .thread = static_cast<uint16_t>(warp.index * kWarpSize + lane()),
                         .size = 4,
                         .isOfTensorMemory = true};
}

/// One origin for each instruction is enough, since each makes one finding.
uint8_t Issuer::stateFor(TensorMemory& memory, const std::optional<UndefinedOrigin>& origin) {
  if (!origin) return TensorMemory::kDefined;
  constexpr size_t kMost = UINT8_MAX - TensorMemory::kUnwritten;
  const auto index = static_cast<size_t>(std::ranges::find(memory.origins, origin->site, &UndefinedOrigin::site) -
                                         memory.origins.begin());
  if (index == memory.origins.size() && index < kMost) memory.origins.push_back(*origin);
  return static_cast<uint8_t>(TensorMemory::kUnwritten + 1 + std::min(index, kMost - 1));
}

}  // namespace cudaemu::emulator
