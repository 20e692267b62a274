#include "analysis/shadow/record.h"

namespace cudaemu::analysis {
namespace {

/// A packed value is two scalars (PTX ISA 8.2.5), but it can only be loaded or swapped as one. A tensor's type is in
/// its map.
uint8_t elementSizesOf(const ptx::Mnemonic& mnemonic) {
  if (mnemonic.types.empty()) return 2 | 4 | 8;
  const unsigned size = ptx::bytesOf(mnemonic.types[0]);
  return static_cast<uint8_t>(ptx::isPacked(mnemonic.types[0]) ? size | size / 2 : size);
}

}  // namespace

Traits Traits::of(const emulator::Site& site) {
  const ptx::Mnemonic& mnemonic = site.mnemonic();
  Traits traits;
  traits.isStrong = site.isStrong();
  traits.isVolatile = site.ordering() == ptx::Ordering::Volatile;
  // `tensormap.cp_fenceproxy` copies through the generic proxy.
  if (mnemonic.semantics.proxy != ptx::Proxy::TensorMap) traits.proxy = mnemonic.semantics.proxy;
  if (!traits.isStrong && !mnemonic.semantics.isReduction) return traits;
  traits.isStrong = true;
  traits.observes = mnemonic.opcode == ptx::Opcode::Ld || mnemonic.opcode == ptx::Opcode::Atom;
  traits.scope = static_cast<unsigned>(std::min(site.scope(), ptx::Scope::Gpu)) & 3;
  traits.elementSizes = elementSizesOf(mnemonic);
  return traits;
}

}  // namespace cudaemu::analysis
