#include "ocelot_like/loader/cubin_lines.h"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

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

bool beginsInstruction(std::string_view line) {
  return line.starts_with("call") || (line.ends_with(';') && !line.starts_with('.'));
}

/// `inlined_at` means the latest `.loc` of that position, so the callers' come first.
std::string directivesFor(const LineTable& table, const LineTable::Row& row, uint32_t drift, unsigned depth = 0) {
  const std::string own = fmt::format(".loc {} {} 0", row.file + 1, row.line > drift ? row.line - drift : row.line);
  if (row.caller == 0 || row.caller > table.rows.size() || depth == kDeepestInlining) return own + ' ';
  const LineTable::Row& caller = table.rows[row.caller - 1];
  return fmt::format("{}{}, function_name {}+{}, inlined_at {} {} 0 ", directivesFor(table, caller, 0, depth + 1), own,
                     kNamesLabel, row.functionName, caller.file + 1, caller.line);
}

std::string declarationsFor(const LineTable& table, std::span<const char> names) {
  std::string text;
  for (size_t n = 0; n < table.files.size(); ++n) text += fmt::format(".file {} {:?}\n", n + 1, table.files[n]);
  text += fmt::format(".section .debug_str {{ {}: .b8 ", kNamesLabel);
  for (const char byte : names) text += fmt::format("{},", static_cast<uint8_t>(byte));
  return text + "0 }\n";
}

}  // namespace

CubinLines::CubinLines(const ElfFile& cubin) : toSource_(cubin, ".debug_line"), names_(cubin.section(".debug_str")) {
  const LineTable toPtx(cubin, ".nv_debug_line_sass");
  std::vector<const char*> texts;  // Its files are sections. That of a cubin which is not linked has no name.
  for (const std::string& name : toPtx.files) texts.push_back(cubin.section(name).data());
  const char* lone = cubin.section(".nv_debug_ptx_txt").data();
  for (const LineTable::Row& row : toPtx.rows) {
    if (const LineTable::Row* source = toSource_.find(row.place))
      sources_[row.file < texts.size() ? texts[row.file] : lone].try_emplace(row.line, source);
  }
}

std::string CubinLines::textOf(std::span<const char> section) const {
  std::string text(section.begin(), section.end());
  std::ranges::replace(text, '\0', '\n');
  const auto found = sources_.find(section.data());
  if (found == sources_.end()) return text;

  const bool drifts = !toSource_.files.empty() && toSource_.files[0].ends_with(".py");
  AssemblyDrift assembly;
  std::string result;
  std::istringstream lines(std::move(text));
  uint32_t number = 0;
  bool isBetweenStatements = false;
  for (std::string line; std::getline(lines, line); result += line + '\n') {
    const uint32_t drift = drifts ? assembly.next(line) : 0;
    const auto source = found->second.find(++number);
    // Machine code also belongs to a function's heading, and to any line of a call.
    if (source != found->second.end() && isBetweenStatements && beginsInstruction(line))
      result += directivesFor(toSource_, *source->second, drift);
    if (!line.empty()) isBetweenStatements = std::string_view(";:{}").find(line.back()) != std::string_view::npos;
  }
  return result + declarationsFor(toSource_, names_);
}

}  // namespace cudaemu::loader
