#include "ocelot_like/run/terminal.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <tuple>
#include <utility>

#include "analysis/findings/text.h"

namespace cudaemu::run {
namespace {

constexpr std::string_view kEraseRestOfRow = "\x1b[K";
constexpr double kLongestSilence = 300;

constinit std::atomic<bool> mayHaveProgressLine = false;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool isTerminal() {
  static const bool isCapable = variable("TERM") != "dumb";
  return isCapable && isatty(STDERR_FILENO) != 0;
}

/// Without stdio, whose lock a thread of the program may hold.
void writeDirectly(std::string_view text) { std::ignore = write(STDERR_FILENO, text.data(), text.size()); }

/// The program shares the terminal, so the text goes at the right of the cursor's row, and the cursor goes back. It
/// never covers what the program has written, and no mode is left for a crash to strand.
void draw(const std::string& whole) {
  winsize size{};
  const size_t width = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 8 ? size.ws_col : 80;
  const std::string text = analysis::clipped(whole, width - 5);
  writeDirectly(
      fmt::format("\x1b"
                  "7{}\x1b[?7l\x1b[{}C{}\x1b[?7h\x1b"
                  "8",
                  kEraseRestOfRow, width - 1 - text.size(), text));
}

}  // namespace

bool wantsColour() {
  const std::string_view forced = variable("FORCE_COLOR");
  return variable("NO_COLOR").empty() && (isTerminal() || (!forced.empty() && forced != "0"));
}

void print(std::string_view lines) {
  std::fputs(fmt::format("{}{}", mayHaveProgressLine && isTerminal() ? kEraseRestOfRow : "", lines).c_str(), stderr);
}

void expectProgressLine() { mayHaveProgressLine = true; }

ProgressLine::ProgressLine(const config::Configuration& configuration, Audience audience)
    : isEnabled_(configuration.progressAfter > 0 && !configuration.quiet && !configuration.debug &&
                 (audience == Audience::LogsToo || isTerminal())),
      due_(configuration.progressAfter * (isTerminal() ? 1 : 2)) {}

void ProgressLine::show(const Progress& progress) {
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  if (!isEnabled_ || seconds < due_) return;
  const bool isIdle =
      std::exchange(launchesShown_, progress.launches) == progress.launches && progress.activity.empty();
  std::string text =
      fmt::format("cudaemu: {:.0f} s, {}", seconds, analysis::counted(progress.launches, "launch", "launches"));
  if (progress.processes > 1) text += fmt::format(", {} processes", progress.processes);
  if (progress.findings != 0) text += ", " + analysis::counted(progress.findings, "finding");
  if (!progress.activity.empty()) text += "; " + analysis::printable(progress.activity);
  if (!isTerminal()) {
    if (isIdle) return;
    due_ = std::min(3 * seconds, seconds + kLongestSilence);
    return writeDirectly(text + '\n');
  }
  due_ = seconds + 1;
  // A job in the background keeps off the shell's prompt.
  if (const pid_t foreground = tcgetpgrp(STDERR_FILENO); foreground > 0 && foreground != getpgrp()) {
    isDrawn_ = false;
  } else if (isIdle) {
    erase();
  } else {
    mayHaveProgressLine = isDrawn_ = true;
    draw(text);
  }
}

void ProgressLine::erase() {
  if (std::exchange(isDrawn_, false)) writeDirectly(kEraseRestOfRow);
}

}  // namespace cudaemu::run
