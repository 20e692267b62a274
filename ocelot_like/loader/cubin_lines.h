#pragma once

#include "ocelot_like/loader/line_table.h"

namespace cudaemu::loader {

/// A cubin's copy of its PTX has a blank line for each comment and `.loc`. This gives the source lines back, by joining
/// two tables: from machine code to the source, and from machine code to the PTX.
class CubinLines {
 public:
  explicit CubinLines(const ElfFile& cubin);

  /// Takes one of the cubin's sections of PTX. No line of it moves.
  std::string textOf(std::span<const char> section) const;

 private:
  LineTable toSource_;
  std::span<const char> names_;
  /// By the start of a section, and then by a line of it.
  std::map<const char*, std::map<uint32_t, const LineTable::Row*>> sources_;
};

}  // namespace cudaemu::loader
