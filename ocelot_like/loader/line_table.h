#pragma once

#include <map>

#include "ocelot_like/loader/elf_file.h"

namespace cudaemu::loader {

/// The DWARF 2 line tables in one section of a cubin, joined. libdw would read only those in `.debug_line`, and would
/// mix the functions up, since each starts at address 0.
class LineTable {
 public:
  using Place = std::pair<uint32_t, uint64_t>;  ///< A function's symbol, and an address in it.

  struct Row {
    Place place{};
    size_t file = 0;  ///< Indexes `files`, unless the table is damaged.
    uint32_t line = 1;
    size_t caller = 0;          ///< For inlined code, a row, counting from 1.
    uint64_t functionName = 0;  ///< For inlined code, an offset in `.debug_str`.
  };

  /// It reads up to any damage.
  LineTable(const ElfFile& cubin, const std::string& section);

  /// Null if the function has no row yet at that address.
  const Row* find(Place place) const;

  std::vector<std::string> files;
  std::vector<Row> rows;

 private:
  void readUnit(std::string_view unit);

  std::map<const char*, uint32_t> symbols_;  ///< By the bytes that they relocate.
  std::map<Place, size_t> lastRowAt_;
};

}  // namespace cudaemu::loader
