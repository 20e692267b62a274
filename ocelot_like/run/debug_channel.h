#pragma once

#include <filesystem>

#include "analysis/debugger/commands/session.h"

namespace cudaemu::run {

/// How the debugger in a program reaches the terminal or script of `cudaemu debug`, and the files that the two share.
/// They are descriptors of the launcher, so they leave nothing behind.
struct DebugChannel {
  /// In the launcher. It also tells its children, through the environment.
  static DebugChannel open();
  /// In a program. Without a launcher, commands come from stdin and answers go to stderr.
  static DebugChannel inherit();

  analysis::debugger::Session::Options sessionOptions(const std::filesystem::path& libraryFolder,
                                                      std::string program) const;

  int input = 0;
  int output = 2;
  std::string agendaFile{};
  std::string historyFile{};
};

}  // namespace cudaemu::run
