#pragma once

#include <string>

#include "analysis/shadow/record.h"

namespace cudaemu::analysis {

struct Advice {
  std::string note;
  std::string hint;
};

/// Why two accesses race, and what would mend it. `between` says where a barrier would go.
Advice adviceOn(const Race& race, std::string_view between);

}  // namespace cudaemu::analysis
