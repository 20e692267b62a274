#pragma once

#include "analysis/debugger/commands/session.h"
#include "analysis/findings/collector.h"

namespace cudaemu::analysis::debugger {

/// The kernel debugger. It must come after the checkers among the tools, and the scheduler must run one operation at a
/// time. Its prompt runs on the worker that has stopped.
class Debugger : public emulator::Tool {
 public:
  struct Options {
    Session::Options session{};
    bool alwaysAttaches = false;
    std::string kernelFilter{};  ///< A valid `Regex`.
    bool hasCheckers = true;
    /// Whether a debugger of the host's code has asked to enter the kernel that is being launched.
    std::function<bool()> takeHostStep{};
    /// Has such a debugger stop the calling thread. False if there is none.
    std::function<bool()> stopInHostDebugger{};
    /// Whether to show a finding, which the user may have read already.
    std::function<bool(const Finding&)> isNews{};
    /// Ends the process, at the user's wish.
    std::function<void()> endProgram{};
  };

  static std::unique_ptr<Debugger> make(Collector& collector, Options options);

  /// Keeps the calling host thread until the launch ends, which makes the order of launches repeatable and keeps the
  /// program quiet at a stop. A launch that gets nowhere may be waiting for the host, which is then let go.
  virtual void holdHost(const emulator::Operation& launch) = 0;
  /// Stops the running kernel, or else the next. False if the last interrupt still waits. Safe in a signal handler.
  virtual bool interrupt() = 0;
};

}  // namespace cudaemu::analysis::debugger
