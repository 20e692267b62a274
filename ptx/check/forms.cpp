#include "ptx/check/forms.h"

#include <algorithm>
#include <array>
#include <ranges>

namespace cudaemu::ptx {
namespace {

struct Form {
  Opcode opcode;
  std::string_view suffixes;
  std::string_view operands;
};

constexpr Form kForms[] = {
#define X(opcode, suffixes, operands) {Opcode::opcode, suffixes, operands},
#include "ptx/check/forms.def"
#undef X
};

constexpr std::pair<std::string_view, std::string_view> kGroups[] = {
    {"Bits", "b16|b32|b64"},
    {"Int", "u16|u32|u64|s16|s32|s64"},
    {"Long", "u32|u64|s32|s64"},
    {"Half", "f16|f16x2|bf16|bf16x2"},
    {"Round", "rn|rz|rm|rp"},
    {"Compare", "eq|ne|lt|le|gt|ge"},
    {"Unordered", "equ|neu|ltu|leu|gtu|geu|num|nan"},
};

std::vector<std::string_view> partsOf(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (const auto part : std::views::split(text, separator)) parts.emplace_back(part.begin(), part.end());
  return parts;
}

bool isAmong(std::string_view suffix, std::string_view choices) {
  return std::ranges::any_of(partsOf(choices, '|'), [&](std::string_view choice) {
    const auto* group = std::ranges::find(kGroups, choice, &std::pair<std::string_view, std::string_view>::first);
    return group == std::end(kGroups) ? suffix == choice : isAmong(suffix, group->second);
  });
}

/// The suffixes that the pattern leaves over, or nothing if it wants one that is missing.
std::optional<std::vector<std::string_view>> leftOver(const Mnemonic& mnemonic, std::string_view pattern) {
  std::vector<std::string_view> suffixes = partsOf(mnemonic.spelling, '.');
  suffixes.erase(suffixes.begin());
  for (std::string_view word : partsOf(pattern, ' ')) {
    const bool isOptional = word.ends_with('?');
    word.remove_suffix(isOptional ? 1 : 0);
    const auto found = std::ranges::find_if(suffixes, [&](std::string_view each) { return isAmong(each, word); });
    if (found != suffixes.end()) {
      suffixes.erase(found);
    } else if (!isOptional) {
      return std::nullopt;
    }
  }
  return suffixes;
}

}  // namespace

bool hasSuffixes(const Mnemonic& mnemonic, std::string_view pattern) { return leftOver(mnemonic, pattern).has_value(); }

std::optional<std::string_view> operandsOf(const Mnemonic& mnemonic) {
  if (std::ranges::count(kForms, mnemonic.opcode, &Form::opcode) == 0) return "";
  for (const Form& form : kForms) {
    if (form.opcode != mnemonic.opcode) continue;
    if (const auto rest = leftOver(mnemonic, form.suffixes); rest && rest->empty()) return form.operands;
  }
  return std::nullopt;
}

}  // namespace cudaemu::ptx
