#pragma once

#include <stdexcept>
#include <string>
#include <vector>

namespace cudaemu::analysis::debugger {

/// A command that cannot be done. Its message is one line, and nothing has changed.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// "; the nearest is NAME", or nothing if there are no `names`.
std::string nearestOf(std::string_view wanted, const std::vector<std::string>& names);

}  // namespace cudaemu::analysis::debugger
