#pragma once

#include <functional>
#include <string>

#include "emulator/execution/engine.h"
#include "emulator/jit/coverage.h"

namespace cudaemu::emulator::jit {

struct Options {
  std::string modulePath;  ///< Of the shared object that holds LLVM. It is loaded when a kernel first needs it.
  /// Compile before a kernel's first block, rather than in the background once it has proved hot.
  bool isEager = false;
  bool mayUseAvx512 = true;
  /// Told why a kernel could not be compiled. The interpreter runs it instead.
  std::function<void(const std::string&)> onFailure{};
  /// Told of each launch, on any worker. A launch that dismisses a tool is told of in two parts.
  std::function<void(const Coverage&)> onCoverage{};
  /// Told of the LLVM IR of each compilation, before it is optimised.
  std::function<void(const std::string&)> onIr{};
  bool sharesCores = false;  ///< The workers would otherwise take all that there are.
};

/// The engine that compiles kernels with LLVM.
std::unique_ptr<Engine> makeEngine(Options options);

}  // namespace cudaemu::emulator::jit
