#include "analysis/debug_info/local_arrays.h"

#include <algorithm>
#include <set>

#include "analysis/debug_info/debug_info.h"

namespace cudaemu::analysis {
namespace {

using emulator::LocalArray;

bool holdsArray(const Type& type) {
  std::set<const Type*> seen;
  for (std::vector pending{&type}; !pending.empty();) {
    const Type& part = pending.back()->bare();
    pending.pop_back();
    if (part.kind == Type::Kind::Array) return true;
    if (!seen.insert(&part).second) continue;
    for (const Type::Member& member : part.members) pending.push_back(member.type);
  }
  return false;
}

void collectArrays(const ptx::Function& code, const Scope& scope, std::vector<LocalArray>& arrays) {
  for (const Variable& variable : scope.variables) {
    for (const Location& location : variable.locations) {
      if (location.kind != Location::Kind::AtSymbol || location.isIndirect) continue;
      const auto whole = std::ranges::find(code.variables, location.name, &ptx::Variable::name);
      const uint64_t size = variable.type->size;
      if (whole == code.variables.end() || whole->space != ptx::Space::Local || size == 0 || size > whole->size() ||
          location.offset > whole->size() - size || !holdsArray(*variable.type))
        continue;
      arrays.push_back({variable.name, static_cast<uint32_t>(whole - code.variables.begin()),
                        static_cast<uint32_t>(location.offset), static_cast<uint32_t>(size)});
    }
  }
  for (const Scope* inner : scope.children) collectArrays(code, *inner, arrays);
}

std::vector<LocalArray> withoutOverlaps(std::vector<LocalArray> arrays) {
  std::ranges::stable_sort(arrays, {}, [](const LocalArray& array) { return std::pair(array.variable, array.begin); });
  std::vector<LocalArray> apart;
  for (LocalArray& array : arrays) {
    if (apart.empty() || apart.back().variable != array.variable ||
        apart.back().begin + apart.back().size <= array.begin) {
      apart.push_back(std::move(array));
    } else {
      apart.back().size = std::max(apart.back().size, array.begin + array.size - apart.back().begin);
    }
  }
  return apart;
}

}  // namespace

emulator::LocalArraysByFunction findLocalArrays(const ptx::Module& module) {
  emulator::LocalArraysByFunction found;
  if (!module.isDebugBuild()) return found;
  DebugInfo info;
  readDwarf(module, info);
  for (const auto& [index, scope] : info.functions) {
    std::vector<LocalArray> arrays;
    collectArrays(module.functions[index], *scope, arrays);
    found[index] = withoutOverlaps(std::move(arrays));
  }
  return found;
}

}  // namespace cudaemu::analysis
