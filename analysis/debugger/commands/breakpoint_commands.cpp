#include <fmt/core.h>

#include <algorithm>

#include "analysis/common/names.h"
#include "analysis/debugger/commands/commands.h"
#include "analysis/debugger/expressions/error.h"
#include "analysis/debugger/symbols/watch.h"
#include "analysis/findings/text.h"

namespace cudaemu::analysis::debugger {
namespace {

bool isNumber(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

std::string currentFile(Session& session) {
  if (!session.listing.file.empty()) return session.listing.file;
  const std::vector<std::string> paths = filePaths(session);
  const auto source = std::ranges::find_if(paths, [](const std::string& path) { return path.ends_with(".cu"); });
  if (paths.empty()) throw Error("no source file is known; give FILE:LINE, and build with -lineinfo or -G");
  return source == paths.end() ? paths[0] : *source;
}

Spec parseSpec(Session& session, std::string_view text) {
  const auto lineIn = [](std::string_view digits) { return static_cast<uint32_t>(numberIn(digits, "a line number")); };
  if (text.starts_with('*')) return {.line = lineIn(trimmed(text.substr(1)))};
  if (isNumber(text)) return {.file = currentFile(session), .line = lineIn(text)};
  const size_t colon = text.substr(0, text.find("::")).rfind(':');
  const bool hasFile = colon != std::string_view::npos && colon != 0;
  const std::string_view last = hasFile ? trimmed(text.substr(colon + 1)) : text;
  if (last.empty()) throw Error("expected a line or a function after the colon");
  const std::string file(text.substr(0, hasFile ? colon : 0));
  if (hasFile && isNumber(last)) return {.file = file, .line = lineIn(last)};
  return {.function = last.starts_with("_Z") ? std::string(last) : functionName(std::string(last)), .file = file};
}

std::string explainMiss(Session& session, const Spec& spec) {
  if (!spec.function.empty())
    return fmt::format("there is no kernel or device function {}{}", spec.function,
                       spec.file.empty() ? nearestOf(spec.function, functionNames(session)) : " in " + spec.file);
  if (spec.file.empty()) return fmt::format("no instruction is at PTX line {}; disassemble shows the lines", spec.line);
  std::vector<std::string> names;
  std::pair<int64_t, uint32_t> nearest{INT64_MAX, 0};
  for (Symbols* symbols : session.allSymbols()) {
    for (const auto& [path, lines] : symbols->files()) {
      names.push_back(fileName(path));
      if (!isSameFile(path, spec.file)) continue;
      for (const uint32_t line : lines) nearest = std::min(nearest, {std::abs(int64_t{line} - spec.line), line});
    }
  }
  if (names.empty()) return "the device code has no line information; build it with -lineinfo or -G";
  if (nearest.second == 0)
    return fmt::format("no device code comes from a file {}{}", spec.file, nearestOf(fileName(spec.file), names));
  return fmt::format("there is no device code at {0}:{1}; the nearest is {0}:{2}", fileName(spec.file), spec.line,
                     nearest.second);
}

/// Splits "... if CONDITION".
Breakpoint takeCondition(std::string_view& text) {
  Breakpoint breakpoint;
  const std::string padded = fmt::format(" {} ", text);
  const size_t start = std::min(padded.find(" if "), padded.find(" if("));
  if (start == std::string::npos) return breakpoint;
  breakpoint.conditionText = trimmed(text.substr(start + 2));
  breakpoint.condition = parseExpression(breakpoint.conditionText);
  text = trimmed(text.substr(0, start));
  return breakpoint;
}

void requireKnown(const Expression& expression, const std::vector<std::string>& names, const Place& place) {
  if (expression.kind == Expression::Kind::Type || expression.kind == Expression::Kind::Sizeof) return;
  for (const Expression& operand : expression.operands) requireKnown(operand, names, place);
  if (expression.kind != Expression::Kind::Name || expression.text[0] == '$' ||
      std::ranges::count(names, variableName(expression.text)) != 0)
    return;
  throw Error(fmt::format("there is no {} at {}{}{}", expression.text, toText(place),
                          place.isDescribed ? "" : " (-G would add local variables)",
                          nearestOf(expression.text, names)));
}

/// A condition's mistakes are better told now than when a thread gets there.
void checkNames(Session& session, const Expression& condition, const Place& place) {
  std::vector<std::string> names{"threadIdx", "blockIdx", "blockDim", "gridDim", "warpSize"};
  for (const Scope* scope = place.scope; scope != nullptr; scope = scope->isFunction ? nullptr : scope->parent) {
    for (const Variable& variable : scope->variables) names.push_back(variable.name);
  }
  for (Symbols* symbols : session.allSymbols()) {
    for (const Variable& global : symbols->globals()) names.push_back(variableName(global.name));
    for (const auto& [name, value] : symbols->info().enumerators) names.push_back(variableName(name));
  }
  if (std::ranges::count(names, "this") == 0) requireKnown(condition, names, place);
}

unsigned add(Session& session, Breakpoint breakpoint) {
  session.requests.breakpoints[++session.requests.lastNumber] = std::move(breakpoint);
  return session.requests.lastNumber;
}

void addBreakpoint(Session& session, std::string_view text, bool isTemporary) {
  Breakpoint breakpoint = takeCondition(text);
  breakpoint.isTemporary = isTemporary;
  std::string here;
  if (text.empty()) {
    if (session.stop == nullptr) throw Error("expected FILE:LINE, a kernel or a function");
    const Place& place = *session.focus().level().place;
    text = here = place.file.empty() ? fmt::format("*{}", place.line) : fmt::format("{}:{}", place.file, place.line);
  }
  std::optional<Place> place;
  std::tie(breakpoint.spec, place) = locate(session, text);
  breakpoint.isPending = !place;
  if (place && breakpoint.condition) checkNames(session, *breakpoint.condition, *place);
  breakpoint.description = place ? fmt::format("in {} at {}", place->function, toText(*place))
                                 : fmt::format("at {}, pending until its code is loaded", text);
  const unsigned number = add(session, breakpoint);
  session.say(
      fmt::format("{} {} {}", isTemporary ? "Temporary breakpoint" : "Breakpoint", number, breakpoint.description));
}

unsigned existing(Session& session, std::string_view text) {
  const auto number = static_cast<unsigned>(numberIn(text, "a breakpoint's number"));
  const auto& all = session.requests.breakpoints;
  if (all.contains(number)) return number;
  if (all.empty()) throw Error("there are no breakpoints");
  const auto nearest =
      std::ranges::min_element(all, {}, [&](const auto& each) { return std::abs(int64_t{each.first} - number); });
  throw Error(fmt::format("there is no breakpoint {}; the nearest is {}", number, nearest->first));
}

/// "1 3-5", or all.
std::vector<unsigned> chosen(Session& session, std::string_view text) {
  std::vector<unsigned> numbers;
  if (std::string_view rest = text; !rest.empty() && std::string_view("breakpoints").starts_with(takeWord(rest)))
    text = rest;
  for (bool isFirst = true; isFirst || !text.empty(); isFirst = false) {
    const std::string_view range = takeWord(text);
    const unsigned first = range.empty() ? 0 : existing(session, range.substr(0, range.find('-')));
    const unsigned last = range.empty() ? UINT32_MAX : existing(session, range.substr(range.find('-') + 1));
    for (const auto& [number, breakpoint] : session.requests.breakpoints) {
      if (first <= number && number <= last) numbers.push_back(number);
    }
  }
  return numbers;
}

}  // namespace

std::vector<std::string> functionNames(Session& session) {
  std::vector<std::string> names;
  for (Symbols* symbols : session.allSymbols())
    names.insert(names.end(), symbols->functionNames().begin(), symbols->functionNames().end());
  return names;
}

std::vector<std::string> filePaths(Session& session) {
  std::vector<std::string> paths;
  for (Symbols* symbols : session.allSymbols()) {
    for (const auto& [path, lines] : symbols->files()) paths.push_back(path);
  }
  return paths;
}

std::pair<Spec, std::optional<Place>> locate(Session& session, std::string_view text, bool isOpening) {
  const Spec spec = parseSpec(session, text);
  const std::vector<Symbols*> all = session.allSymbols();
  for (Symbols* symbols : all) {
    if (const std::optional<Spec> found = symbols->resolve(spec)) return {*found, symbols->placeOf(*found, isOpening)};
  }
  if (all.empty() || session.requests.allowsPending) return {spec, std::nullopt};
  throw Error(explainMiss(session, spec));
}

void setBreakpoint(Session& session, std::string_view arguments) { addBreakpoint(session, arguments, false); }
void setTemporaryBreakpoint(Session& session, std::string_view arguments) { addBreakpoint(session, arguments, true); }

void setWatchpoint(Session& session, std::string_view arguments) {
  // Memory is always watched by its location.
  if (std::string_view rest = arguments; takeWord(rest) == "-l" || arguments.starts_with("-location "))
    arguments = rest;
  Breakpoint watchpoint = takeCondition(arguments);
  Thread thread = session.focus();
  watchpoint.watch = std::make_shared<Watch>(parseExpression(arguments), thread);
  watchpoint.description = arguments;
  session.say(fmt::format("Watchpoint {}: {}", add(session, std::move(watchpoint)), arguments));
}

void deleteBreakpoints(Session& session, std::string_view arguments) {
  for (const unsigned number : chosen(session, arguments)) session.requests.breakpoints.erase(number);
}

void enableBreakpoints(Session& session, std::string_view arguments) {
  for (const unsigned number : chosen(session, arguments)) session.requests.breakpoints[number].isEnabled = true;
}

void disableBreakpoints(Session& session, std::string_view arguments) {
  for (const unsigned number : chosen(session, arguments)) session.requests.breakpoints[number].isEnabled = false;
}

void setCondition(Session& session, std::string_view arguments) {
  Breakpoint& breakpoint = session.requests.breakpoints[existing(session, takeWord(arguments))];
  std::optional<Expression> condition = arguments.empty() ? std::nullopt : std::optional(parseExpression(arguments));
  for (Symbols* symbols : session.allSymbols()) {
    const std::optional<Place> place =
        condition && !breakpoint.watch ? symbols->placeOf(breakpoint.spec) : std::nullopt;
    if (place) checkNames(session, *condition, *place);
  }
  breakpoint.condition = std::move(condition);
  breakpoint.conditionText = arguments;
}

void ignoreBreakpoint(Session& session, std::string_view arguments) {
  const unsigned number = existing(session, takeWord(arguments));
  const uint64_t count = session.requests.breakpoints[number].ignoreCount = numberIn(arguments, "a count");
  session.say(fmt::format("Will ignore the next {} of breakpoint {}.", counted(count, "crossing"), number));
}

void showBreakpoints(Session& session, std::string_view /*arguments*/) {
  session.say(session.requests.breakpoints.empty() ? "No breakpoints or watchpoints."
                                                   : "Num  Type        Disp  Enb  What");
  for (const auto& [number, each] : session.requests.breakpoints) {
    session.say(fmt::format("{:<5}{:12}{:6}{:5}{}", number, each.watch ? "watchpoint" : "breakpoint",
                            each.isTemporary ? "del" : "keep", each.isEnabled ? "y" : "n", each.description));
    if (each.condition) session.say("     stop only if " + each.conditionText);
    if (each.hits != 0) session.say("     already hit " + counted(each.hits, "time"));
    if (each.ignoreCount != 0) session.say("     will ignore the next " + counted(each.ignoreCount, "crossing"));
  }
}

}  // namespace cudaemu::analysis::debugger
