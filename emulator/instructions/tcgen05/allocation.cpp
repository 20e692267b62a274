// Allocating tensor memory (PTX ISA 9.7.16.7).

#include <fmt/core.h>

#include <cstring>

#include "emulator/execution/operands.h"
#include "emulator/execution/scattered_access.h"
#include "emulator/instructions/tcgen05/issuer.h"
#include "emulator/instructions/tcgen05/tcgen05.h"

namespace cudaemu::emulator {
namespace {

/// Parks the warp until `wakeWaiters`, when it runs `op` again. That must not be its instruction's first.
const Op* tryAgainLater(const Op& op, Warp& warp, unsigned barrier) { return warp.park((&op)[-1], barrier); }

void wakeWaiters(Block& block, unsigned barrier) {
  for (Warp& warp : block.warps()) warp.release(barrier);
  block.cluster.noteProgress();
}

const Op* comeToPeer(const Op& op, Warp& warp) {
  const std::vector<Block*> pair = Issuer(op, warp, warp.active).blocks(true);
  if (pair.empty()) return suspended();
  ++tensorMemoryOf(warp.block).pairSteps;
  wakeWaiters(*pair[~warp.block.rank & 1], Block::kPeerBarrier);
  return op.next();
}

/// A GPU may or may not wait here. Always waiting brings out the hangs that depend on that.
const Op* awaitPeer(const Op& op, Warp& warp) {
  Block& peer = warp.block.cluster.blocks()[warp.block.rank ^ 1];
  const bool hasCome = tensorMemoryOf(peer).pairSteps >= tensorMemoryOf(warp.block).pairSteps;
  return hasCome ? op.next() : tryAgainLater(op, warp, Block::kPeerBarrier);
}

void emitMeeting(Decoder& d) {
  d.emit(comeToPeer);
  d.emit(awaitPeer);
}

bool isValidCount(const Issuer& issuer, Slot count) {
  issuer.expectWholeWarp("number of columns", count);
  const uint32_t columns = issuer.word(count);
  if (columns >= 32 && columns <= TensorMemory::kColumns && std::has_single_bit(columns)) return true;
  return issuer.report(FaultKind::IllegalInstruction,
                       fmt::format("its count of {} columns is not a power of two from 32 to 512", columns));
}

std::optional<unsigned> findRoom(const TensorMemory& memory, unsigned columns) {
  for (unsigned first = 0; first < TensorMemory::kColumns; first += columns) {
    const auto isInWay = [&](const TensorMemory::Piece& piece) {
      return piece.column < first + columns && first < piece.column + piece.columns;
    };
    if (std::ranges::none_of(memory.pieces, isInWay)) return first;
  }
  return std::nullopt;
}

/// Slot 0 holds the number of columns, and the detail says where their address goes.
const Op* allocate(const Op& op, Warp& warp) {
  const Issuer issuer(op, warp, warp.active);
  TensorMemory& memory = tensorMemoryOf(warp.block);
  const uint32_t columns = issuer.word(op.slots[0]);
  if (!isValidCount(issuer, op.slots[0])) return suspended();
  const std::optional<unsigned> first = findRoom(memory, columns);
  if (!first) return tryAgainLater(op, warp, Block::kColumnsBarrier);
  if (memory.isRelinquished) {
    issuer.report(FaultKind::TensorMisuse, "The block may not allocate after a tcgen05.relinquish_alloc_permit.");
  } else if (columns > memory.latestColumns) {
    issuer.report(FaultKind::TensorMisuse,
                  fmt::format("It asks for {} columns after {}. A block must allocate its largest part first.", columns,
                              memory.latestColumns));
  }
  memory.latestColumns = columns;
  memory.pieces.push_back({*first, columns, op.site, warp.index});
  for (unsigned column = *first; column < *first + columns; ++column) {
    memory.states[column].fill(TensorMemory::kUnwritten);
    memory.freed[column] = false;
  }
  issuer.tellTools(warp.block, *first, columns);
  const auto& to = op.as<AddressOperand>();
  const ScatteredAccess access{{op.site, AccessKind::Store, ptx::Space::Shared, 4, 4}};
  // To the warp's threads the store lies between two meetings.
  announce(warp, *op.site, Synchronisation::Kind::Warp, warp.active);
  if (!access.make(warp, issuer.lane(), addressIn(warp, to, issuer.lane()),
                   [&](std::byte* bytes) { std::memcpy(bytes, &*first, 4); }))
    return suspended();
  announce(warp, *op.site, Synchronisation::Kind::Warp, warp.active);
  return op.next();
}

/// The slots hold the address, and the number of columns. `flags` is set for a pair.
const Op* deallocate(const Op& op, Warp& warp) {
  const Issuer issuer(op, warp, warp.active);
  TensorMemory& memory = tensorMemoryOf(warp.block);
  const uint32_t address = issuer.word(op.slots[0]);
  const uint32_t columns = issuer.word(op.slots[1]);
  if (!isValidCount(issuer, op.slots[1])) return suspended();
  const auto piece = std::ranges::find(memory.pieces, address, &TensorMemory::Piece::column);
  if (piece == memory.pieces.end()) {
    issuer.report(FaultKind::TensorInvalidFree, fmt::format("The block holds no allocation at {:#x}.", address));
    return op.next();
  }
  if (piece->columns != columns) {
    issuer.report(FaultKind::TensorInvalidFree,
                  fmt::format("It frees {} columns of an allocation of {}.", columns, piece->columns));
  }
  for (const Block* owner : issuer.blocks(op.flags != 0)) issuer.tellTools(*owner, address, piece->columns);
  for (unsigned column = address; column < address + piece->columns; ++column) memory.freed[column] = true;
  memory.pieces.erase(piece);
  wakeWaiters(warp.block, Block::kColumnsBarrier);
  return op.next();
}

const Op* relinquish(const Op& op, Warp& warp) {
  tensorMemoryOf(warp.block).isRelinquished = true;
  return op.next();
}

}  // namespace

void decodeTensorAllocation(Decoder& d) {
  const bool isPair = takesPair(d);
  if (d.opcode() == ptx::Opcode::Tcgen05Relinquish) return void(d.emit(relinquish));
  d.type();
  const Slot columns = d.source(d.operand(1), ptx::Type::U32);
  if (isPair) emitMeeting(d);
  if (d.opcode() == ptx::Opcode::Tcgen05Dealloc) {
    d.emit(deallocate, {d.source(d.operand(0), ptx::Type::U32), columns}).flags = isPair ? 1 : 0;
    return;
  }
  const AddressOperand* to = d.keep(d.address(d.operand(0), d.takeSpace()));
  d.emit(allocate, {columns}).detail = to;
  if (isPair) emitMeeting(d);  // Either block may use the other's columns at once.
}

}  // namespace cudaemu::emulator
