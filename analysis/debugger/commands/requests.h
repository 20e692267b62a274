#pragma once

#include "analysis/debugger/expressions/expression.h"
#include "analysis/debugger/symbols/symbols.h"

namespace cudaemu::analysis::debugger {

class Watch;

/// A breakpoint or a watchpoint.
struct Breakpoint {
  std::string description{};
  Spec spec{};
  std::shared_ptr<Watch> watch{};
  std::string conditionText{};
  std::optional<Expression> condition{};
  bool isPending = false;  ///< Its code was not known when it was set.
  bool isTemporary = false;
  bool isEnabled = true;
  uint64_t hits = 0;
  uint64_t ignoreCount = 0;
};

/// What the user has asked for. It passes through a file from the launcher to the program and back, so it lasts from
/// one run to the next. Watchpoints stay behind.
struct Requests {
  enum class Wish : uint8_t {
    None,
    Finish,  ///< The input has ended.
    Quit,
    Kill,
    Run,
  };

  void save(const std::string& path) const;
  void load(const std::string& path);

  std::map<unsigned, Breakpoint> breakpoints;
  unsigned lastNumber = 0;
  bool allowsPending = false;
  bool stopsAtNextKernel = false;
  std::vector<std::string> displays;  ///< Empty where one has been deleted.
  std::vector<std::string> sourceFolders;
  std::vector<std::string> steppedKernels;  ///< Those in which a finding came too late to stop at.
  Wish wish = Wish::None;
  std::string runArguments;
};

}  // namespace cudaemu::analysis::debugger
