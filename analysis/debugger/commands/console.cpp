#include "analysis/debugger/commands/console.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "analysis/findings/text.h"

namespace cudaemu::analysis::debugger {
namespace {

constexpr const char* kPrompt = "(cudaemu) ";
constexpr size_t kLongestLine = 1 << 16;

}  // namespace

Console::Console(Options options) : options_(std::move(options)), isTerminal_(isatty(options_.input) != 0) {}

void Console::loadEditor() {
  void* module = dlopen(std::exchange(options_.editorModule, {}).c_str(), RTLD_NOW | RTLD_LOCAL);
  const auto make = reinterpret_cast<MakeEditor>(module == nullptr ? nullptr : dlsym(module, kMakeEditorSymbol));
  if (make == nullptr) return say(std::string("There is no line editing: ") + dlerror());
  editor_.reset(make(options_.input, options_.output, options_.historyFile.c_str()));
}

std::optional<std::string> Console::read(const Editor::Completer& complete) {
  if (isTerminal_ && isatty(options_.output) != 0 && !options_.editorModule.empty()) loadEditor();
  if (editor_) return editor_->read(kPrompt, complete);
  if (isTerminal_) write(kPrompt);
  std::string line;
  for (char c = 0; c != '\n';) {
    const ssize_t size = ::read(options_.input, &c, 1);
    if (size < 0 && errno == EINTR) continue;
    if (size <= 0 && line.empty()) return std::nullopt;
    if (size <= 0) break;
    if (c != '\n' && c != '\r' && line.size() < kLongestLine) line += c;
  }
  if (line.starts_with("\xef\xbb\xbf")) line.erase(0, 3);
  if (!isTerminal_ && !line.empty()) say(kPrompt + line);
  return line;
}

void Console::say(std::string_view text) const {
  std::string shown;
  while (!text.empty()) {
    const size_t end = std::min(text.size(), text.find_first_of("\n\t"));
    shown += printable(text.substr(0, end));
    shown += text.substr(end, 1);
    text.remove_prefix(std::min(text.size(), end + 1));
  }
  write(shown.ends_with('\n') ? shown : shown + '\n');
}

void Console::write(std::string_view text) const {
  while (!text.empty()) {
    const ssize_t size = ::write(options_.output, text.data(), text.size());
    if (size < 0 && errno != EINTR) return;
    if (size > 0) text.remove_prefix(static_cast<size_t>(size));
  }
}

}  // namespace cudaemu::analysis::debugger
