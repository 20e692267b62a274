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
  explicit DwarfReader(std::span<const char> bytes) : rest_(bytes.data(), bytes.size()) {}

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

LineTable::LineTable(const ElfFile& cubin, const std::string& section) {
  const std::span<const char> bytes = cubin.section(section);
  for (const auto& [prefix, size] : {std::pair(".rel", sizeof(Elf64_Rel)), std::pair(".rela", sizeof(Elf64_Rela))}) {
    for (DwarfReader relocations(cubin.section(prefix + section)); !relocations.isDone();) {
      DwarfReader relocation(relocations.take(size));
      const uint64_t offset = relocation.number(8);
      if (offset < bytes.size()) symbols_[&bytes[offset]] = static_cast<uint32_t>(ELF64_R_SYM(relocation.number(8)));
    }
  }
  for (DwarfReader units(bytes); !units.isDone();) readUnit(units.take(units.number(4)));
  for (size_t n = 0; n < rows.size(); ++n) lastRowAt_[rows[n].place] = n;
}

void LineTable::readUnit(std::string_view unit) {
  DwarfReader program(unit);
  if (program.number(2) != 2) return;
  DwarfReader header(program.take(program.number(4)));
  const uint64_t step = header.byte();
  header.byte();  // Whether rows start as statements.
  const auto lineBase = static_cast<int8_t>(header.byte());
  const uint8_t lineRange = header.byte();
  const uint8_t firstSpecial = header.byte();
  if (lineRange == 0 || firstSpecial == 0) return;
  const std::string_view operandCounts = header.take(firstSpecial - 1);
  const Row initial{.file = files.size()};
  const size_t firstRow = rows.size();
  std::ranges::move(readFiles(header), std::back_inserter(files));
  const uint64_t firstName = header.number(4);

  Row row = initial;
  uint64_t& address = row.place.second;
  const auto runExtended = [&](std::string_view bytes) {
    DwarfReader operation(bytes);
    const uint8_t opcode = operation.byte();
    if (opcode == DW_LNE_end_sequence) row = initial;
    if (opcode == DW_LNE_set_address) row.place = {symbols_[bytes.data() + 1], operation.number(8)};
    if (opcode != kInlinedCall) return;
    const uint64_t caller = operation.leb128();
    row.caller = caller == 0 ? 0 : firstRow + caller;
    row.functionName = firstName + operation.leb128();
  };
  while (!program.isDone()) {
    const uint8_t opcode = program.byte();
    if (opcode >= firstSpecial) {
      address += (opcode - firstSpecial) / lineRange * step;
      row.line += static_cast<uint32_t>(lineBase + (opcode - firstSpecial) % lineRange);
      rows.push_back(row);
      continue;
    }
    switch (opcode) {
      case 0: runExtended(program.take(program.leb128())); break;
      case DW_LNS_copy: rows.push_back(row); break;
      case DW_LNS_advance_pc: address += program.leb128() * step; break;
      case DW_LNS_advance_line: row.line += static_cast<uint32_t>(program.leb128(true)); break;
      case DW_LNS_set_file: row.file = initial.file + program.leb128() - 1; break;
      case DW_LNS_const_add_pc: address += (255 - firstSpecial) / lineRange * step; break;
      case DW_LNS_fixed_advance_pc: address += program.number(2); break;
      default:
        for (int n = 0; opcode <= operandCounts.size() && n < operandCounts[opcode - 1]; ++n) program.leb128();
    }
  }
}

const LineTable::Row* LineTable::find(Place place) const {
  auto entry = lastRowAt_.upper_bound(place);
  return entry == lastRowAt_.begin() || (--entry)->first.first != place.first ? nullptr : &rows[entry->second];
}

}  // namespace cudaemu::loader
