// `ld`, `ldu` and `st` (PTX ISA 9.7.9). The elements are in slots 0 to 3.

#include <algorithm>

#include "emulator/instructions/access.h"
#include "emulator/instructions/families.h"
#include "emulator/instructions/regular_access.h"

namespace cudaemu::emulator {
namespace {

using Kind = ptx::Operand::Kind;
using ptx::Space;
using ptx::Type;
using simd::Eight;
using simd::Four;
using simd::kVectors;
using simd::kWidth;

/// Where element `n` of a lane's data begins, from the lane's first byte.
template <class T>
uint32_t elementOffset(const Run& run, unsigned n) {
  const auto offset = static_cast<uint32_t>(n * sizeof(T));
  return offset / 4 * run.wordStride + offset % 4;
}

template <class T>
T readElement(const std::byte* bytes, uint32_t wordStride) {
  if (sizeof(T) < 8 || wordStride == 4) return *reinterpret_cast<const T*>(bytes);
  return static_cast<T>(uint64_t{readElement<uint32_t>(bytes + wordStride, 4)} << 32 | readElement<uint32_t>(bytes, 4));
}

template <class T>
void writeElement(std::byte* bytes, uint32_t wordStride, T value) {
  if (sizeof(T) < 8 || wordStride == 4) {
    *reinterpret_cast<T*>(bytes) = value;
    return;
  }
  writeElement(bytes, 4, static_cast<uint32_t>(value));
  writeElement(bytes + wordStride, 4, static_cast<uint32_t>(uint64_t{value} >> 32));
}

/// Neighbouring lanes mostly read neighbouring words, in some order. Then one load and a permute beat a gather.
inline void loadWords(uint32_t* lanes, const Run& run, const std::byte* origin) {
  for (unsigned n = 0; n < kVectors; ++n) {
    const uint32_t first = run.offsets[size_t{n} * kWidth];
    const simd::Words distances = run.vector(n) - first;
    const Mask outside = simd::toMask(distances >= 4 * kWidth) & run.lanes >> n * kWidth;
    simd::store(lanes + size_t{n} * kWidth, outside == 0 ? simd::permute(simd::load(origin + first), distances >> 2)
                                                         : simd::gather(origin, run.vector(n)));
  }
}

/// Whether every lane moves four words that lie side by side.
template <class T>
bool movesQuads(const Op& op, const Run& run) {
  return sizeof(T) == 4 && !simd::kIsPortable && AccessFlags::of(op).count == 4 && run.lanes == kAllLanes &&
         run.wordStride == 4;
}

void loadQuads(const Op& op, Warp& warp, const Run& run) {
  for (unsigned first = 0; first < kWarpSize; first += 8) {
    std::array<Eight, 4> rows;
#pragma GCC unroll 4
    for (unsigned n = 0; n < 4; ++n) {
      std::array<Four, 2> quads;
      std::memcpy(&quads[0], run.bytes(first + n), sizeof(Four));
      std::memcpy(&quads[1], run.bytes(first + n + 4), sizeof(Four));
      rows[n] = __builtin_shufflevector(quads[0], quads[1], 0, 1, 2, 3, 4, 5, 6, 7);
    }
    simd::transposeQuads(rows);
#pragma GCC unroll 4
    for (unsigned n = 0; n < 4; ++n) *reinterpret_cast<Eight*>(warp.lanes<uint32_t>(op.slots[n]) + first) = rows[n];
  }
}

void storeQuads(const Op& op, Warp& warp, const Run& run) {
  for (unsigned first = 0; first < kWarpSize; first += 8) {
    std::array<Eight, 4> rows;
#pragma GCC unroll 4
    for (unsigned n = 0; n < 4; ++n) rows[n] = *reinterpret_cast<Eight*>(warp.lanes<uint32_t>(op.slots[n]) + first);
    simd::transposeQuads(rows);
#pragma GCC unroll 8
    for (unsigned n = 0; n < 8; ++n) {
      const Eight row = rows[n % 4];
      const Four quad =
          n < 4 ? __builtin_shufflevector(row, row, 0, 1, 2, 3) : __builtin_shufflevector(row, row, 4, 5, 6, 7);
      std::memcpy(run.bytes(first + n), &quad, sizeof quad);
    }
  }
}

template <class T>
struct Load {
  using Element = T;
  static constexpr bool kLoads = true;
  using Lane = LaneOf<T>;

  template <class Compute>
  static void write(Warp& warp, Slot slot, Mask chosen, Compute compute) {
    const bool overwrites = chosen == warp.active && warp.mayOverwrite(slot);
    compute(overwrites ? warp.lanes<Lane>(slot) : reinterpret_cast<Lane*>(warp.unblended.data()));
    if (!overwrites) blend<Lane>(warp, slot, chosen);
  }

  [[gnu::always_inline]] static void move(const Op& op, Warp& warp, const Run& run) {
    if (sizeof(T) == 4 && !simd::kIsPortable && AccessFlags::of(op).count == 1 && run.hasSlack) {
      return write(warp, op.slots[0], run.lanes,
                   [&](Lane* lanes) { loadWords(reinterpret_cast<uint32_t*>(lanes), run, run.origin); });
    }
    moveElements(op, warp, run);
  }

