#pragma once

#include "ptx/ir/ir.h"

// When each feature came: the "Target ISA Notes" and "PTX ISA Notes" of the manual. Each function says what the
// module's header lacks, or nothing.

namespace cudaemu::ptx {

std::string whyUnavailable(const Module& module);
std::string whyUnavailable(const Module& module, const Mnemonic& mnemonic);
std::string whyUnavailable(const Module& module, SpecialKind special);

}  // namespace cudaemu::ptx
