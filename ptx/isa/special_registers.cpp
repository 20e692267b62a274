#include "ptx/isa/special_registers.h"

#include <algorithm>
#include <array>
#include <map>

namespace cudaemu::ptx {
namespace {

struct Row {
  std::string_view spelling;
  int shape;
};

#define X(name, spelling, shape) Row{spelling, shape},
constexpr std::array kRows{CUDAEMU_PTX_SPECIAL_REGISTERS(X)};
#undef X

}  // namespace

std::string nameOf(SpecialRegister special) {
  const Row& row = kRows[static_cast<size_t>(special.kind)];
  std::string name(row.spelling);
  if (row.shape < 0) return name + '.' + "xyzw"[special.component];
  if (row.shape > 0) name.replace(name.find('#'), 1, std::to_string(special.component));
  return name;
}

std::optional<SpecialRegister> specialRegisterNamed(std::string_view name) {
  // Never destroyed: modules are parsed during exit too.
  static const auto& byName = *[] {
    auto* all = new std::map<std::string, SpecialRegister, std::less<>>;
    for (size_t row = 0; row < kRows.size(); ++row) {
      const int shape = kRows[row].shape;
      for (int component = 0; component < (shape < 0 ? 4 : std::max(shape, 1)); ++component) {
        const SpecialRegister special{static_cast<SpecialKind>(row), static_cast<unsigned>(component)};
        all->emplace(nameOf(special), special);
      }
    }
    return all;
  }();
  const auto found = byName.find(name);
  if (found == byName.end()) return std::nullopt;
  return found->second;
}

}  // namespace cudaemu::ptx