  static void moveElements(const Op& op, Warp& warp, const Run& run) {
    if (movesQuads<T>(op, run)) return loadQuads(op, warp, run);
    const unsigned count = AccessFlags::of(op).count;
    const bool isUniform = !simd::kIsPortable && run.hasStride(0);
    const bool isDense = !simd::kIsPortable && !isUniform && run.lanes == kAllLanes && run.wordStride == 4 &&
                         count == 1 && run.hasStride(sizeof(T));
    for (unsigned n = 0; n < count; ++n) {
      const std::byte* origin = run.origin + elementOffset<T>(run, n);
      write(warp, op.slots[n], run.lanes, [&](Lane* lanes) {
        if (isUniform) {
          std::fill_n(lanes, kWarpSize, readElement<T>(origin + run.offsets[firstLane(run.lanes)], run.wordStride));
        } else if (isDense) {
          const T* __restrict elements = reinterpret_cast<const T*>(origin + run.offsets[0]);
          for (unsigned lane = 0; lane < kWarpSize; ++lane) lanes[lane] = elements[lane];
        } else if (sizeof(T) == 4 && !simd::kIsPortable && run.hasSlack) {
          loadWords(reinterpret_cast<uint32_t*>(lanes), run, origin);
        } else {
          for (const unsigned lane : LanesOf{run.lanes})
            lanes[lane] = readElement<T>(origin + run.offsets[lane], run.wordStride);
        }
      });
    }
  }

  static void refuse(const Op& op, Warp& warp, unsigned lane) {
    for (unsigned n = 0; n < AccessFlags::of(op).count; ++n) warp.lanes<Lane>(op.slots[n])[lane] = 0;
  }

  static bool copyValues(const Op& /*op*/, Warp& /*warp*/, std::span<PerLane<uint32_t>> /*planes*/) { return false; }
};

template <class T>
struct Store {
  using Element = T;
  static constexpr bool kLoads = false;
  using Lane = LaneOf<T>;

  [[gnu::always_inline]] static void move(const Op& op, Warp& warp, const Run& run) {
    if (sizeof(T) == 4 && !simd::kIsPortable && AccessFlags::of(op).count == 1)
      return storeWords(warp.lanes<uint32_t>(op.slots[0]), run);
    moveElements(op, warp, run);
  }

  [[gnu::always_inline]] static void storeWords(const uint32_t* lanes, const Run& run) {
    Mask rest = run.lanes;
    for (unsigned n = 0; n < kVectors; ++n) {
      const unsigned first = n * kWidth;
      const Mask own = run.lanes & simd::kVectorLanes << first;
      if (simd::toMask(run.vector(n) == simd::iota() * 4 + run.offsets[first]) << first != own ||
          own != simd::kVectorLanes << first)
        break;
      simd::store(run.bytes(first), simd::load(lanes + first));
      rest &= ~own;
    }
    if (rest == kAllLanes) {
      for (unsigned lane = 0; lane < kWarpSize; ++lane) writeElement(run.bytes(lane), 4, lanes[lane]);
    } else {
      for (const unsigned lane : LanesOf{rest}) writeElement(run.bytes(lane), 4, lanes[lane]);
    }
  }

  static void moveElements(const Op& op, Warp& warp, const Run& run) {
    if (movesQuads<T>(op, run)) return storeQuads(op, warp, run);
    for (unsigned n = 0; n < AccessFlags::of(op).count; ++n) {
      std::byte* origin = run.origin + elementOffset<T>(run, n);
      const Lane* lanes = warp.lanes<Lane>(op.slots[n]);
      for (const unsigned lane : LanesOf{run.lanes})
        writeElement(origin + run.offsets[lane], run.wordStride, static_cast<T>(lanes[lane]));
    }
  }

  static void refuse(const Op& /*op*/, Warp& /*warp*/, unsigned /*lane*/) {}

  static bool copyValues(const Op& op, Warp& warp, std::span<PerLane<uint32_t>> planes) {
    for (unsigned n = 0; n < AccessFlags::of(op).count; ++n) {
      const Lane* lanes = warp.lanes<Lane>(op.slots[n]);
      const size_t at = n * sizeof(T);
      for (unsigned lane = 0; lane < kWarpSize; ++lane) {
        const auto value = static_cast<T>(lanes[lane]);
        planes[at / 4][lane] = (at % 4 == 0 ? 0 : planes[at / 4][lane]) | static_cast<uint32_t>(value) << at % 4 * 8;
        if constexpr (sizeof(T) == 8) planes[at / 4 + 1][lane] = static_cast<uint32_t>(value >> 32);
      }
    }
    return true;
  }
};

/// A function's own parameters and those of its calls lie at known places in the frame, and need no check.
template <class Mover>
const Op* accessParameter(const Op& op, Warp& warp) {
  const uint32_t offset = warp.frame().base + static_cast<uint32_t>(op.immediate);
  Run run;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) run.offsets[lane] = lane * 4;
  run.origin = reinterpret_cast<std::byte*>(warp.stack.word(offset)) + offset % 4;
  run.lanes = warp.active;
  run.wordStride = kLocalWordStride;
  run.hasSlack = true;
  Mover::move(op, warp, run);
  return op.next();
}

/// Before a plain store it makes a release, and after a plain load an acquire.
const Op* fenceOnHost(const Op& op, Warp& warp) {
  std::atomic_thread_fence(std::memory_order_acq_rel);
  return warp.proceed(op.next());
}

/// What a load and a store have in common.
struct Transfer {
  Transfer(Decoder& decoder, size_t dataOperand, size_t addressOperand)
      : d(decoder),
        type(d.type()),
        space(d.takeSpace()),
        registers(d.elements(dataOperand, d.takeVectorSize())),
        address(d.operand(addressOperand)),
        size(static_cast<unsigned>(ptx::bytesOf(type) * registers.size())) {
    d.takeOrdering();
    d.takeCacheHints();
    d.take("mmio");
    if (size > 16 || registers.size() > 4 || type == Type::Pred) Decoder::unsupported("its size is not modelled");
  }

