#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace cudaemu::ptx {

/// The architecture that device code is written for (PTX ISA 11.1.2).
struct Target {
  /// Each has more instructions than the one before, and runs on fewer devices.
  enum class Variant : uint8_t {
    Portable,  ///< `sm_100`
    Family,    ///< `sm_100f`
    Specific,  ///< `sm_100a`
  };

  /// From the words of a `.target` directive.
  static Target of(std::span<const std::string> words);

  /// Whether a driver would compile such PTX for a device. 90 stands for compute capability 9.0.
  bool loadsOn(unsigned device) const;
  std::string name() const;
  auto operator<=>(const Target&) const = default;

  unsigned architecture = 0;
  Variant variant = Variant::Portable;
};

}  // namespace cudaemu::ptx
