#include "analysis/common/long_symbols.h"

#include <mutex>
#include <unordered_map>

#include "analysis/common/names.h"

#ifdef CUDAEMU_HAS_LLVM
#include <llvm/Demangle/Demangle.h>
#endif

namespace cudaemu::analysis {

const std::string& demangleFully(const std::string& symbol) {
  static constinit std::mutex mutex;
  static auto& known = *new std::unordered_map<std::string, std::string>;  // Findings are made during exit too.
  const std::scoped_lock lock(mutex);
  const auto [entry, isNew] = known.try_emplace(symbol);
  std::string& name = entry->second;
  if (!isNew) return name;
  name = demangle(symbol);
#ifdef CUDAEMU_HAS_LLVM
  if (name.starts_with("_Z")) name = llvm::demangle(name);
#endif
  return name;
}

bool namesKernel(const Regex& pattern, const std::string& symbol) {
  return pattern.isIn(demangle(symbol)) || pattern.isIn(demangleFully(symbol));
}

}  // namespace cudaemu::analysis
