#include "ptx/isa/mnemonic.h"

#include <algorithm>
#include <array>

namespace cudaemu::ptx {
namespace {

constexpr std::array<OpcodeFacts, static_cast<size_t>(Opcode::Unknown) + 1> kOpcodes{{
#define X(name, spellings, operands, family, effects) {spellings, operands, Family::family, effects},
#include "ptx/isa/instructions.def"
#undef X
}};

/// Removes and returns the text before the first `separator`.
std::string_view takeField(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), field.size() + 1));
  return field;
}

void addSuffix(Mnemonic& mnemonic, std::string_view suffix) {
  if (const auto type = typeNamed(suffix)) {
    mnemonic.types.push_back(*type);
  } else if (const auto space = spaceNamed(suffix)) {
    mnemonic.spaces.push_back(*space);
  } else if (const auto ordering = orderingNamed(suffix); ordering && !mnemonic.ordering) {
    mnemonic.ordering = ordering;
  } else if (const auto scope = scopeNamed(suffix); scope && !mnemonic.scope) {
    mnemonic.scope = scope;
  } else if (suffix == "v2" || suffix == "v4" || suffix == "v8") {
    mnemonic.vectorSize = static_cast<unsigned>(suffix[1] - '0');
  } else {
    mnemonic.modifiers.emplace_back(suffix);
  }
}

}  // namespace

const OpcodeFacts& factsOf(Opcode opcode) { return kOpcodes[static_cast<size_t>(opcode)]; }

std::shared_ptr<const Mnemonic> Mnemonic::parse(std::string_view spelling) {
  auto mnemonic = std::make_shared<Mnemonic>();
  mnemonic->spelling = spelling;
  // The device has no multicast memory. On any other, a GPU runs these two as `st` and `red`.
  if (spelling.starts_with("multimem.st.") || spelling.starts_with("multimem.red.")) takeField(spelling, '.');
  size_t matched = 0;
  for (size_t row = 0; row < kOpcodes.size(); ++row) {
    for (std::string_view rest = kOpcodes[row].spellings; !rest.empty();) {
      const std::string_view name = takeField(rest, '|');
      if (name.size() <= matched || !spelling.starts_with(name)) continue;
      if (spelling.size() > name.size() && spelling[name.size()] != '.') continue;
      matched = name.size();
      mnemonic->opcode = static_cast<Opcode>(row);
    }
  }
  std::string_view suffixes = spelling.substr(matched);
  takeField(suffixes, '.');
  while (!suffixes.empty()) addSuffix(*mnemonic, takeField(suffixes, '.'));
  mnemonic->semantics = Semantics::of(*mnemonic);
  return mnemonic;
}

bool Mnemonic::has(std::string_view modifier) const {
  return std::ranges::find(modifiers, modifier) != modifiers.end();
}

}  // namespace cudaemu::ptx
