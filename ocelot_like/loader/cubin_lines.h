#pragma once

#include "ocelot_like/loader/elf_file.h"

namespace cudaemu::loader {

/// A cubin's copy of its PTX has a blank line for each comment and `.loc`. This gives the source lines back, by joining
/// two tables: from machine code to the source, and from machine code to the PTX. No line of the text moves.
std::string withSourceLines(std::string_view text, const ElfFile& cubin);

}  // namespace cudaemu::loader
