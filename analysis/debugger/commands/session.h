#pragma once

#include "analysis/debugger/commands/console.h"
#include "analysis/debugger/commands/requests.h"
#include "analysis/debugger/commands/stop.h"

namespace cudaemu::analysis::debugger {

using Modules = std::vector<std::shared_ptr<const ptx::Module>>;

/// The dialogue with the user, and all that commands work on. The launcher has one for before and after a run, and the
/// program has one for its stops.
class Session {
 public:
  struct Options {
    Console::Options console{};
    std::function<Modules()> readProgram{};  ///< The device code in the program's file.
    std::string agendaFile{};                ///< Empty if there is no launcher.
  };

  explicit Session(Options options);

  /// Obeys commands until one resumes the launch or leaves a wish in the requests. `where` is null outside a launch.
  Resume converse(Stop* where);
  /// Shows where the focus stands. Without a `headline`, it shows only what has changed.
  void announce(Stop& where, std::string_view headline = {}, bool showsInstruction = false);
  void say(std::string_view text) const { console.say(text); }
  void saveAgenda() const;
  void loadAgenda();

  Symbols& symbolsOf(const std::shared_ptr<const ptx::Module>& module);
  /// Those of the kernels that have run, and then the program's file's.
  std::vector<Symbols*> allSymbols();

  // For commands. Each throws Error.

  bool hasLauncher() const { return !options_.agendaFile.empty(); }
  Stop& stopped() const;
  Thread focus();
  /// The focus, if there is one.
  std::unique_ptr<Context> context();
  /// "scale (x=0x2000, n=3) at scale.cu:12"
  static std::string describeFrame(Thread& thread);
  void showLine(const Thread& thread, bool showsInstruction = false);
  /// Numbers the value for the history, and gives "$1 = 5".
  std::string record(const Value& value, Context& context, char letter = 0);
  void showDisplay(size_t index);

  Console console;
  Requests requests;
  Sources sources;
  Types types;
  std::vector<Value> history;
  Stop* stop = nullptr;
  bool isOnHost = false;  ///< The program stands still, but not in a launch.
  std::optional<Resume> resume;
  /// Where `list` goes on: around this line if `isCentred`, or else from it.
  struct Listing {
    std::string file;
    uint32_t line = 1;
    bool isCentred = false;
  } listing;

 private:
  Options options_;
  std::map<const ptx::Module*, Symbols> symbols_;
  std::vector<Symbols*> launched_;
  std::optional<std::deque<Symbols>> program_;
  std::string repeated_;  ///< What an empty line does.
  std::string shownFocus_;
  std::pair<size_t, std::string> shownFrame_;
  bool hasShownLack_ = false;
};

}  // namespace cudaemu::analysis::debugger
