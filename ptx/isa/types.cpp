#include "ptx/isa/types.h"

#include <algorithm>
#include <array>

namespace cudaemu::ptx {
namespace {

using namespace std::string_view_literals;

struct TypeFacts {
  unsigned bits;
  TypeClass typeClass;
};

#define X(name, spelling, bits, typeClass) TypeFacts{bits, TypeClass::typeClass},
constexpr std::array kTypeFacts{CUDAEMU_PTX_TYPES(X)};
#undef X
#define X(name, spelling, bits, typeClass) std::string_view{spelling},
constexpr std::array kTypeNames{CUDAEMU_PTX_TYPES(X)};
#undef X

constexpr std::array kSpaceNames{"generic"sv, "global"sv, "shared"sv, "shared::cluster"sv,
                                 "local"sv,   "const"sv,  "param"sv,  "tex"sv};
constexpr std::array kOrderingNames{"weak"sv, "volatile"sv, "relaxed"sv, "acquire"sv, "release"sv, "acq_rel"sv, "sc"sv};
constexpr std::array kScopeNames{"cta"sv, "cluster"sv, "gpu"sv, "sys"sv};

template <class Enum, size_t N>
std::optional<Enum> find(const std::array<std::string_view, N>& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::optional<Type> typeNamed(std::string_view name) { return find<Type>(kTypeNames, name); }
std::string_view nameOf(Type type) { return kTypeNames[static_cast<size_t>(type)]; }
unsigned bitsOf(Type type) { return kTypeFacts[static_cast<size_t>(type)].bits; }
bool isPacked(Type type) { return nameOf(type).ends_with("x2"); }
TypeClass classOf(Type type) { return kTypeFacts[static_cast<size_t>(type)].typeClass; }

std::optional<Space> spaceNamed(std::string_view name) {
  if (name == "generic") return std::nullopt;  // As a modifier it names a proxy.
  if (name == "shared::cta") return Space::Shared;
  if (name == "param::entry" || name == "param::func") return Space::Param;
  return find<Space>(kSpaceNames, name);
}

std::string_view nameOf(Space space) { return kSpaceNames[static_cast<size_t>(space)]; }

std::optional<Ordering> orderingNamed(std::string_view name) { return find<Ordering>(kOrderingNames, name); }

std::optional<Scope> scopeNamed(std::string_view name) {
  if (name == "gl") return Scope::Gpu;  // membar's spelling
  return find<Scope>(kScopeNames, name);
}

}  // namespace cudaemu::ptx
