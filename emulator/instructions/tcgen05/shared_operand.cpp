#include "emulator/instructions/tcgen05/shared_operand.h"

#include <fmt/core.h>

#include <cstring>

#include "emulator/execution/scattered_access.h"

namespace cudaemu::emulator {
namespace {

/// PTX ISA 9.7.16.4.1 and 9.7.16.10.3.
const char* whyBadDescriptor(uint64_t descriptor, unsigned bits, bool isTransposed) {
  const uint64_t swizzle = descriptor >> 61;
  if ((descriptor >> 46 & 7) != 1)
    return "lacks the constant 1 in bits 46 to 48, which wgmma's descriptors do not have";
  if (swizzle % 2 == 1 && swizzle != 1) return "names no swizzling mode in bits 61 to 63";
  if ((descriptor >> 52 & 1) != 0) return "has an absolute address in the place of a stride, which needs sm_103a";
  if (isTransposed && (swizzle == 1) != (bits == 32))
    return "does not suit a transposed matrix: tf32 needs the swizzle with atoms of 32 bytes, and no other type has it";
  return nullptr;
}

}  // namespace

MatrixLayout layoutIn(const Issuer& issuer, Slot descriptor, unsigned bits, bool isTransposed) {
  const uint64_t value = issuer.warp.lanes<uint64_t>(descriptor)[issuer.lane()];
  if (const char* why = whyBadDescriptor(value, bits, isTransposed))
    issuer.report(FaultKind::TensorMisuse, fmt::format("The matrix descriptor {:#018x} {}.", value, why));
  return MatrixLayout::ofTcgen05(value, isTransposed);
}

bool readShared(const Issuer& issuer, const Block& owner, const MatrixLayout& layout, Packing packing, unsigned first,
                unsigned count, Codes& codes) {
  struct Unit {
    uint32_t address;
    unsigned line;
    unsigned place;
  };
  const bool isTransposed = layout.isTransposed();
  const unsigned unitBytes = packing.bits * packing.perUnit / 8;
  std::vector<Unit> units;
  for (unsigned line = 0; line < (isTransposed ? codes.depth : count); ++line) {
    for (unsigned place = 0; place < (isTransposed ? count : codes.depth) / packing.perUnit; ++place)
      units.push_back({layout.addressOf(line, place), line, place});
  }
  // The tools take each run of bytes as one access.
  std::ranges::sort(units, {}, &Unit::address);
  const auto placeOf = [&](const Unit& unit, unsigned element) {
    const unsigned along = unit.place * packing.perUnit + element;
    return isTransposed ? std::pair<unsigned, unsigned>(first + along, unit.line) : std::pair(first + unit.line, along);
  };
  const auto unpack = [&](const Unit& unit, const std::byte* bytes) {
    WideBits all = 0;
    std::memcpy(&all, bytes, unitBytes);
    for (unsigned element = 0; element < packing.perUnit; ++element, all >>= packing.bits) {
      const auto [line, k] = placeOf(unit, element);
      codes[line][k] = static_cast<uint32_t>(all) & UINT32_MAX >> (32 - packing.bits);
    }
  };
  for (std::span<const Unit> rest = units; !rest.empty();) {
    size_t length = 1;
    while (length < rest.size() && rest[length].address == rest[length - 1].address + unitBytes) ++length;
    const std::span run = std::exchange(rest, rest.subspan(length)).first(length);
    const ScatteredAccess access{
        {&issuer.site, AccessKind::Load, ptx::Space::SharedCluster, static_cast<uint32_t>(length) * unitBytes, 16},
        Completion::Group};
    const uint32_t address =
        &owner == &issuer.warp.block ? run[0].address : sharedAddressIn(owner.rank, run[0].address);
    const auto move = [&](const std::byte* bytes) {
      for (size_t n = 0; n < length; ++n) unpack(run[n], bytes + 16 * n);
    };
    if (!access.make(issuer.warp, issuer.lane(), kSharedWindow + address, move)) return false;
    for (const Gap& gap : takeGaps(issuer.warp)) {
      for (unsigned element = 0; element < packing.perUnit; ++element) {
        if ((gap.value.bits << gap.at % 16 * 8 >> element * packing.bits & lowBitsOf(packing.bits)) != 0)
          codes.doubts[placeOf(run[gap.at / 16], element)] = gap.value.origin;
      }
    }
  }
  return true;
}

}  // namespace cudaemu::emulator
