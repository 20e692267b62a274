// `cudaemu debug`: the prompt before and between runs. During a run, the debugger in the program reads the commands.

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <boost/tokenizer.hpp>
#include <csignal>
#include <cstring>
#include <utility>

#include "analysis/debugger/expressions/error.h"
#include "ocelot_like/launcher/options.h"
#include "ocelot_like/launcher/system.h"
#include "ocelot_like/run/debug_channel.h"

namespace cudaemu::launcher {
namespace {

using analysis::debugger::Error;
using analysis::debugger::Session;
using Wish = analysis::debugger::Requests::Wish;

void redirect(int descriptor, const std::string& path, int mode) {
  const int file = open(path.c_str(), mode, 0666);
  if (file < 0) throw Error(fmt::format("cannot open {}: {}", path, std::strerror(errno)));
  dup2(file, descriptor);
  close(file);
}

/// Applies the `<` and `>` among the arguments of `run`, and gives the others.
Arguments takeRedirections(const std::string& text) {
  using Separator = boost::escaped_list_separator<char>;
  Arguments words;
  try {
    for (const std::string& word : boost::tokenizer<Separator>(text, Separator("\\", " \t", "'\"")))
      if (!word.empty()) words.push_back(word);
  } catch (const std::exception& error) {
    throw Error(fmt::format("cannot read the arguments: {}", error.what()));
  }
  Arguments others;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const std::string sign = word->substr(0, word->find_first_not_of("<>"));
    if (sign != "<" && sign != ">" && sign != ">>") {
      others.push_back(*word);
      continue;
    }
    if (*word == sign && word + 1 == words.end()) throw Error(fmt::format("expected a file after {}", sign));
    const std::string path = *word == sign ? *++word : word->substr(sign.size());
    const int mode = sign == "<" ? O_RDONLY : O_WRONLY | O_CREAT | (sign == ">" ? O_TRUNC : O_APPEND);
    redirect(sign == "<" ? STDIN_FILENO : STDOUT_FILENO, path, mode);
  }
  return others;
}

int runOnce(Session& session, const run::DebugChannel& channel, const config::Configuration& configuration,
            Arguments command) {
  // A script is the debugger's, so the program must not read it.
  session.console.isTerminal() ? void(dup2(channel.input, STDIN_FILENO))
                               : redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
  dup2(channel.output, STDOUT_FILENO);
  if (const Arguments given = takeRedirections(session.requests.runArguments); !given.empty()) {
    command.resize(1);
    command.insert(command.end(), given.begin(), given.end());
  }
  session.saveAgenda();
  sigset_t signals;
  sigprocmask(SIG_BLOCK, nullptr, &signals);
  const int status = supervise(configuration, command);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  session.loadAgenda();
  session.requests.stopsAtNextKernel &= session.requests.wish == Wish::Run;
  if (session.requests.wish <= Wish::Finish) session.say(fmt::format("[The run has ended with status {}]", status));
  return status;
}

}  // namespace

int debug(const Arguments& arguments) {
  auto [loaded, command, given] = parseOptions(arguments);
  if (command.empty()) throw config::Error("there is no program to debug; see cudaemu --help");
  loaded.configuration.debug = true;
  if (command[0] = findProgram(command[0]); access(command[0].c_str(), X_OK) != 0)
    throw config::Error(fmt::format("cannot run {}: {}", command[0], std::strerror(errno)));
  if (command[0].find('/') == std::string::npos) command[0].insert(0, "./");
  const run::DebugChannel channel = run::DebugChannel::open();
  Session session(channel.sessionOptions(libraryFolder(), command[0]));
  if (session.console.isTerminal()) session.say("Set breakpoints, then use run; help lists the commands.");

  std::optional<int> status;
  for (Wish& wish = session.requests.wish;;) {
    if (wish != Wish::Run) {
      wish = Wish::None;
      session.converse(nullptr);
    }
    // A script that ends before `run` still lets the program finish.
    if (wish == Wish::Quit || (wish == Wish::Finish && (status || session.console.isTerminal())))
      return status.value_or(0);
    if (wish == Wish::Run) wish = Wish::None;
    try {
      status = runOnce(session, channel, loaded.configuration, command);
    } catch (const Error& error) {
      session.requests.runArguments.clear();
      session.say(fmt::format("error: {}", error.what()));
    }
    if (wish == Wish::Quit) return *status;
  }
}

}  // namespace cudaemu::launcher
