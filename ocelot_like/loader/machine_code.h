#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

namespace cudaemu::loader {

/// What a cubin says of its code, which we cannot run.
struct MachineCode {
  /// Nothing for any other file.
  static std::optional<MachineCode> inCubin(std::span<const char> bytes);

  /// PTX that a program gets in place of a cubin ends in comments that say the same.
  static std::optional<MachineCode> behind(std::string_view ptx);
  std::string asComments() const;

  /// Unlike PTX, it runs only within its own family.
  bool runsOn(unsigned device) const { return architecture / 10 == device / 10 && architecture <= device; }

  unsigned architecture = 0;
  std::map<std::string, int, std::less<>> registers{};  ///< By kernel.
};

}  // namespace cudaemu::loader
