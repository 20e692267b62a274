#pragma once

#include <functional>
#include <mutex>

#include "ptx/ir/ir.h"

namespace cudaemu::ptx {

/// Parses a whole module. Throws SyntaxError.
Module parse(std::string_view text);

struct ModuleScope;

/// A module whose functions' bodies are parsed only when they are asked for. Until then a function has all but its
/// instructions and what they use. A body that declares anything of the module's is never put off, nor is any of a
/// debug build. Thread-safe.
class LazyModule {
 public:
  /// Throws SyntaxError, for an error outside the bodies.
  explicit LazyModule(std::string text);
  LazyModule(const LazyModule&) = delete;
  LazyModule& operator=(const LazyModule&) = delete;
  ~LazyModule();

  const Module& module() const;

  // These throw SyntaxError.
  /// Completes a function of `module()`.
  void readBody(uint32_t index);
  /// Shows each function whole, but keeps none that was not.
  void forEachFunction(const std::function<void(const Function&)>& visit);

 private:
  const std::string text_;
  std::mutex mutex_;
  std::unique_ptr<ModuleScope> scope_;
};

/// Reads only the version and the targets, which say whether the rest can be read.
Module parseHeader(std::string_view text);

}  // namespace cudaemu::ptx
