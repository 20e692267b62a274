#pragma once

#include <chrono>
#include <string>

#include "ocelot_like/config/configuration.h"

// What goes to stderr, be that a terminal or a log.

namespace cudaemu::run {

/// At a terminal or with FORCE_COLOR, unless NO_COLOR is set.
bool wantsColour();

/// Writes whole lines, in place of the progress line if there is one.
void print(std::string_view lines);

/// Another process draws a progress line on our terminal.
void expectProgressLine();

struct Progress {
  uint64_t launches = 0;
  size_t findings = 0;
  size_t processes = 1;    ///< Those that are busy.
  std::string activity{};  ///< Of one of those. Empty if no launch is running.
};

/// At a terminal, one line that is redrawn. In a log, plain lines at growing intervals.
class ProgressLine {
 public:
  enum class Audience : uint8_t { Terminal, LogsToo };

  ProgressLine(const config::Configuration& configuration, Audience audience);

  bool isEnabled() const { return isEnabled_; }
  bool isDrawn() const { return isDrawn_; }
  /// May be called at any rate.
  void show(const Progress& progress);
  void erase();

 private:
  bool isEnabled_;
  bool isDrawn_ = false;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double due_;  ///< In seconds from the start.
  uint64_t launchesShown_ = 0;
};

}  // namespace cudaemu::run
