#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

// Line editing is a module of its own, so that only a debugger at a terminal loads libedit.

namespace cudaemu::analysis::debugger {

class Editor {
 public:
  /// Given a line up to the cursor, the words that could stand in place of its last.
  using Completer = std::function<std::vector<std::string>(const std::string& line)>;

  virtual ~Editor() = default;
  /// Null at the end of input.
  virtual std::optional<std::string> read(const std::string& prompt, const Completer& complete) = 0;
};

/// Where the word that a completion replaces begins.
inline size_t lastWordOf(std::string_view line) { return line.find_last_of(" \t()[]*&+-/%!~<>=,.@|^?") + 1; }

/// The history is shared through `historyFile`, unless that is empty.
using MakeEditor = Editor* (*)(int input, int output, const char* historyFile);
inline constexpr const char* kMakeEditorSymbol = "cudaemu_make_editor";

}  // namespace cudaemu::analysis::debugger
