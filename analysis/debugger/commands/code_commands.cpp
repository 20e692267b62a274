// Commands that show the stack, the source and the PTX.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "analysis/common/names.h"
#include "analysis/debugger/commands/commands.h"
#include "analysis/debugger/expressions/error.h"
#include "analysis/source/sites.h"
#include "emulator/tool/launch.h"
#include "ptx/ir/printer.h"

namespace cudaemu::analysis::debugger {
namespace {

constexpr uint32_t kListedLines = 10;
/// A longer function is shown only this far around the focus, unless it is named.
constexpr uint32_t kMostInstructions = 200;

size_t frameCount(const Stop& stop) { return stop.focus().stack.size() - stop.hidden; }

/// The program's own frames, from the launch outwards.
Stack launchFrames(const emulator::Launch& launch) {
  Stack frames = launchSite(launch.kernel(), launch.caller).stack;
  const auto isOwn = [](const StackFrame& frame) { return !frame.file.empty() && !isSystemFile(frame.file); };
  if (std::ranges::any_of(frames, isOwn)) frames.erase(frames.begin(), std::ranges::find_if(frames, isOwn));
  const auto main = std::ranges::find(frames, "main", &StackFrame::function);
  if (main != frames.end()) frames.erase(main + 1, frames.end());
  return frames;
}

void select(Session& session, uint64_t number) {
  Stop& stop = session.stopped();
  if (number >= frameCount(stop))
    throw Error(fmt::format("there is no device frame {}; the nearest is {}", number, frameCount(stop) - 1));
  stop.frame = number;
  Thread thread = session.focus();
  session.say(fmt::format("#{:<2} {}", number, Session::describeFrame(thread)));
  session.showLine(thread);
}

/// Lines of host code can be listed too, so only a function is sought in the device code.
Session::Listing findListing(Session& session, std::string_view text) {
  const size_t digits = text.find_last_not_of("0123456789") + 1;
  if (!text.empty() && (digits == text.size() || (digits != 0 && text[digits - 1] != ':'))) {
    const std::optional<Place> place = locate(session, text, true).second;
    if (!place || place->file.empty()) throw Error(fmt::format("the source of {} is not known", text));
    return {place->file, place->line, true};
  }
  std::string file = digits == 0 ? session.listing.file : std::string(text.substr(0, digits - 1));
  const std::vector<std::string> paths = filePaths(session);
  const auto known = std::ranges::find_if(
      paths, [&](const std::string& path) { return file.empty() ? path.ends_with(".cu") : isSameFile(path, file); });
  if (known != paths.end()) file = *known;
  if (file.empty()) throw Error("no source file is known; build with -lineinfo or -G, or use disassemble");
  if (known == paths.end() && session.sources.linesOf(file).empty()) {
    std::vector<std::string> names;
    for (const std::string& path : paths) names.push_back(fileName(path));
    throw Error(fmt::format("there is no source file {}{}", file, nearestOf(file, names)));
  }
  return {file, text.empty() ? 1 : static_cast<uint32_t>(numberIn(text.substr(digits), "a line number")), true};
}

void showCode(Session& session, const ptx::Module& module, const CodeMap& map, uint32_t current, bool isWhole) {
  const ptx::Function& code = map.code;
  const auto size = static_cast<uint32_t>(code.instructions.size());
  const uint32_t first = isWhole || size <= kMostInstructions ? 0 : current - std::min(current, kMostInstructions / 8);
  const uint32_t end = isWhole || size <= kMostInstructions ? size : std::min(size, first + kMostInstructions / 4);
  std::set<std::pair<uint32_t, std::string>> labels;
  for (const ptx::Instruction& instruction : code.instructions) {
    for (const uint32_t label : ptx::branchTargets(code, instruction))
      labels.emplace(code.labels[label].position, code.labels[label].name);
  }
  session.say(fmt::format("PTX of {}{}:", demangle(code.name), end - first == size ? "" : ", around the focus"));
  std::string shown;
  for (uint32_t position = first; position < end; ++position) {
    const Place& place = map.at(position).back();
    if (!place.file.empty() && std::exchange(shown, toText(place)) != toText(place)) {
      const std::vector<std::string>& lines = session.sources.linesOf(place.file);
      session.say(fmt::format("{}\t{}", shown, place.line - 1 < lines.size() ? trimmed(lines[place.line - 1]) : ""));
    }
    for (auto label = labels.lower_bound({position, ""}); label != labels.end() && label->first == position; ++label)
      session.say(fmt::format("        {}:", label->second));
    const ptx::Instruction& instruction = code.instructions[position];
    session.say(fmt::format("{:2} {:5}  {};", position == current ? "=>" : "", instruction.line,
                            ptx::print(module, code, instruction)));
  }
}

}  // namespace

void backtrace(Session& session, std::string_view arguments) {
  const bool isFull = arguments.starts_with("full");
  if (isFull) takeWord(arguments);
  const uint64_t most = arguments.empty() ? UINT64_MAX : numberIn(arguments, "a count");
  Stop& stop = session.stopped();
  const size_t selected = stop.frame;
  const size_t count = frameCount(stop);
  for (stop.frame = 0; stop.frame < std::min(most, count); ++stop.frame) {
    Thread thread = session.focus();
    session.say(fmt::format("#{:<2} {}{}", stop.frame, Session::describeFrame(thread),
                            thread.level().place->instance != 0 ? " (inlined)" : ""));
    if (isFull) showLocals(session, {});
  }
  stop.frame = selected;
  size_t number = count;
  for (const StackFrame& frame : launchFrames(stop.launch)) {
    if (number >= most) break;
    session.say(fmt::format("#{:<2} {} () {} (host)", number++, frame.function,
                            frame.file.empty() ? "at a line that -g would give"
                                               : fmt::format("at {}:{}", fileName(frame.file), frame.line)));
  }
}

void selectFrame(Session& session, std::string_view arguments) {
  select(session, arguments.empty() ? session.stopped().frame : numberIn(arguments, "a frame's number"));
}

void moveUp(Session& session, std::string_view arguments) {
  const uint64_t count = arguments.empty() ? 1 : numberIn(arguments, "a count");
  const size_t outermost = frameCount(session.stopped()) - 1;
  if (session.stop->frame == outermost) throw Error("this is the kernel's own frame; the host's frames need gdb");
  select(session, std::min<uint64_t>(session.stop->frame + count, outermost));
}

void moveDown(Session& session, std::string_view arguments) {
  const uint64_t count = arguments.empty() ? 1 : numberIn(arguments, "a count");
  if (session.stopped().frame == 0) throw Error("this is the innermost frame");
  select(session, session.stop->frame - std::min<uint64_t>(count, session.stop->frame));
}

void list(Session& session, std::string_view arguments) {
  const size_t comma =
      arguments.ends_with('>') || arguments.ends_with(')') ? std::string_view::npos : arguments.rfind(',');
  const bool goesOn = (arguments.empty() || arguments == "-") && !session.listing.file.empty();
  const Session::Listing from = goesOn ? session.listing : findListing(session, trimmed(arguments.substr(0, comma)));
  const bool hasLast = comma != std::string_view::npos && comma + 1 != arguments.size();
  uint64_t back = from.isCentred && comma == std::string_view::npos ? kListedLines / 2 : 0;
  if (arguments == "-") back = from.isCentred ? kListedLines : 2 * kListedLines;
  const uint64_t first = from.line > back ? from.line - back : 1;
  const uint64_t last =
      hasLast ? numberIn(trimmed(arguments.substr(comma + 1)), "the last line") : first + kListedLines - 1;

  const std::vector<std::string>& lines = session.sources.linesOf(from.file);
  if (lines.empty()) throw Error(fmt::format("cannot read {}; if it has moved, use directory FOLDER", from.file));
  if (from.line > lines.size())
    throw Error(
        fmt::format("there is no line {} in {}; the nearest is {}", from.line, fileName(from.file), lines.size()));
  uint64_t line = first;
  for (; line <= std::min<uint64_t>(last, lines.size()); ++line)
    session.say(fmt::format("{}\t{}", line, lines[line - 1]));
  session.listing = {from.file, static_cast<uint32_t>(line), false};
}

void disassemble(Session& session, std::string_view arguments) {
  if (arguments.starts_with('/')) takeWord(arguments);  // Source lines are always shown.
  if (arguments.empty()) {
    const Level level = session.focus().level();
    return showCode(session, session.stop->map.symbols.module(), *level.map, level.position, false);
  }
  const std::string wanted = functionName(std::string(arguments));
  std::vector<std::string> names;
  for (Symbols* symbols : session.allSymbols()) {
    const std::vector<ptx::Function>& functions = symbols->module().functions;
    for (uint32_t index = 0; index < functions.size(); ++index) {
      if (functions[index].hasBody && isSameName(names.emplace_back(functionName(functions[index].name)), wanted))
        return showCode(session, symbols->module(), CodeMap(*symbols, index, functions[index]), ptx::kNone, true);
    }
  }
  throw Error(fmt::format("no function {} has code of its own{}", wanted, nearestOf(wanted, names)));
}

void addSourceFolder(Session& session, std::string_view arguments) {
  if (arguments.empty()) throw Error("expected a folder");
  session.sources.addFolder(session.requests.sourceFolders.emplace_back(arguments));
}

}  // namespace cudaemu::analysis::debugger
