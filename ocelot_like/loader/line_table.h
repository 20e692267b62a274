#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace cudaemu::loader {

/// A DWARF 2 line table, as ptxas writes it. libdw would read only the one that is named `.debug_line`, and would mix
/// the functions up, since each starts at address 0.
struct LineTable {
  struct Row {
    uint32_t sequence = 0;  ///< There is one for each function, in the same order in each table of a cubin.
    uint64_t address = 0;
    uint32_t file = 1;
    uint32_t line = 1;
    uint32_t caller = 0;        ///< For inlined code, an earlier row, counting from 1.
    uint32_t functionName = 0;  ///< For inlined code, an offset in `.debug_str`.
  };

  /// Reads the first table of a section, up to any damage.
  explicit LineTable(std::span<const char> section);

  /// Null if the function has no row yet at that address.
  const Row* find(uint32_t sequence, uint64_t address) const;

  std::vector<std::string> files;  ///< Rows count them from 1.
  std::vector<Row> rows;
};

}  // namespace cudaemu::loader
