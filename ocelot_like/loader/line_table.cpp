#include "ocelot_like/loader/line_table.h"

#include <dwarf.h>

#include <algorithm>
#include <filesystem>

namespace cudaemu::loader {
namespace {

constexpr uint8_t kInlinedCall = 0x90;  // NVIDIA's extended opcode.

/// Past the end it gives zeros.
class DwarfReader {
 public:
  explicit DwarfReader(std::string_view bytes) : rest_(bytes) {}

  bool isDone() const { return rest_.empty(); }
  std::string_view take(uint64_t size) {
    const std::string_view part = rest_.substr(0, size);
    rest_.remove_prefix(part.size());
    return part;
  }
  uint8_t byte() { return isDone() ? 0 : static_cast<uint8_t>(take(1)[0]); }
  uint64_t number(unsigned size) {
    uint64_t value = 0;
    for (unsigned n = 0; n < size; ++n) value |= uint64_t{byte()} << 8 * n;
    return value;
  }
  uint64_t leb128(bool isSigned = false) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 63; shift += 7) {
      const uint8_t next = byte();
      value |= uint64_t{next & 0x7fU} << shift;
      if (next < 0x80) return isSigned && (next & 0x40) != 0 ? value | UINT64_MAX << (shift + 7) : value;
    }
    return value;
  }
  std::string_view string() {
    const std::string_view text = take(rest_.find('\0'));
    take(1);
    return text;
  }

 private:
  std::string_view rest_;
};

std::vector<std::string> readFiles(DwarfReader& header) {
  std::vector<std::filesystem::path> folders(1);
  for (std::string_view folder; !(folder = header.string()).empty();) folders.emplace_back(folder);
  std::vector<std::string> files;
  for (std::string_view name; !(name = header.string()).empty();) {
    const uint64_t folder = header.leb128();
    header.leb128();  // The time and the size.
    header.leb128();
    files.push_back(folders[folder < folders.size() ? folder : 0] / name);
  }
  return files;
}

}  // namespace

LineTable::LineTable(std::span<const char> section) {
  DwarfReader whole({section.data(), section.size()});
  DwarfReader program(whole.take(whole.number(4)));
  if (program.number(2) != 2) return;
  DwarfReader header(program.take(program.number(4)));
  const uint64_t unit = header.byte();
  header.byte();  // Whether rows start as statements.
  const auto lineBase = static_cast<int8_t>(header.byte());
  const uint8_t lineRange = header.byte();
  const uint8_t firstSpecial = header.byte();
  if (lineRange == 0 || firstSpecial == 0) return;
  const std::string_view operandCounts = header.take(firstSpecial - 1);
  files = readFiles(header);

  Row row;
  const auto runExtended = [&](DwarfReader operation) {
    const uint8_t opcode = operation.byte();
    if (opcode == DW_LNE_end_sequence) row = {row.sequence + 1};
    if (opcode == DW_LNE_set_address) row.address = operation.number(8);
    if (opcode != kInlinedCall) return;
    row.caller = static_cast<uint32_t>(operation.leb128());
    row.functionName = static_cast<uint32_t>(operation.leb128());
  };
  while (!program.isDone()) {
    const uint8_t opcode = program.byte();
    if (opcode >= firstSpecial) {
      row.address += (opcode - firstSpecial) / lineRange * unit;
      row.line += static_cast<uint32_t>(lineBase + (opcode - firstSpecial) % lineRange);
      rows.push_back(row);
      continue;
    }
    switch (opcode) {
      case 0: runExtended(DwarfReader(program.take(program.leb128()))); break;
      case DW_LNS_copy: rows.push_back(row); break;
      case DW_LNS_advance_pc: row.address += program.leb128() * unit; break;
      case DW_LNS_advance_line: row.line += static_cast<uint32_t>(program.leb128(true)); break;
      case DW_LNS_set_file: row.file = static_cast<uint32_t>(program.leb128()); break;
      case DW_LNS_const_add_pc: row.address += (255 - firstSpecial) / lineRange * unit; break;
      case DW_LNS_fixed_advance_pc: row.address += program.number(2); break;
      default:
        for (int n = 0; opcode <= operandCounts.size() && n < operandCounts[opcode - 1]; ++n) program.leb128();
    }
  }
}

const LineTable::Row* LineTable::find(uint32_t sequence, uint64_t address) const {
  const auto after = std::ranges::upper_bound(rows, std::pair(sequence, address), {},
                                              [](const Row& row) { return std::pair(row.sequence, row.address); });
  return after == rows.begin() || after[-1].sequence != sequence ? nullptr : &after[-1];
}

}  // namespace cudaemu::loader