  /// The parameter that the address names, if the access lies validly within it.
  const ptx::Operand* parameter() const {
    if (!address.is(Kind::Address) || !address.elements[0].is(Kind::Local)) return nullptr;
    const ptx::Variable& variable = d.routine().code.variables[address.elements[0].index];
    const bool fits = address.value >= 0 && static_cast<uint64_t>(address.value) + size <= variable.size() &&
                      offset() % std::min(size, 4U) == 0;
    return variable.space == Space::Param && fits ? address.elements.data() : nullptr;
  }
  uint32_t offset() const {
    return static_cast<uint32_t>(d.routine().addresses[address.elements[0].index] +
                                 static_cast<uint64_t>(address.value));
  }

  template <class Mover>
  void emit(AccessKind kind, std::vector<Slot> slots) const {
    if (type == Type::B128) slots.push_back(slots[0].highHalf());
    const auto count = static_cast<unsigned>(slots.size());
    const bool isDirect = parameter() != nullptr && d.routine().livesInFrame(parameter()->index) &&
                          (offset() < d.routine().addressableBegin || !d.site().watchesAccesses);
    const AddressOperand from =
        isDirect ? AddressOperand{{}, Width::Word, offset(), Space::Generic} : d.address(address, space);
    if (d.site().ordering() == ptx::Ordering::Release) d.emit(fenceOnHost);
    Op& op = emitAccess(d, isDirect ? accessParameter<Mover> : regularAccessHandler<Mover>(d.site(), from, count), from,
                        kind, size, count);
    std::ranges::copy(slots, op.slots.begin());
    if (d.site().ordering() == ptx::Ordering::Acquire) d.emit(fenceOnHost);
  }

  Decoder& d;
  Type type;
  Space space;
  std::span<const ptx::Operand> registers;
  const ptx::Operand& address;
  unsigned size;
};

void loadKernelParameter(const Transfer& load) {
  const unsigned bytes = ptx::bytesOf(load.type);
  for (uint32_t n = 0; n < load.registers.size(); ++n) {
    const LaunchConstant value{.width = widthOf(load.type),
                               .parameter = {load.offset() + n * bytes, bytes},
                               .isSigned = ptx::isSigned(load.type)};
    emitMove(load.d, load.registers[n], load.d.launchConstant(value), load.type);
  }
}

}  // namespace

void decodeLoad(Decoder& d) {
  const Transfer load(d, 0, 1);
  d.take("nc");
  if (load.parameter() != nullptr && d.routine().isKernelParameter(load.parameter()->index) && load.type != Type::B128)
    return loadKernelParameter(load);
  if (d.site().isStrong()) d.markPolling();
  std::vector<Slot> slots;
  for (const ptx::Operand& element : load.registers) slots.push_back(d.destination(element, load.type));
  const bool isSigned = ptx::isSigned(load.type);
  switch (ptx::bytesOf(load.type)) {
    case 1:
      return isSigned ? load.emit<Load<int8_t>>(AccessKind::Load, slots)
                      : load.emit<Load<uint8_t>>(AccessKind::Load, slots);
    case 2:
      return isSigned ? load.emit<Load<int16_t>>(AccessKind::Load, slots)
                      : load.emit<Load<uint16_t>>(AccessKind::Load, slots);
    case 4: return load.emit<Load<uint32_t>>(AccessKind::Load, slots);
    default: return load.emit<Load<uint64_t>>(AccessKind::Load, slots);
  }
}

void decodeStore(Decoder& d) {
  const Transfer store(d, 1, 0);
  std::vector<Slot> slots;
  for (const ptx::Operand& element : store.registers) slots.push_back(d.source(element, store.type));
  switch (ptx::bytesOf(store.type)) {
    case 1: return store.emit<Store<uint8_t>>(AccessKind::Store, slots);
    case 2: return store.emit<Store<uint16_t>>(AccessKind::Store, slots);
    case 4: return store.emit<Store<uint32_t>>(AccessKind::Store, slots);
    default: return store.emit<Store<uint64_t>>(AccessKind::Store, slots);
  }
}

}  // namespace cudaemu::emulator
