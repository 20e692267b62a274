#include "editor.h"

#include <histedit.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace cudaemu::analysis::debugger {
namespace {

constexpr int kHistoryLines = 1000;

class LibeditEditor final : public Editor {
 public:
  LibeditEditor(int input, int output, std::string historyFile)
      : input_(fdopen(dup(input), "r")),
        output_(fdopen(dup(output), "w")),
        line_(el_init("cudaemu", input_, output_, output_)),
        historyFile_(std::move(historyFile)) {
    history(history_, &event_, H_SETSIZE, kHistoryLines);
    history(history_, &event_, H_SETUNIQUE, 1);
    el_set(line_, EL_CLIENTDATA, this);
    el_set(line_, EL_PROMPT, +[](EditLine* line) { return of(line).prompt_.data(); });
    el_set(line_, EL_EDITOR, "emacs");
    el_set(line_, EL_HIST, history, history_);
    el_set(line_, EL_ADDFN, "complete", "", +[](EditLine* line, int) { return of(line).complete(); });
    el_set(line_, EL_BIND, "^I", "complete", nullptr);
    el_set(line_, EL_BIND, "^R", "em-inc-search-prev", nullptr);
    el_set(line_, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
    // At the prompt Ctrl-C is a key that clears the line, as the signal would go to some other thread.
    el_set(line_, EL_SETTY, "-d", "-intr", nullptr);
    el_set(line_, EL_BIND, "^C", "em-kill-line", nullptr);
    el_source(line_, nullptr);
  }
  LibeditEditor(const LibeditEditor&) = delete;
  LibeditEditor& operator=(const LibeditEditor&) = delete;
  ~LibeditEditor() override {
    el_end(line_);
    history_end(history_);
    std::fclose(input_);
    std::fclose(output_);
  }

  std::optional<std::string> read(const std::string& prompt, const Completer& complete) override {
    prompt_ = prompt;
    completer_ = &complete;
    if (!historyFile_.empty()) {
      history(history_, &event_, H_CLEAR);
      history(history_, &event_, H_LOAD, historyFile_.c_str());
    }
    int size = 0;
    const char* typed = el_gets(line_, &size);
    std::fflush(output_);
    if (typed == nullptr) return std::nullopt;
    std::string text = typed;
    if (text.ends_with('\n')) text.pop_back();
    if (!text.empty()) history(history_, &event_, H_ENTER, text.c_str());
    if (!historyFile_.empty()) history(history_, &event_, H_SAVE, historyFile_.c_str());
    return text;
  }

 private:
  static LibeditEditor& of(EditLine* line) {
    void* self = nullptr;
    el_get(line, EL_CLIENTDATA, &self);
    return *static_cast<LibeditEditor*>(self);
  }

  unsigned char complete() {
    const LineInfo& info = *el_line(line_);
    const std::string typed(info.buffer, info.cursor);
    const size_t known = typed.size() - lastWordOf(typed);
    const std::vector<std::string> words = (*completer_)(typed);
    if (words.empty()) return CC_ERROR;
    std::string common = words[0];
    for (const std::string& word : words) common.erase(std::ranges::mismatch(common, word).in1, common.end());
    if (words.size() == 1 && known == typed.size()) common += ' ';
    if (common.size() > known) el_insertstr(line_, &common[known]);
    if (common.size() > known || words.size() == 1) return CC_REFRESH;
    std::fputc('\n', output_);
    for (const std::string& word : words) std::fprintf(output_, "%s  ", word.c_str());
    std::fputc('\n', output_);
    return CC_REDISPLAY;
  }

  FILE* input_;
  FILE* output_;
  EditLine* line_;
  History* history_ = history_init();
  HistEvent event_{};
  std::string historyFile_;
  std::string prompt_;
  const Completer* completer_ = nullptr;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] Editor* cudaemu_make_editor(int input, int output, const char* historyFile) {
  return new LibeditEditor(input, output, historyFile);
}

}  // namespace cudaemu::analysis::debugger
