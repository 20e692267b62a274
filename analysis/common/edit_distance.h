#pragma once

#include <algorithm>
#include <cctype>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

namespace cudaemu::analysis {

/// The fewest letters to add, drop or replace to make one text the other. Case does not count.
inline size_t editDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char next : a) {
    size_t diagonal = row[0]++;
    for (size_t n = 0; n < b.size(); ++n) {
      const size_t replaced = diagonal + (std::tolower(next) == std::tolower(b[n]) ? 0 : 1);
      diagonal = std::exchange(row[n + 1], std::min({replaced, row[n] + 1, row[n + 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace cudaemu::analysis
