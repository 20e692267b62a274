#include "ocelot_like/loader/cubin_lines.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "ocelot_like/loader/line_table.h"

namespace cudaemu::loader {
namespace {

constexpr unsigned kDeepestInlining = 64;
constexpr std::string_view kNamesLabel = "$L__cudaemu_names";

/// Triton makes its loads and stores from inline assembly. Its LLVM numbers the lines of that as if they were the
/// source's, so a load that follows four `mov` is said to be four lines further down. This follows that error.
class AssemblyDrift {
 public:
  /// Takes each line of the text in turn, and says how many source lines too far it is.
  uint32_t next(std::string_view line) {
    if (line.empty()) {
      ++blanks_;
      return 0;
    }
    // LLVM puts a tab after its own mnemonics. Two pieces of assembly are parted by two comments, and their lines by a
    // `.loc` or by nothing.
    const bool isAssembly = line.find(" \t") == std::string_view::npos && !line.starts_with('$') && line != "ret;";
    const bool goesOn = isAssembly && wasAssembly_ && blanks_ <= 1;
    const uint32_t first = line == "{" ? 1 : 0;  // Triton begins those with a new line.
    index_ = goesOn ? index_ + 1 : first;
    if (!goesOn || blanks_ == 1) drift_ = goesOn ? index_ : 0;
    wasAssembly_ = isAssembly;
    blanks_ = 0;
    return drift_;
  }

 private:
  bool wasAssembly_ = false;
  unsigned blanks_ = 0;
  uint32_t index_ = 0;
  uint32_t drift_ = 0;
};

/// `inlined_at` means the latest `.loc` of that position, so the callers' come first.
std::string directivesFor(const LineTable& table, const LineTable::Row& row, uint32_t drift, unsigned depth = 0) {
  const std::string own = fmt::format(".loc {} {} 0", row.file, row.line > drift ? row.line - drift : row.line);
  if (row.caller == 0 || row.caller > table.rows.size() || depth == kDeepestInlining) return own + ' ';
  const LineTable::Row& caller = table.rows[row.caller - 1];
  return fmt::format("{}{}, function_name {}+{}, inlined_at {} {} 0 ", directivesFor(table, caller, 0, depth + 1), own,
                     kNamesLabel, row.functionName, caller.file, caller.line);
}

std::string declarationsFor(const LineTable& table, std::span<const char> names) {
  std::string text;
  for (size_t n = 0; n < table.files.size(); ++n) text += fmt::format(".file {} {:?}\n", n + 1, table.files[n]);
  text += fmt::format(".section .debug_str {{ {}: .b8 ", kNamesLabel);
  for (const char byte : names) text += fmt::format("{},", static_cast<uint8_t>(byte));
  return text + "0 }\n";
}

std::span<const char> onlySection(const ElfFile& file, std::string_view name) {
  const std::vector<std::span<const char>> all = file.sections(name);
  return all.size() == 1 ? all[0] : std::span<const char>();
}

}  // namespace

std::string withSourceLines(std::string_view text, const ElfFile& cubin) {
  const LineTable toSource(onlySection(cubin, ".debug_line"));
  std::map<uint32_t, const LineTable::Row*> sourceOf;
  for (const LineTable::Row& row : LineTable(onlySection(cubin, ".nv_debug_line_sass")).rows) {
    if (const LineTable::Row* source = toSource.find(row.sequence, row.address)) sourceOf.try_emplace(row.line, source);
  }
  if (sourceOf.empty()) return std::string(text);

  const bool drifts = !toSource.files.empty() && toSource.files[0].ends_with(".py");
  AssemblyDrift assembly;
  std::string result;
  std::istringstream lines{std::string(text)};
  uint32_t number = 0;
  bool isBetweenStatements = false;
  for (std::string line; std::getline(lines, line); result += line + '\n') {
    const uint32_t drift = drifts ? assembly.next(line) : 0;
    // Machine code also belongs to a function's heading, and to any line of a call.
    if (const auto source = sourceOf.find(++number);
        source != sourceOf.end() && isBetweenStatements && line.ends_with(';') && !line.starts_with('.'))
      result += directivesFor(toSource, *source->second, drift);
    if (!line.empty()) isBetweenStatements = std::string_view(";:{}").find(line.back()) != std::string_view::npos;
  }
  return result + declarationsFor(toSource, onlySection(cubin, ".debug_str"));
}

}  // namespace cudaemu::loader
