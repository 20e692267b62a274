#include "analysis/debugger/expressions/error.h"

#include <algorithm>

#include "analysis/common/edit_distance.h"

namespace cudaemu::analysis::debugger {

std::string nearestOf(std::string_view wanted, const std::vector<std::string>& names) {
  if (names.empty()) return {};
  const auto distance = [&](const std::string& name) { return editDistance(wanted.substr(0, 200), name); };
  return "; the nearest is " + *std::ranges::min_element(names, {}, distance);
}

}  // namespace cudaemu::analysis::debugger
