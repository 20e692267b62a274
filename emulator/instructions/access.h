#pragma once

#include <algorithm>

#include "emulator/execution/ranges.h"
#include "emulator/instructions/lanewise.h"
#include "ptx/passes/tag_narrow_atomics.h"

// How a warp's addresses become checked host addresses. The lanes nearly always fall in one range, so it is looked up
// once, for the first of them, and the rest are tested against it with vectors.

namespace cudaemu::emulator {

/// The slot of a memory op that holds its address. Its `immediate` is the offset plus the space's window.
inline constexpr size_t kAddressSlot = 5;

/// Lanes whose accesses are valid and lie in one range.
struct Run {
  /// From `origin`. Those of other lanes are safe to load from, but mean nothing.
  PerLane<uint32_t> offsets;
  std::byte* origin;
  Mask lanes;
  uint32_t wordStride;  ///< From one 32-bit word of a lane's data to the next.
  bool hasSlack;
  Place place;

  std::byte* bytes(unsigned lane) const { return origin + offsets[lane]; }
  simd::Words vector(unsigned n) const { return simd::load(&offsets[size_t{n} * simd::kWidth]); }
  /// Whether each lane's offset is `stride` more than that of the lane before.
  bool hasStride(uint32_t stride) const {
    const unsigned leader = firstLane(lanes);
    const simd::Words first = simd::iota() * stride + (offsets[leader] - leader * stride);
    return (lanes & ~simd::lanesWhere([&](unsigned n) { return vector(n) == first + n * simd::kWidth * stride; })) == 0;
  }
};

/// A memory op's `flags`.
struct AccessFlags {
  uint16_t size;  ///< All of one lane's bytes; a power of two, to which its address must be aligned.
  uint8_t count;  ///< The elements that they make.
  AccessKind kind;
  ptx::Space space;
  bool isWindowed;  ///< Only the low 32 bits of the address count.
  uint16_t unused = 0;

  static AccessFlags of(const Op& op) { return std::bit_cast<AccessFlags>(op.flags); }
};

/// Emits a memory op. Its other slots are the caller's to fill.
inline Op& emitAccess(Decoder& decoder, Op::Handler handler, const AddressOperand& address, AccessKind kind,
                      unsigned size, unsigned count = 1) {
  Op& op = decoder.emit(handler);
  op.slots[kAddressSlot] = address.base;
  op.immediate = address.offset + static_cast<int64_t>(windowOf(address.space));
  op.flags = std::bit_cast<uint64_t>(AccessFlags{static_cast<uint16_t>(size), static_cast<uint8_t>(count), kind,
                                                 address.space, windowOf(address.space) != 0});
  return op;
}

template <class Address>
uint64_t genericAddress(const Op& op, Address base) {
  const AccessFlags flags = AccessFlags::of(op);
  const uint64_t sum = base + static_cast<uint64_t>(op.immediate);
  return flags.isWindowed ? windowOf(flags.space) + static_cast<uint32_t>(sum) : sum;
}

/// Finds those of `candidates` that lie validly in `range`, as the first of them does at `address`. Returns the
/// generic address of the run's origin.
template <class Address>
[[gnu::always_inline]] inline uint64_t findRun(Run& run, const Address* addresses, Mask candidates, uint64_t address,
                                               const ValidRange& range, AccessFlags flags) {
  constexpr uint64_t kReach = 1 << 29;  // Gathers take offsets as signed.
  const Address leader = addresses[firstLane(candidates)];
  const auto low = static_cast<uint32_t>(leader);
  uint64_t below = std::min(address - range.base, kReach);
  uint64_t above = std::min(range.base + range.size - flags.size - address, kReach);
  const bool comparesHigh = sizeof(Address) == 8 && !flags.isWindowed;
  if (comparesHigh) {  // The low halves are compared modulo 2^32, which must not wrap.
    below = std::min<uint64_t>(below, low);
    above = std::min<uint64_t>(above, ~low);
  }
  const uint32_t aligned = 0U - flags.size;
  below &= aligned;
  const simd::Words start = simd::splat(low - static_cast<uint32_t>(below));
  const simd::Words limit = simd::splat(static_cast<uint32_t>(below + above));
  run.lanes = candidates & simd::lanesWhere([&](unsigned n) {
                const Address* from = addresses + size_t{n} * simd::kWidth;
                simd::Words offsets = simd::load(from);
                simd::Truths isNear = ~simd::Truths{};
                if constexpr (sizeof(Address) == 8) {
                  const simd::Words second = simd::load(from + simd::kWidth / 2);
                  if (comparesHigh) isNear = simd::odds(offsets, second) == static_cast<uint32_t>(leader >> 32);
                  offsets = simd::evens(offsets, second);
                }
                offsets -= start;
                const simd::Words safe = simd::minimum(offsets, limit) & aligned;
                simd::store(&run.offsets[size_t{n} * simd::kWidth], safe);
                return (safe == offsets) & isNear;
              });
  run.origin = range.bytes + (address - below - range.base);
  run.wordStride = 4;
  run.hasSlack = range.hasSlack();
  run.place = range.place;
  return range.place == Place::Local ? untagged(address - below) : address - below;
}

inline void interleave(Run& run, const ValidRange& range, uint64_t origin) {
  const auto start = static_cast<uint32_t>(origin - kLocalWindow);
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    const uint32_t offset = start + run.offsets[lane];
    run.offsets[lane] = offset / 4 * kLocalWordStride + lane * 4 + offset % 4;
  }
  run.origin = range.bytes;
  run.wordStride = kLocalWordStride;
}

