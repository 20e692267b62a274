#include "emulator/instructions/tcgen05/shared_operand.h"

#include <cstring>

#include "emulator/execution/scattered_access.h"

namespace cudaemu::emulator {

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
