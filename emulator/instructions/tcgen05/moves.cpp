// `tcgen05.ld` and `tcgen05.st` (PTX ISA 9.7.16.8). The manual gives their layouts only as figures. These are the ones
// that CuTe's copy traits state.

#include <fmt/core.h>

#include "emulator/execution/operands.h"
#include "emulator/instructions/tcgen05/issuer.h"
#include "emulator/instructions/tcgen05/tcgen05.h"

namespace cudaemu::emulator {
namespace {

struct TensorMove {
  enum class Shape : uint8_t { S32x32b, S16x64b, S16x128b, S16x256b, S16x32bx2 };
  struct Cell {
    unsigned lane;
    unsigned column;
  };

  Shape shape;
  AddressOperand address{};
  std::vector<Slot> slots{};
  std::span<const ptx::Operand> registers{};
  unsigned split = 0;   ///< How many columns further the second half of the warp has its cells.
  unsigned halves = 1;  ///< 2 if each half of a register has a cell of its own.
  bool loads = false;

  /// Of a thread's nth register, from the address.
  Cell cellOf(unsigned thread, unsigned n) const {
    switch (shape) {
      case Shape::S32x32b: return {thread, halves * n};
      case Shape::S16x64b: return {thread / 4 + thread % 2 * 8, halves * (2 * n + thread / 2 % 2)};
      case Shape::S16x128b: return {thread / 4 + n % 2 * 8, halves * (n / 2 * 4 + thread % 4)};
      case Shape::S16x256b: return {thread / 4 + n / 2 % 2 * 8, halves * (n / 4 * 8 + thread % 4 * 2 + n % 2)};
      default: return {thread % 16, halves * n + thread / 16 * split};
    }
  }

  /// The cell at the address, if the access may be made.
  std::optional<Cell> locate(const Issuer& issuer) const {
    issuer.expectWholeWarp("address", addressesIn(issuer.warp, address));
    const uint32_t at = issuer.address(address);
    const unsigned lanes = shape == Shape::S32x32b ? 32 : 16;
    const unsigned quarter = issuer.warp.index % 4 * 32;
    const unsigned named = TensorMemory::laneOf(at);
    // A GPU takes the quarter from the warp, whatever the address says.
    const Cell first{quarter + named % 32 / lanes * lanes, TensorMemory::columnOf(at)};
    if (named != first.lane) {
      issuer.warp.report({.kind = FaultKind::TensorOutOfQuarter,
                          .site = &issuer.site,
                          .lanes = issuer.lanes,
                          .detail = fmt::format("It names lanes {} to {}, and warp {} may reach only lanes {} to {}.",
                                                named, named + lanes - 1, issuer.warp.index, quarter, quarter + 31),
                          .address = at});
    }
    const bool isSplit = shape == Shape::S16x32bx2;
    const auto columns = static_cast<unsigned>(slots.size()) * halves * (isSplit ? 1 : 32 / lanes);
    const auto rows = static_cast<uint8_t>((lanes == 32 ? 3 : 1) << first.lane / 16);
    const auto reaches = [&](unsigned column) {
      return issuer.reach(issuer.warp.block, column, columns, rows, !loads);
    };
    if (!reaches(first.column) || (isSplit && split != 0 && !reaches(first.column + split))) return std::nullopt;
    return first;
  }

  void load(const Issuer& issuer, TensorMemory& memory, Cell cell, unsigned thread, size_t n) const {
    const uint32_t own = memory.cells[cell.column][cell.lane];
    issuer.warp.lanes<uint32_t>(slots[n])[thread] =
        halves == 1 ? own : (own & 0xffff) | memory.cells[cell.column + 1][cell.lane] << 16;
    for (unsigned half = 0; half < halves; ++half) {
      if (memory.states[cell.column + half][cell.lane] == TensorMemory::kDefined) continue;
      if (std::optional<UndefinedOrigin> origin = issuer.doubtAt(memory, cell.column + half, cell.lane)) {
        if (origin->site == &issuer.site)
          origin->thread = static_cast<uint16_t>(issuer.warp.index * kWarpSize + thread);
        issuer.warp.undefined->spoil(registers[n], thread, {0, *origin}, lowBitsOf(32 / halves) << 16 * half);
      }
    }
  }

  void store(const Issuer& issuer, TensorMemory& memory, Cell cell, unsigned thread, size_t n) const {
    const uint32_t word = wordIn(issuer.warp, slots[n], thread);
    for (unsigned half = 0; half < halves; ++half) {
      memory.cells[cell.column + half][cell.lane] = halves == 1 ? word : word >> 16 * half & 0xffff;
      uint8_t& state = memory.states[cell.column + half][cell.lane] = TensorMemory::kDefined;
      if (!issuer.warp.holdsUndefined) continue;
      const Undefined part = issuer.warp.undefined->get(registers[n], thread).field(16 * half, 32 / halves);
      if (part.bits != 0) state = Issuer::stateFor(memory, part.origin);
    }
  }

  bool run(const Op& op, Warp& warp) const {
    const Issuer issuer(op, warp, warp.active);
    const std::optional<Cell> first = locate(issuer);
    TensorMemory& memory = tensorMemoryOf(warp.block);
    for (size_t n = 0; n < slots.size(); ++n) {
      for (const unsigned thread : LanesOf{warp.active}) {
        if (!first) {
          if (loads) warp.lanes<uint32_t>(slots[n])[thread] = 0;
          continue;
        }
        const Cell own = cellOf(thread, static_cast<unsigned>(n));
        const Cell cell{first->lane + own.lane, first->column + own.column};
        loads ? load(issuer, memory, cell, thread, n) : store(issuer, memory, cell, thread, n);
      }
    }
    return true;
  }
};

}  // namespace

void decodeTensorMove(Decoder& d) {
  using Shape = TensorMove::Shape;
  if (d.take("red")) Decoder::unsupported("its reduction needs sm_103");
  TensorMove move{static_cast<Shape>(d.requireOneOf({"32x32b", "16x64b", "16x128b", "16x256b", "16x32bx2"}))};
  const size_t repeats = size_t{1} << d.requireOneOf({"x1", "x2", "x4", "x8", "x16", "x32", "x64", "x128"});
  const size_t count = repeats * (move.shape == Shape::S16x256b ? 4 : move.shape == Shape::S16x128b ? 2 : 1);
  move.loads = d.opcode() == ptx::Opcode::Tcgen05Ld;
  move.halves = d.take(move.loads ? "pack::16b" : "unpack::16b") ? 2 : 1;
  move.address = d.address(d.operand(move.loads ? 1 : 0), ptx::Space::Generic);
  if (move.shape == Shape::S16x32bx2) move.split = static_cast<uint16_t>(d.integer(move.loads ? 2 : 1));
  const ptx::Operand& data = d.operand(move.loads ? 0 : d.operandCount() - 1);
  move.registers = data.members();
  move.slots = move.loads ? destinationsOf(d, data, d.type()) : sourcesOf(d, data, d.type());
  if (move.slots.size() != count) Decoder::unsupported("its registers do not fit its shape");
  emitDetailed(d, std::move(move));
}

}  // namespace cudaemu::emulator