/// Checks and tells of one lane's access to `object`, and moves the whole word around it. Returns whether the launch
/// goes on.
template <class Mover>
[[gnu::noinline, gnu::cold]] bool accessNarrowAtomic(const Op& op, Warp& warp, Mask rest, ptx::NarrowAtomic object) {
  const AccessFlags flags = AccessFlags::of(op);
  const unsigned lane = firstLane(rest);
  // libcu++'s objects are aligned, so this one is a field in a word of the user's own.
  if (object.address % object.size != 0) object = {object.address & ~uint64_t{flags.size - 1U}, flags.size};
  const ValidRange range = findRange(warp, object.address);
  if (!range.contains(object.address, object.size) || !permits(range, flags.kind, flags.space)) {
    Mover::refuse(op, warp, lane);
    return reportBadAccess(warp, {op.site, flags.kind, flags.space, object.size, object.size}, lane, object.address);
  }
  const Run run{{},         range.locate(object.address & ~uint64_t{flags.size - 1U}, lane), laneBit(lane), 4, false,
                range.place};
  Access event{op.site,        warp.frame().path,  range.allocation,
               object.address, run.offsets.data(), nullptr,
               run.lanes,      object.size,        static_cast<uint16_t>(warp.index),
               range.place,    AccessKind::Store};
  if (object.isOverwritten && op.site->tracksDefinedness && !isAllDefined(warp, event)) trackDefinedness(warp, event);
  event.kind = flags.kind;
  event.hasMore = rest != run.lanes;
  deliver(warp, event, [&] { Mover::move(op, warp, run); });
  return true;
}

/// The general case of `access`.
template <class Address, class Mover>
[[gnu::noinline]] const Op* accessInRuns(const Op& op, Warp& warp) {
  const AccessFlags flags = AccessFlags::of(op);
  const Address* addresses = warp.lanes<Address>(op.slots[kAddressSlot]);
  for (Mask rest = warp.active; rest != 0;) {
    const unsigned leader = firstLane(rest);
    const uint64_t address = genericAddress(op, addresses[leader]);
    const ValidRange range = findRange(warp, address);
    if (!range.contains(address, flags.size) || (address & (flags.size - 1)) != 0 ||
        !permits(range, flags.kind, flags.space)) {
      if (const auto object = ptx::NarrowAtomic::of(address); object && op.site->isStrong() && flags.size <= 4) {
        if (!accessNarrowAtomic<Mover>(op, warp, rest, *object)) return suspended();
      } else {
        if (!reportBadAccess(warp, {op.site, flags.kind, flags.space, flags.size, flags.size}, leader, address))
          return suspended();
        Mover::refuse(op, warp, leader);
      }
      rest &= rest - 1;
      continue;
    }
    Run run;
    const uint64_t origin = findRun(run, addresses, rest, address, range, flags);
    rest &= ~run.lanes;
    const PerLane<uint32_t> offsets = run.offsets;
    if (range.place == Place::Local) interleave(run, range, origin);
    std::array<PerLane<uint32_t>, 4> values;
    const bool hasValues = op.site->wantsValues && Mover::copyValues(op, warp, values);
    const Access event{op.site,     warp.frame().path, range.allocation,
                       origin,      offsets.data(),    hasValues ? values.data() : nullptr,
                       run.lanes,   flags.size,        static_cast<uint16_t>(warp.index),
                       range.place, flags.kind,        Completion::None,
                       0,           rest != 0};
    deliver(warp, event, [&] { Mover::move(op, warp, run); });
  }
  return op.next();
}

/// The handler of a memory op. A Mover has `move` for a run, `refuse` for an invalid lane, and `copyValues` for tools.
template <class Address, class Mover>
[[gnu::noinline, gnu::flatten]] const Op* access(const Op& op, Warp& warp) {
  const AccessFlags flags = AccessFlags::of(op);
  const Address* addresses = warp.lanes<Address>(op.slots[kAddressSlot]);
  const uint64_t address = genericAddress(op, addresses[firstLane(warp.active)]);
  const ValidRange range = findRange(warp, address);
  if (op.site->watchesAccesses || !range.contains(address, flags.size) || (address & (flags.size - 1)) != 0 ||
      !permits(range, flags.kind, flags.space)) {
    return accessInRuns<Address, Mover>(op, warp);
  }
  Run run;
  const uint64_t origin = findRun(run, addresses, warp.active, address, range, flags);
  if (run.lanes != warp.active) return accessInRuns<Address, Mover>(op, warp);
  if (range.place == Place::Local) interleave(run, range, origin);
  Mover::move(op, warp, run);
  return op.next();
}

template <class Mover>
Op::Handler accessHandler(const AddressOperand& address) {
  return address.width == Width::Word ? access<uint32_t, Mover> : access<uint64_t, Mover>;
}

}  // namespace cudaemu::emulator
