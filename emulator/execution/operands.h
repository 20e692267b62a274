#pragma once

#include "emulator/execution/decoder.h"
#include "emulator/execution/warp.h"
#include "emulator/memory/combine.h"

// What the instructions that go lane by lane, or have more operands than an op has slots, share.

namespace cudaemu::emulator {

/// The generic address that `operand` gives in one lane.
inline uint64_t addressIn(const Warp& warp, const AddressOperand& operand, unsigned lane) {
  const uint64_t base = operand.width == Width::Word ? warp.lanes<uint32_t>(operand.base)[lane]
                                                     : warp.lanes<uint64_t>(operand.base)[lane];
  const uint64_t sum = base + static_cast<uint64_t>(operand.offset);
  return windowOf(operand.space) == 0 ? sum : windowOf(operand.space) + static_cast<uint32_t>(sum);
}

inline PerLane<uint64_t> addressesIn(const Warp& warp, const AddressOperand& operand) {
  const uint64_t window = windowOf(operand.space);
  const uint64_t kept = window == 0 ? UINT64_MAX : UINT32_MAX;
  const auto offset = static_cast<uint64_t>(operand.offset);
  PerLane<uint64_t> addresses;
  const auto fill = [&](const auto* __restrict bases) {
    for (unsigned lane = 0; lane < kWarpSize; ++lane) addresses[lane] = window + ((bases[lane] + offset) & kept);
  };
  operand.width == Width::Word ? fill(warp.lanes<uint32_t>(operand.base)) : fill(warp.lanes<uint64_t>(operand.base));
  return addresses;
}

inline uint32_t wordIn(const Warp& warp, Slot slot, unsigned lane) { return warp.lanes<uint32_t>(slot)[lane]; }

/// The slots of the members of a vector operand, however many it has.
inline std::vector<Slot> sourcesOf(Decoder& decoder, const ptx::Operand& operand, ptx::Type type) {
  std::vector<Slot> slots;
  for (const ptx::Operand& member : operand.elements) slots.push_back(decoder.source(member, type));
  if (slots.empty()) slots.push_back(decoder.source(operand, type));
  return slots;
}

inline std::vector<Slot> destinationsOf(Decoder& decoder, const ptx::Operand& operand, ptx::Type type) {
  std::vector<Slot> slots;
  for (const ptx::Operand& member : operand.elements) slots.push_back(decoder.destination(member, type));
  if (slots.empty()) slots.push_back(decoder.destination(operand, type));
  return slots;
}

/// Takes the operator of an atomic or a reduction.
Combination takeCombination(Decoder& decoder, ptx::Type type);
/// Takes `.sync.aligned`, and emits the op that waits until the whole warp stands at the next one.
void emitConvergence(Decoder& decoder);

/// Tells the tools that asked for it of a synchronisation by some lanes.
void announce(Warp& warp, const Site& site, Synchronisation::Kind kind, Mask lanes, unsigned barrier = 0,
              uint64_t address = 0);

/// Emits an op that calls `detail.run(op, warp)`, which returns whether the launch goes on.
template <class Detail>
void emitDetailed(Decoder& decoder, Detail detail) {
  const Op::Handler handler = [](const Op& op, Warp& warp) {
    return op.as<Detail>().run(op, warp) ? op.next() : suspended();
  };
  const Detail* kept = decoder.keep(std::move(detail));
  decoder.emit(handler).detail = kept;
}

}  // namespace cudaemu::emulator
