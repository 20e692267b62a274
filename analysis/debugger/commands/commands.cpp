// The table of commands, and those that start and resume the program.

#include "analysis/debugger/commands/commands.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "analysis/debugger/expressions/error.h"

namespace cudaemu::analysis::debugger {
namespace {

using Wish = Requests::Wish;

/// What its arguments are, for completion.
enum class Takes : uint8_t { Other, Location, Expression, Command };

struct Entry {
  std::string_view name;  ///< Its words may each be shortened, as far as they stay unique.
  std::string_view aliases;
  std::string_view usage;
  std::string_view help;
  Command* perform;
  Takes takes = Takes::Other;
  bool repeats = false;
};

void requireNothing(std::string_view arguments) {
  if (!arguments.empty()) throw Error(fmt::format("expected nothing after the command, but found '{}'", arguments));
}

void run(Session& session, std::string_view arguments) {
  if (!session.hasLauncher()) throw Error("the program is running already; use continue");
  session.requests.wish = Wish::Run;
  if (!arguments.empty()) session.requests.runArguments = arguments;
}

void start(Session& session, std::string_view arguments) {
  run(session, arguments);
  session.requests.stopsAtNextKernel = true;
}

void quit(Session& session, std::string_view arguments) {
  requireNothing(arguments);
  session.requests.wish = Wish::Quit;
}

void kill(Session& session, std::string_view arguments) {
  requireNothing(arguments);
  if (!session.isOnHost) session.stopped();
  session.requests.wish = Wish::Kill;
}

void proceed(Session& session, std::string_view arguments) {
  if (!arguments.empty()) throw Error("continue takes no count; use ignore NUMBER COUNT");
  if (!session.isOnHost) session.stopped();
  session.resume = Resume{};
}

template <Resume::Kind kind>
void step(Session& session, std::string_view arguments) {
  if (session.isOnHost) return void(session.resume = Resume{kind});
  Stop& stop = session.stopped();
  uint64_t count = arguments.empty() ? 1 : numberIn(arguments, "a count");
  if (stop.isFatal) throw Error("this fault has ended the launch; use continue");
  // The thread stands at the first instruction of an inlined call, so entering that runs nothing.
  for (; kind == Resume::Kind::Step && count > 0 && stop.warp != nullptr && stop.hidden > 0; --count) {
    const std::vector<Level> stack = stop.focus().stack;
    if (stack[stack.size() - stop.hidden].place->isSystem) break;
    --stop.hidden;
    stop.frame = 0;
    session.announce(stop);
  }
  if (count > 0) session.resume = Resume{kind, count};
}

void finish(Session& session, std::string_view arguments) {
  requireNothing(arguments);
  Thread thread = session.focus();
  if (thread.selected == 0) throw Error("this is the kernel's own frame; use continue");
  step<Resume::Kind::Finish>(session, {});
  session.say(fmt::format("Run till exit from #{}  {}", session.stop->frame, Session::describeFrame(thread)));
}

void allowPending(Session& session, std::string_view arguments) {
  if (arguments != "pending on" && arguments != "pending off")
    throw Error("expected set breakpoint pending on, or off");
  session.requests.allowsPending = arguments == "pending on";
}

void echo(Session& session, std::string_view arguments) {
  session.say(arguments.substr(0, arguments.size() - (arguments.ends_with("\\n") ? 2 : 0)));
}

void ignoreSetting(Session& /*session*/, std::string_view /*arguments*/) {}

Command help;

// clang-format off
constexpr Entry kCommands[] = {  // NOLINT(*-avoid-c-arrays)
    {"break", "b br", "[LOCATION] [if CONDITION]", "stop at [FILE:]LINE, [FILE:]FUNCTION, a kernel or *PTX-LINE", setBreakpoint, Takes::Location},
    {"tbreak", "tb", "[LOCATION] [if CONDITION]", "stop there once", setTemporaryBreakpoint, Takes::Location},
    {"watch", "wa", "EXPRESSION [if CONDITION]", "stop when any thread changes it", setWatchpoint, Takes::Expression},
    {"delete", "d", "[NUMBERS]", "delete breakpoints, or all", deleteBreakpoints},
    {"disable", "dis", "[NUMBERS]", "switch breakpoints off", disableBreakpoints},
    {"enable", "", "[NUMBERS]", "switch breakpoints on", enableBreakpoints},
    {"condition", "", "NUMBER [CONDITION]", "change or remove a breakpoint's condition", setCondition, Takes::Expression},
    {"ignore", "", "NUMBER COUNT", "pass a breakpoint that many times", ignoreBreakpoint},
    {"run", "r", "[ARGUMENTS] [< FILE] [> FILE]", "start the program, or start it again", run},
    {"start", "", "[ARGUMENTS] [< FILE] [> FILE]", "run, and stop in the first kernel", start},
    {"continue", "c con fg", "", "go on to the next stop", proceed, Takes::Other, true},
    {"next", "n", "[COUNT]", "go to the thread's next line, over calls", step<Resume::Kind::Next>, Takes::Other, true},
    {"step", "s", "[COUNT]", "go to the thread's next line, into calls", step<Resume::Kind::Step>, Takes::Other, true},
    {"nexti", "ni", "[COUNT]", "run one instruction, or a whole call", step<Resume::Kind::NextInstruction>, Takes::Other, true},
    {"stepi", "si", "[COUNT]", "run one instruction", step<Resume::Kind::StepInstruction>, Takes::Other, true},
    {"finish", "fin", "", "run until the selected function returns", finish, Takes::Other, true},
    {"kill", "k", "", "end the program", kill},
    {"quit", "q exit", "", "end the program and the debugger", quit},
    {"print", "p inspect", "[/FORMAT] EXPRESSION", "show a value; a format is one of x d u o t c f a", print, Takes::Expression},
    {"lanes", "", "[/FORMAT] EXPRESSION", "show it in all 32 lanes of the warp", showLanes, Takes::Expression},
    {"x", "", "[/COUNT FORMAT SIZE] ADDRESS", "show memory, as in x/8fw p; a size is one of b h w g", examine, Takes::Expression},
    {"tmem", "", "[/COUNT FORMAT] [ADDRESS]", "show a lane of tensor memory, as in tmem/8f base, or else its allocations", examineTensorMemory, Takes::Expression},
    {"display", "", "[/FORMAT] [EXPRESSION]", "show it at every stop", display, Takes::Expression},
    {"undisplay", "", "[NUMBER]", "no longer show it", undisplay},
    {"whatis", "", "EXPRESSION", "show its type", showType, Takes::Expression},
    {"ptype", "", "EXPRESSION", "show its type, with the members", showLayout, Takes::Expression},
    {"set variable", "", "TARGET = VALUE", "change a variable, a register or memory", setVariable, Takes::Expression},
    {"set breakpoint", "", "pending on|off", "accept locations in code that is not loaded yet", allowPending},
    {"set pagination", "", "off", "accepted for gdb's scripts; there is no pager", ignoreSetting},
    {"set confirm", "", "off", "accepted for gdb's scripts; nothing is asked", ignoreSetting},
    {"backtrace", "bt where", "[full] [COUNT]", "show the calls that led here, down to the launch", backtrace},
    {"frame", "f", "[NUMBER]", "select a frame, or show it", selectFrame},
    {"up", "", "[COUNT]", "select the caller", moveUp, Takes::Other, true},
    {"down", "", "[COUNT]", "select the callee", moveDown, Takes::Other, true},
    {"list", "l", "[LOCATION[,LAST] | -]", "show source lines", list, Takes::Location, true},
    {"disassemble", "", "[FUNCTION]", "show PTX, with its source lines", disassemble, Takes::Location},
    {"directory", "", "FOLDER", "look there for source files that have moved", addSourceFolder},
    {"cuda", "", "[block X,Y,Z] [thread X,Y,Z]", "move the focus, or show it; also takes warp N and lane N", moveFocus},
    {"info breakpoints", "", "", "list the breakpoints and watchpoints", showBreakpoints},
    {"info watchpoints", "", "", "the same", showBreakpoints},
    {"info locals", "", "", "show the frame's variables", showLocals},
    {"info args", "", "", "show the frame's parameters", showArguments},
    {"info registers", "", "[NAMES]", "show the PTX registers that have values", showRegisters},
    {"info cuda kernels", "", "", "show the running kernel", showKernels},
    {"info cuda blocks", "", "", "show the blocks that are running", showBlocks},
    {"info cuda warps", "", "", "show where the warps of the block stand", showWarps},
    {"info cuda threads", "", "", "show where all running threads stand", showThreads},
    {"info cuda lanes", "", "", "show where the threads of the warp stand", showLaneStates},
    {"echo", "", "TEXT", "show the text", echo},
    {"help", "h", "[COMMAND]", "list the commands, or explain one", help, Takes::Command},
};
// clang-format on

/// The words that can follow `prefix`, which is empty or ends in a space.
std::vector<std::string> wordsAfter(std::string_view prefix) {
  std::vector<std::string> words;
  for (const Entry& entry : kCommands) {
    if (!entry.name.starts_with(prefix)) continue;
    std::string_view rest = entry.name.substr(prefix.size());
    if (const std::string_view word = takeWord(rest); std::ranges::count(words, word) == 0) words.emplace_back(word);
  }
  return words;
}

std::string listed(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : ", ") + word;
  return text;
}

std::string expand(const std::string& prefix, std::string_view word) {
  if (prefix.empty() && word == "i") return "info";
  for (const Entry& entry : kCommands) {
    for (std::string_view aliases = prefix.empty() ? entry.aliases : ""; !aliases.empty();) {
      if (takeWord(aliases) == word) return std::string(entry.name);
    }
  }
  std::vector<std::string> fitting = wordsAfter(prefix);
  if (std::ranges::count(fitting, word) != 0) return std::string(word);
  std::erase_if(fitting, [&](const std::string& each) { return !each.starts_with(word); });
  if (fitting.size() > 1) throw Error(fmt::format("'{}{}' could be any of {}", prefix, word, listed(fitting)));
  if (fitting.empty())
    throw Error(fmt::format("there is no command '{}{}'{}", prefix, word, nearestOf(word, wordsAfter(prefix))));
  return fitting[0];
}

/// Takes the command's words from `line`. If they end too soon, it gives null, and `prefix` holds them in full.
const Entry* findCommand(std::string_view& line, std::string& prefix) {
  for (line = trimmed(line); !line.empty(); prefix += ' ') {
    const size_t length = std::clamp<size_t>(line.find_first_of(" \t/*$(-", 1), 1, line.size());
    prefix += expand(prefix, line.substr(0, length));
    line = trimmed(line.substr(length));
    if (const Entry* entry = std::ranges::find(kCommands, prefix, &Entry::name); entry != std::end(kCommands))
      return entry;
  }
  return nullptr;
}

void help(Session& session, std::string_view arguments) {
  std::string prefix;
  const Entry* chosen = findCommand(arguments, prefix);
  for (const Entry& entry : kCommands) {
    if (chosen != nullptr ? &entry != chosen : !entry.name.starts_with(prefix)) continue;
    session.say(fmt::format("{:38}{}{}", fmt::format("{} {}", entry.name, entry.usage), entry.help,
                            entry.aliases.empty() ? "" : fmt::format(" ({})", entry.aliases)));
  }
}

/// The members of what stands before the last `.` or `->`, or else the variables.
std::vector<std::string> namesAfter(Session& session, std::string_view before) {
  Thread thread = session.focus();
  if (!before.ends_with('.') && !before.ends_with("->")) return thread.names();
  before.remove_suffix(before.ends_with('.') ? 1 : 2);
  before.remove_prefix(before.find_last_of(" (*&,=") + 1);
  const Type* type = &evaluate(parseExpression(before), thread).type->bare();
  if (type->kind == Type::Kind::Pointer) type = &type->target->bare();
  std::vector<std::string> names;
  for (const Type::Member& member : type->members) {
    if (!member.isBase) names.push_back(member.name);
  }
  return names;
}

std::vector<std::string> candidates(Session& session, std::string_view before) {
  const std::string_view whole = before;
  std::string prefix;
  const Entry* entry = findCommand(before, prefix);
  if (entry == nullptr) return wordsAfter(prefix);
  if (entry->takes == Takes::Command) return candidates(session, before);
  if (entry->perform == moveFocus) return {"block", "thread", "warp", "lane"};
  if (entry->takes == Takes::Other) return {};
  if (entry->takes == Takes::Expression || whole.find(" if ") != std::string_view::npos)
    return namesAfter(session, whole);
  std::vector<std::string> names = functionNames(session);
  for (const std::string& path : filePaths(session)) names.push_back(fileName(path) + ':');
  return names;
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::string_view takeWord(std::string_view& text) {
  text = trimmed(text);
  const std::string_view word = text.substr(0, text.find_first_of(" \t"));
  text = trimmed(text.substr(word.size()));
  return word;
}

uint64_t numberIn(std::string_view text, std::string_view what) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size() || number > UINT32_MAX)
    throw Error(text.empty() ? fmt::format("expected {}", what)
                             : fmt::format("expected {}, but found '{}'", what, text));
  return number;
}

