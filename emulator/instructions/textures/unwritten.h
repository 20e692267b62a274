#pragma once

#include "emulator/execution/definedness/undefined_values.h"
#include "emulator/instructions/textures/texture.h"

// How the unwritten bytes of texels reach the results of a lookup.

namespace cudaemu::emulator {

/// The registers that receive a `tex` or a `tld4`.
inline std::span<const ptx::Operand> texelResultsOf(const Site& site) {
  const ptx::Operand& all = site.instruction->operands[0];
  return (all.is(ptx::Operand::Kind::Pair) ? all.elements[0] : all).members();
}

/// Makes element `n` of the result undefined, if `channel` of the texel has unwritten bytes in this gap.
inline void followChannel(Warp& warp, const Site& site, const Texture& texture, Gap gap, unsigned channel, unsigned n) {
  const unsigned first = channel * texture.channelBytes;
  if (first / 4 * 4 != gap.at || gap.value.field(first % 4 * 8, 8U * texture.channelBytes).bits == 0) return;
  const bool isPacked = site.mnemonic().types[0] == ptx::Type::F16x2;
  const std::span<const ptx::Operand> results = texelResultsOf(site);
  const unsigned index = isPacked ? n / 2 : n;
  gap.value.origin.isComputed = texture.filtersTexels || texture.normalisesValues;
  if (index < results.size())
    warp.undefined->spoil(results[index], gap.lane, gap.value, isPacked ? WideBits{0xffff} << n % 2 * 16 : kAllBits);
}

/// For the texels that have just been read, whose channels keep their places.
inline void followTexels(Warp& warp, const Site& site, const Texture& texture) {
  for (const Gap& gap : takeGaps(warp)) {
    for (unsigned n = 0; n < texture.channelCount; ++n) followChannel(warp, site, texture, gap, n, n);
  }
}

}  // namespace cudaemu::emulator
