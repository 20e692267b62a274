#pragma once

#include <array>
#include <string_view>

namespace cudaemu::fuzz {

/// One of our readers, with the code that uses what it read. `inputs/NAME` holds its seeds and each input that broke
/// it.
struct Target {
  std::string_view name;
  /// Returns whether the input was accepted. It may refuse in no other way.
  bool (*read)(std::string_view input);
};

extern const std::array<Target, 5> kTargets;

}  // namespace cudaemu::fuzz
