#pragma once

#include "ptx/isa/mnemonic.h"

namespace cudaemu::ptx {

/// Whether the mnemonic has a suffix for each word of the pattern, such as "rn|rz ftz? f32". A bar parts choices, a
/// question mark makes a word optional, and a capitalised name stands for several choices.
bool hasSuffixes(const Mnemonic& mnemonic, std::string_view pattern);

/// The letters of `forms.def` for the operands. Empty if the table does not cover the opcode, and nothing if the opcode
/// has no such form.
std::optional<std::string_view> operandsOf(const Mnemonic& mnemonic);

}  // namespace cudaemu::ptx
