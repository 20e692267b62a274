#pragma once

#include "emulator/instructions/access.h"

// Short cuts for the commonest loads and stores that no tool watches: the lanes follow one another, or all read one
// place, or stay within one shared array. Each falls back on `access`, which the portable build uses alone.

namespace cudaemu::emulator {

#ifdef CUDAEMU_HAS_MASKED_VECTORS

/// Whether the active lanes' addresses are `Stride` apart, given the one that lane 0 would have.
template <unsigned Stride, class Address>
[[gnu::always_inline]] inline bool isStrided(const Address* addresses, Mask active, Address origin) {
  using Vector [[gnu::vector_size(sizeof(simd::Words))]] = Address;
  constexpr unsigned kStep = sizeof(Vector) / sizeof(Address);
  Vector steps{};
  for (unsigned n = 0; n < kStep; ++n) steps[n] = n * Stride;
  const auto misfit = [&](unsigned lane) {
    return simd::load(addresses + lane) ^ simd::Words(steps + Address{lane * Stride} + origin);
  };
  if (active == kAllLanes) {
    simd::Words any{};
    for (unsigned lane = 0; lane < kWarpSize; lane += kStep) any |= misfit(lane);
    return simd::isZero(any);
  }
  return (active & ~simd::lanesWhere([&](unsigned n) {
            const simd::Words first = misfit(n * simd::kWidth);
            if constexpr (sizeof(Address) == 4) return first == 0;
            const simd::Words second = misfit(n * simd::kWidth + kStep);
            return (simd::evens(first, second) | simd::odds(first, second)) == 0;
          })) == 0;
}

/// The host address of `length` valid bytes in global or shared memory, or null. 32-bit addresses are shared ones.
template <bool Loads, class Address>
[[gnu::always_inline]] inline std::byte* locateSpan(const Op& op, Warp& warp, Address base, uint32_t length,
                                                    uint32_t alignment) {
  const uint64_t address = base + static_cast<uint64_t>(op.immediate);
  if ((address & (alignment - 1)) != 0) return nullptr;
  if (sizeof(Address) == 8) {
    if (const Allocation* allocation = warp.block.memory.nearOwned(address)) {
      return allocation->contains(address, length) && allocation->admits(Loads) ? allocation->bytesAt(address)
                                                                                : nullptr;
    }
    if (!inWindow(address, kSharedWindow) || AccessFlags::of(op).space != ptx::Space::Generic) return nullptr;
  }
  const auto offset = static_cast<uint32_t>(address);
  if (offset >= kSharedLimit) return nullptr;
  const Extent extent = warp.block.sharedExtents[offset / SharedLayout::kGranule];
  return offset >= extent.begin && offset + length <= extent.begin + extent.size ? warp.block.shared() + offset
                                                                                 : nullptr;
}

template <class T>
[[gnu::always_inline]] inline const Op* loadDense(const Op& op, Warp& warp, const T* elements) {
  return writeAndProceed<LaneOf<T>>(op, warp, [&](LaneOf<T>* __restrict lanes) {
    if (sizeof(T) == 4 && warp.active != kAllLanes) {
      for (unsigned lane = 0; lane < kWarpSize; lane += simd::kWidth)
        simd::store(lanes + lane, simd::loadSome(elements + lane, warp.active >> lane));
    } else if (sizeof(T) >= 4) {
      for (unsigned lane = 0; lane < kWarpSize; lane += sizeof(simd::Words) / sizeof(T))
        simd::store(lanes + lane, simd::load(elements + lane));
    } else {
      for (unsigned lane = 0; lane < kWarpSize; ++lane)
        lanes[lane] = elements[lane];  // NOLINT(bugprone-signed-char-misuse)
    }
  });
}

template <class T>
[[gnu::always_inline]] inline const Op* storeDense(const Op& op, Warp& warp, T* __restrict elements) {
  const LaneOf<T>* lanes = warp.lanes<LaneOf<T>>(op.slots[0]);
  const Mask active = warp.active;
  if (sizeof(T) < 4) {
    for (unsigned lane = 0; lane < kWarpSize; ++lane) elements[lane] = static_cast<T>(lanes[lane]);
  } else {
    for (unsigned lane = 0; lane < kWarpSize; lane += sizeof(simd::Words) / sizeof(T)) {
      const Mask own = active >> lane & simd::kVectorLanes;
      if (sizeof(T) == 8 || own == simd::kVectorLanes) {
        simd::store(elements + lane, simd::load(lanes + lane));
      } else if (own != 0) {
        simd::storeSome(elements + lane, own, simd::load(lanes + lane));
      }
    }
  }
  return warp.proceed(op.next());
}

template <class Address, class Mover>
[[gnu::noinline]] const Op* accessScalars(const Op& op, Warp& warp);

/// Loads words from shared memory in any order, if the addresses of all 32 lanes are in one array.
template <class Mover>
[[gnu::flatten]] const Op* loadSharedWords(const Op& op, Warp& warp) {
  const uint32_t* addresses = warp.lanes<uint32_t>(op.slots[kAddressSlot]);
  const auto immediate = static_cast<uint32_t>(op.immediate);
  const Extent extent = warp.block.sharedExtents[(addresses[0] + immediate) % kSharedLimit / SharedLayout::kGranule];
  const simd::Words start = simd::splat(extent.begin - immediate);
  const simd::Words limit = simd::splat(extent.size - 4);
  std::array<simd::Words, simd::kVectors> distances;
  simd::Words invalid = (start + immediate) & 3;
  simd::Words spread{};
  for (unsigned n = 0; n < simd::kVectors; ++n) {
    const simd::Words own = simd::load(addresses + size_t{n} * simd::kWidth);
    invalid |= (simd::minimum(own - start, limit) & ~3U) ^ (own - start);
    spread |= distances[n] = own - addresses[size_t{n} * simd::kWidth];
  }
  if (extent.size < 4 || !simd::isZero(invalid)) return accessScalars<uint32_t, Mover>(op, warp);
  const std::byte* shared = warp.block.shared();
  const bool isCompact = simd::isZero(spread & ~(4 * simd::kWidth - 1));
  return writeAndProceed<uint32_t>(op, warp, [&](uint32_t* lanes) {
    for (unsigned lane = 0; isCompact && lane < kWarpSize; lane += simd::kWidth) {
      simd::store(lanes + lane, simd::permute(simd::load(shared + (addresses[lane] + immediate)),
                                              distances[lane / simd::kWidth] >> 2));
    }
    for (unsigned lane = 0; !isCompact && lane < kWarpSize; lane += simd::kWidth) {
      simd::store(lanes + lane, simd::gather(shared, simd::load(addresses + lane) + immediate));
    }
  });
}

template <class Address, class Mover>
[[gnu::noinline, gnu::flatten]] const Op* loadUniform(const Op& op, Warp& warp) {
  using T = typename Mover::Element;
  const Address* addresses = warp.lanes<Address>(op.slots[kAddressSlot]);
  const Address start = addresses[firstLane(warp.active)];
  const AccessFlags flags = AccessFlags::of(op);
  const std::byte* bytes =
      isStrided<0>(addresses, warp.active, start) ? locateSpan<true>(op, warp, start, flags.size, flags.size) : nullptr;
  if (bytes == nullptr) return access<Address, Mover>(op, warp);
  for (unsigned n = 0; n < flags.count; ++n)
    writeToAll<LaneOf<T>>(warp, op.slots[n], reinterpret_cast<const T*>(bytes)[n]);
  return warp.proceed(op.next());
}

template <class Address, class Mover>
[[gnu::flatten]] const Op* accessScalars(const Op& op, Warp& warp) {
  using T = typename Mover::Element;
  const Address* addresses = warp.lanes<Address>(op.slots[kAddressSlot]);
  const Mask active = warp.active;
  const unsigned first = firstLane(active);
  const unsigned last = kWarpSize - 1 - static_cast<unsigned>(std::countl_zero(active));
  const Address start = addresses[first];
  const Address span = addresses[last] - start;
  if (span == (last - first) * sizeof(T) && (sizeof(T) == 4 || active == kAllLanes) &&
      isStrided<sizeof(T), Address>(addresses, active, start - first * Address{sizeof(T)})) {
    if (std::byte* bytes =
            locateSpan<Mover::kLoads>(op, warp, start, static_cast<uint32_t>(span + sizeof(T)), sizeof(T))) {
      T* elements = reinterpret_cast<T*>(bytes) - first;
      return Mover::kLoads ? loadDense(op, warp, elements) : storeDense(op, warp, elements);
    }
  }
  if constexpr (Mover::kLoads) {
    if (span == 0) return loadUniform<Address, Mover>(op, warp);
  }
  return access<Address, Mover>(op, warp);
}

/// The commonest case of `accessScalars` by itself, so that it needs no stack frame.
template <class Address, class Mover>
[[gnu::flatten]] const Op* accessWholeWarp(const Op& op, Warp& warp) {
  using T = typename Mover::Element;
  const Address* addresses = warp.lanes<Address>(op.slots[kAddressSlot]);
  if (warp.active == kAllLanes && isStrided<sizeof(T), Address>(addresses, kAllLanes, addresses[0])) [[likely]] {
    if (std::byte* bytes = locateSpan<Mover::kLoads>(op, warp, addresses[0], kWarpSize * sizeof(T), sizeof(T)))
        [[likely]] {
      // Later blocks will probably want what follows in global memory.
      for (size_t at = 0; sizeof(Address) == 8 && at < kWarpSize * sizeof(T); at += 64)
        __builtin_prefetch(bytes + 256 + at);
      return Mover::kLoads ? loadDense(op, warp, reinterpret_cast<T*>(bytes))
                           : storeDense(op, warp, reinterpret_cast<T*>(bytes));
    }
  }
  return accessScalars<Address, Mover>(op, warp);
}

#endif

template <class Mover>
Op::Handler regularAccessHandler([[maybe_unused]] const Site& site, const AddressOperand& address,
                                 [[maybe_unused]] unsigned count) {
#ifdef CUDAEMU_HAS_MASKED_VECTORS
  const bool isWord = address.width == Width::Word;
  if (!site.watchesAccesses && (isWord ? address.space == ptx::Space::Shared : windowOf(address.space) == 0)) {
    if constexpr (Mover::kLoads && sizeof(typename Mover::Element) == 4) {
      if (isWord && count == 1) return loadSharedWords<Mover>;
    }
    if (count == 1) return isWord ? accessWholeWarp<uint32_t, Mover> : accessWholeWarp<uint64_t, Mover>;
    if constexpr (Mover::kLoads) return isWord ? loadUniform<uint32_t, Mover> : loadUniform<uint64_t, Mover>;
  }
#endif
  return accessHandler<Mover>(address);
}

}  // namespace cudaemu::emulator