std::string obey(Session& session, std::string_view line) {
  line = trimmed(line);
  if (line.empty() || line[0] == '#') return {};
  // As in gdb, `set x = 1` needs no `var`.
  if (std::string_view rest = line; takeWord(rest) == "set" && rest.find('=') != std::string_view::npos) {
    std::string_view after = rest;
    const std::string_view word = takeWord(after);
    setVariable(session, (word == "var" || word == "variable") && !after.starts_with('=') ? after : rest);
    return {};
  }
  std::string prefix;
  const Entry* entry = findCommand(line, prefix);
  if (entry == nullptr) throw Error(fmt::format("{}needs one of {}", prefix, listed(wordsAfter(prefix))));
  entry->perform(session, line);
  return entry->repeats ? fmt::format("{} {}", entry->name, entry->perform == list ? "" : line) : "";
}

std::vector<std::string> complete(Session& session, const std::string& line) {
  const size_t start = lastWordOf(line);
  try {
    std::vector<std::string> words = candidates(session, std::string_view(line).substr(0, start));
    std::erase_if(words, [&](const std::string& word) { return !word.starts_with(line.substr(start)); });
    const std::set<std::string> sorted(words.begin(), words.end());
    return {sorted.begin(), sorted.end()};
  } catch (const Error&) {
    return {};
  }
}

}  // namespace cudaemu::analysis::debugger
