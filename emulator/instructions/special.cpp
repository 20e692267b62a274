// Special registers (PTX ISA chapter 10). Those that are the same for a whole launch come from `GridConstants`.

#include <algorithm>
#include <ctime>

#include "emulator/execution/cluster.h"
#include "emulator/execution/grid.h"
#include "emulator/instructions/families.h"
#include "emulator/instructions/lanewise.h"

namespace cudaemu::emulator {
namespace {

using ptx::SpecialKind;

uint64_t nanoseconds(const Warp& warp, clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 + static_cast<uint64_t>(now.tv_nsec) +
         warp.block.grid.skippedNanoseconds();
}

/// The clock keeps real time at the GPU's rate, so that a kernel which waits for some cycles takes as long as there.
uint64_t cycles(const Warp& warp) {
  const uint64_t now = nanoseconds(warp, CLOCK_MONOTONIC);
  const uint64_t kilohertz = warp.launch().device().shape.clockKilohertz;
  return now / 1'000'000 * kilohertz + now % 1'000'000 * kilohertz / 1'000'000;
}

uint64_t valueInWarp(const Warp& warp, SpecialKind kind, unsigned axis) {
  const Block& block = warp.block;
  const LaunchConfig& config = block.launch.config();
  switch (kind) {
    case SpecialKind::Ctaid: return block.index()[axis];
    case SpecialKind::Warpid: return warp.index;
    case SpecialKind::Smid: return config.grid.linear(block.index()) % block.launch.device().shape.multiprocessors;
    case SpecialKind::Clusterid: return block.cluster.index()[axis];
    case SpecialKind::ClusterCtaid: return config.cluster.locate(block.rank)[axis];
    case SpecialKind::ClusterCtarank: return block.rank;
    case SpecialKind::ClockHi: return cycles(warp) >> 32;
    case SpecialKind::GlobaltimerHi: return nanoseconds(warp, CLOCK_REALTIME) >> 32;
    case SpecialKind::Globaltimer:
    case SpecialKind::GlobaltimerLo: return nanoseconds(warp, CLOCK_REALTIME);
    default: return cycles(warp);
  }
}

template <class Lane>
const Op* readForWarp(const Op& op, Warp& warp) {
  writeToAll(
      warp, op.slots[0],
      static_cast<Lane>(valueInWarp(warp, static_cast<SpecialKind>(op.flags), static_cast<unsigned>(op.immediate))));
  return op.next();
}

template <uint32_t Dim3::* Axis>
const Op* readBlockIndex(const Op& op, Warp& warp) {
  writeToAll(warp, op.slots[0], warp.block.index().*Axis);
  return warp.proceed(op.next());
}

const Op* readThreadIndex(const Op& op, Warp& warp) {
  const PerLane<uint32_t>& indices =
      warp.block.grid.constants().threadIndices(warp.index, static_cast<unsigned>(op.immediate));
  return writeAndProceed<uint32_t>(op, warp, [&](uint32_t* lanes) {
    for (unsigned lane = 0; lane < kWarpSize; lane += simd::kWidth)
      simd::store(lanes + lane, simd::load(&indices[lane]));
  });
}

std::optional<uint32_t> valueInLane(SpecialKind kind, unsigned lane) {
  const Mask below = laneBit(lane) - 1;
  switch (kind) {
    case SpecialKind::Laneid: return lane;
    case SpecialKind::LanemaskEq: return laneBit(lane);
    case SpecialKind::LanemaskLt: return below;
    case SpecialKind::LanemaskLe: return below | laneBit(lane);
    case SpecialKind::LanemaskGe: return ~below;
    case SpecialKind::LanemaskGt: return ~(below | laneBit(lane));
    default: return std::nullopt;
  }
}

const Op* readTable(const Op& op, Warp& warp) {
  writeLanes<uint32_t>(warp, op.slots[0],
                       [&](uint32_t* lanes) { std::ranges::copy(op.as<PerLane<uint32_t>>(), lanes); });
  return op.next();
}

void emitForWarp(Decoder& d, Op::Handler handler, Slot to, ptx::SpecialRegister special) {
  const bool isTime = (special.kind >= SpecialKind::Clock && special.kind <= SpecialKind::Clock64) ||
                      (special.kind >= SpecialKind::Globaltimer && special.kind <= SpecialKind::GlobaltimerHi);
  if (isTime) d.markPolling();
  Op& op = d.emit(handler, {to});
  op.flags = static_cast<uint64_t>(special.kind);
  op.immediate = special.component;
}

}  // namespace

void emitSpecial(Decoder& d, Slot to, ptx::SpecialRegister special) {
  if (special.kind == SpecialKind::Tid && special.component < 3) {
    d.emit(readThreadIndex, {to}).immediate = special.component;
  } else if (special.kind == SpecialKind::Ctaid && special.component < 3) {
    d.emit(std::array{readBlockIndex<&Dim3::x>, readBlockIndex<&Dim3::y>, readBlockIndex<&Dim3::z>}[special.component],
           {to});
  } else if (special.kind == SpecialKind::Tid || valueInLane(special.kind, 0)) {
    PerLane<uint32_t> table;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) table[lane] = valueInLane(special.kind, lane).value_or(0);
    d.emit(readTable, {to}).detail = d.keep(table);
  } else {
    emitForWarp(d, readForWarp<uint32_t>, to, special);
  }
}

Slot readSpecial(Decoder& d, ptx::SpecialRegister special, Width width) {
  if (GridConstants::isUniform(special.kind)) return d.launchConstant({.width = width, .special = special});
  const Slot slot = d.temporary(width);
  if (width == Width::Word) {
    emitSpecial(d, slot, special);
  } else if (width == Width::Double &&
             (special.kind == SpecialKind::Clock64 || special.kind == SpecialKind::Globaltimer)) {
    emitForWarp(d, readForWarp<uint64_t>, slot, special);
  } else {
    Decoder::unsupported("a special register has the wrong size");
  }
  return slot;
}

}  // namespace cudaemu::emulator
