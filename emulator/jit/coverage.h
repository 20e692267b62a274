#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace cudaemu::emulator::jit {

inline constexpr const char* kNotCompiled = "the code that follows is not compiled";

/// What of one launch ran compiled, and why the rest did not.
struct Coverage {
  std::string kernel{};
  uint64_t regionsRun = 0;     ///< Each warp counts for itself.
  uint64_t warpsFinished = 0;  ///< Those that reached their exit in compiled code.
  bool isByThread = false;     ///< The code runs one lane at a time.
  /// How often a warp went back to the interpreter, by reason. One that holds for the whole launch counts once.
  std::map<std::string, uint64_t> fallbacks{};
};

/// "saxpy: 64 regions ran compiled, and 32 warps ended there", and a line for each reason.
std::string toText(const Coverage& coverage);

}  // namespace cudaemu::emulator::jit
