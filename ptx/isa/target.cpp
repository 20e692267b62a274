#include "ptx/isa/target.h"

#include <charconv>

namespace cudaemu::ptx {

Target Target::of(std::span<const std::string> words) {
  Target target;
  for (const std::string& word : words) {
    if (!word.starts_with("sm_") && !word.starts_with("compute_")) continue;
    std::from_chars(word.data() + word.find('_') + 1, word.data() + word.size(), target.architecture);
    target.variant = word.ends_with('a')   ? Variant::Specific
                     : word.ends_with('f') ? Variant::Family
                                           : Variant::Portable;
  }
  return target;
}

bool Target::loadsOn(unsigned device) const {
  if (variant == Variant::Specific) return architecture == device;
  return architecture <= device && (variant == Variant::Portable || architecture / 10 == device / 10);
}

std::string Target::name() const {
  const char* suffix = variant == Variant::Specific ? "a" : variant == Variant::Family ? "f" : "";
  return "sm_" + std::to_string(architecture) + suffix;
}

}  // namespace cudaemu::ptx
