// `tcgen05.cp` (PTX ISA 9.7.16.9.2), which fills tensor memory from shared memory.

#include <fmt/core.h>

#include "emulator/execution/operands.h"
#include "emulator/instructions/tcgen05/shared_operand.h"
#include "emulator/instructions/tcgen05/tcgen05.h"

namespace cudaemu::emulator {
namespace {

struct TensorFill {
  bool isPair;
  AddressOperand to;
  Slot descriptor;
  unsigned rows = TensorMemory::kLanes;
  unsigned columns = 4;
  bool pairsNeighbours = false;  ///< Warps 0 and 1 get the same rows, and not warps 0 and 2.

  bool fill(const Issuer& issuer, Block& block) const {
    Codes codes;
    codes.resize(rows, columns);
    if (!readShared(issuer, block, layoutIn(issuer, descriptor, 32, false), {32, 4}, 0, rows, codes)) return false;
    if (const unsigned lane = TensorMemory::laneOf(issuer.address(to)); lane != 0)
      return issuer.report(FaultKind::TensorOutOfBounds, fmt::format("It writes 128 lanes from lane {} on.", lane));
    const unsigned first = TensorMemory::columnOf(issuer.address(to));
    if (!issuer.reach(block, first, columns, TensorRegion::kAllHalves, true)) return true;
    TensorMemory& memory = tensorMemoryOf(block);
    for (unsigned lane = 0; lane < TensorMemory::kLanes; ++lane) {
      const unsigned row = pairsNeighbours ? lane / 64 * 32 + lane % 32 : lane % rows;
      for (unsigned column = 0; column < columns; ++column) {
        memory.cells[first + column][lane] = codes[row][column];
        memory.states[first + column][lane] = Issuer::stateFor(memory, codes.doubtAt(row, column));
      }
    }
    return true;
  }

  bool run(const Op& op, Warp& warp) const {
    for (const unsigned lane : LanesOf{warp.active}) {
      const Issuer issuer(op, warp, laneBit(lane));
      const std::vector<Block*> blocks = issuer.blocks(isPair);
      if (blocks.empty() || !std::ranges::all_of(blocks, [&](Block* block) { return fill(issuer, *block); }))
        return false;
    }
    return true;
  }
};

}  // namespace

void decodeTensorFill(Decoder& d) {
  if (d.take("4x256b") || d.take("b8x16")) Decoder::unsupported("nothing but the manual's figures says what it does");
  TensorFill fill{takesPair(d), d.address(d.operand(0), ptx::Space::Generic), d.source(d.operand(1), ptx::Type::B64)};
  const unsigned shape = d.requireOneOf({"128x256b", "128x128b", "64x128b", "32x128b"});
  if (shape == 0) fill.columns = 8;
  if (shape >= 2) fill.rows = shape == 2 ? 64 : 32;
  if (shape == 2) fill.pairsNeighbours = d.requireOneOf({"warpx2::02_13", "warpx2::01_23"}) == 1;
  if (shape == 3) d.take("warpx4");
  emitDetailed(d, fill);
}

}  // namespace cudaemu::emulator
