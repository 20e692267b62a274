#pragma once

#include <memory>

#include "analysis/debugger/editor/editor.h"

namespace cudaemu::analysis::debugger {

/// Where commands come from and answers go: a terminal or a script.
class Console {
 public:
  struct Options {
    int input = 0;
    int output = 1;
    std::string editorModule{};
    std::string historyFile{};
  };

  explicit Console(Options options);

  bool isTerminal() const { return isTerminal_; }
  /// Null at the end of input. It reads nothing past the line, since other processes read the same script.
  std::optional<std::string> read(const Editor::Completer& complete);
  /// Adds the last line's end, and escapes what a terminal would take as a command.
  void say(std::string_view text) const;

 private:
  void write(std::string_view text) const;
  void loadEditor();

  Options options_;
  bool isTerminal_;
  std::unique_ptr<Editor> editor_;
};

}  // namespace cudaemu::analysis::debugger
