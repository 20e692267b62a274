#pragma once

#include <optional>

#include "ptx/ir/ir.h"

namespace cudaemu::ptx {

/// An atomic object of one or two bytes, which libcu++ reaches through the aligned word that holds it.
struct NarrowAtomic {
  static constexpr unsigned kAddressBits = 48;
  static constexpr uint64_t kMark = 0x9d38;  ///< No address starts so. Its three low bits are free.

  uint64_t address = 0;
  uint32_t size = 0;
  bool isOverwritten = false;  ///< Its old value is loaded only because the word's is.

  uint64_t tagged() const { return (kMark | (isOverwritten ? 4 : 0) | size) << kAddressBits | address; }
  static std::optional<NarrowAtomic> of(uint64_t tagged) {
    const uint64_t tag = tagged >> kAddressBits;
    if (tag >> 3 != kMark >> 3 || (tag & 3) == 0) return std::nullopt;
    return NarrowAtomic{tagged ^ tag << kAddressBits, static_cast<uint32_t>(tag & 3), (tag & 4) != 0};
  }
};

/// Where libcu++ rounds the address of such an object down, tags it instead. The loads and the `atom.cas` that get the
/// tagged address still move the whole word, so no result changes. But they are checked as accesses to the object
/// alone: the rest of the word may be out of bounds, unwritten or another thread's.
void tagNarrowAtomics(Function& function);

/// Whether that pass made the instruction.
bool tagsNarrowAtomic(const Instruction& instruction);

}  // namespace cudaemu::ptx
