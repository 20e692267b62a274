#include <fmt/core.h>

#include <algorithm>

#include "analysis/debugger/commands/commands.h"
#include "analysis/debugger/expressions/error.h"
#include "emulator/tool/tensor_memory.h"

namespace cudaemu::analysis::debugger {
namespace {

using emulator::kWarpSize;

/// gdb's `/8xw`.
struct Format {
  uint64_t count = 1;
  char letter = 0;
  uint64_t size = 0;
};

Format takeFormat(std::string_view& text, bool isForMemory) {
  Format format;
  if (!text.starts_with('/')) return format;
  std::string_view letters = takeWord(text).substr(1);
  if (const size_t digits = std::min(letters.size(), letters.find_first_not_of("0123456789"));
      digits != 0 && isForMemory) {
    format.count = numberIn(letters.substr(0, digits), "a count");
    letters.remove_prefix(digits);
  }
  for (const char letter : letters) {
    if (const size_t size = std::string_view("bhwg").find(letter); size != std::string_view::npos && isForMemory) {
      format.size = uint64_t{1} << size;
    } else if (kFormatLetters.find(letter) != std::string_view::npos || (letter == 's' && isForMemory)) {
      format.letter = letter;
    } else {
      throw Error(fmt::format("there is no format '{}'; use one of {}{}", letter, kFormatLetters,
                              isForMemory ? "s, and a size from bhwg" : ""));
    }
  }
  return format;
}

void showVariables(Session& session, bool parameters) {
  Thread thread = session.focus();
  bool hasAny = false;
  for (const Variable* variable : thread.variables()) {
    if (variable->isParameter != parameters) continue;
    session.say(fmt::format("{} = {}", variable->name, toText(thread.valueOf(*variable), thread)));
    hasAny = true;
  }
  if (!thread.lack().empty() && (!parameters || !hasAny)) return session.say(fmt::format("[Note: {}]", thread.lack()));
  if (!hasAny) session.say(parameters ? "No arguments." : "No locals.");
}

/// What `x` takes each unit for.
const Type& unitOf(const Format& format, const Value& address, Types& types) {
  const Type* target = address.type->bare().target;
  while (target != nullptr && target->bare().kind == Type::Kind::Array) target = target->bare().target;
  uint64_t size = format.size;
  if (size == 0)
    size = format.letter == 'c'                             ? 1
           : format.letter == 'a'                           ? 8
           : target != nullptr && target->bare().isScalar() ? target->size
                                                            : 4;
  if (format.letter != 'f') return types.integer(size, format.letter == 'c');
  return *types.builtIn(size == 8 ? "double" : size == 2 ? "__half" : "float");
}

}  // namespace

void print(Session& session, std::string_view arguments) {
  const Format format = takeFormat(arguments, false);
  const auto context = session.context();
  session.say(session.record(evaluate(parseExpression(arguments.empty() ? "$" : arguments), *context), *context,
                             format.letter));
}

void setVariable(Session& session, std::string_view arguments) {
  const Expression expression = parseExpression(arguments);
  if (expression.kind != Expression::Kind::Assignment) throw Error("expected TARGET = VALUE");
  evaluate(expression, *session.context());
}

void showType(Session& session, std::string_view arguments) {
  session.say("type = " + evaluate(parseExpression(arguments), *session.context()).type->spelling());
}

void showLayout(Session& session, std::string_view arguments) {
  const Type& whole = evaluate(parseExpression(arguments), *session.context()).type->bare();
  const Type& type = whole.kind == Type::Kind::Pointer ? whole.target->bare() : whole;
  if (type.kind != Type::Kind::Struct) return session.say("type = " + whole.spelling());
  session.say(fmt::format("type = struct {} {{", type.name));
  for (const Type::Member& member : type.members) {
    session.say(fmt::format("    {}{};{}", member.type->spelling(member.isBase ? "" : member.name),
                            member.bitSize == 0 ? "" : fmt::format(" : {}", member.bitSize),
                            member.isBase ? "  // base" : ""));
  }
  session.say(&type == &whole ? "}" : "} *");
}

void examine(Session& session, std::string_view arguments) {
  const Format format = takeFormat(arguments, true);
  Thread thread = session.focus();
  const Value pointer = evaluate(parseExpression(arguments), thread);
  const uint64_t address = integerOf(pointer, thread);
  if (format.letter == 's') {
    load(Value::at(session.types.integer(1, true), address), thread);
    return session.say(toText(Value::of(session.types.pointerTo(session.types.integer(1, true)), address), thread));
  }
  const Type& unit = unitOf(format, pointer, session.types);
  const Value all = load(Value::at(session.types.arrayOf(unit, format.count), address), thread);
  const uint64_t perRow = unit.size == 8 ? 2 : unit.size == 4 ? 4 : 8;
  for (uint64_t first = 0; first < format.count; first += perRow) {
    std::string row = fmt::format("{:#x}:", address + first * unit.size);
    for (uint64_t n = first; n < std::min(format.count, first + perRow); ++n) {
      const Value each = partOf(all, {{}, &unit, n * unit.size});
      const bool isHexadecimal = format.letter == 0 || format.letter == 'x';
      row += '\t' + (isHexadecimal ? fmt::format("0x{:0{}x}", integerOf(each, thread), 2 * unit.size)
                                   : toText(each, thread, format.letter));
    }
    session.say(row);
  }
}

void examineTensorMemory(Session& session, std::string_view arguments) {
  using emulator::TensorMemory;
  const Format format = takeFormat(arguments, true);
  Thread thread = session.focus();
  const TensorMemory* memory = thread.warp.block.tensorMemory.get();
  if (memory == nullptr || memory->pieces.empty()) throw Error("the block holds no tensor memory");
  if (arguments.empty()) {
    for (const TensorMemory::Piece& piece : memory->pieces)
      session.say(fmt::format("Columns {} to {}", piece.column, piece.column + piece.columns - 1));
    return;
  }
  const auto address = static_cast<uint32_t>(integerOf(evaluate(parseExpression(arguments), thread), thread));
  const unsigned lane = TensorMemory::laneOf(address);
  const unsigned first = TensorMemory::columnOf(address);
  if (lane >= TensorMemory::kLanes || format.count > TensorMemory::kColumns - std::min(first, TensorMemory::kColumns))
    throw Error("tensor memory has 128 lanes of 512 columns");
  const Type& unit =
      format.letter == 'f' ? *session.types.builtIn("float") : session.types.integer(4, format.letter == 'd');
  std::string row = fmt::format("Lane {}, column {}:", lane, first);
  for (unsigned column = first; column < first + format.count; ++column) {
    row += '\t' + (!memory->holds(column, 1) ? "<free>"
                   : memory->states[column][lane] == TensorMemory::kUnwritten
                       ? "<unwritten>"
                       : toText(Value::of(unit, memory->cells[column][lane]), thread,
                                format.letter == 0 ? 'x' : format.letter));
  }
  session.say(row);
}

void display(Session& session, std::string_view arguments) {
  std::vector<std::string>& displays = session.requests.displays;
  if (!arguments.empty()) {
    const char letter = takeFormat(arguments, false).letter;
    evaluate(parseExpression(arguments), *session.context());
    session.focus();
    displays.push_back(letter == 0 ? std::string(arguments) : fmt::format("/{} {}", letter, arguments));
  }
  for (size_t index = arguments.empty() ? 0 : displays.size() - 1; index < displays.size(); ++index) {
    if (!displays[index].empty()) session.showDisplay(index);
  }
}

void undisplay(Session& session, std::string_view arguments) {
  std::vector<std::string>& displays = session.requests.displays;
  if (arguments.empty()) return displays.clear();
  const uint64_t index = numberIn(arguments, "a display's number") - 1;
  if (index >= displays.size() || displays[index].empty())
    throw Error(fmt::format("there is no display {}", arguments));
  displays[index].clear();
}

void showLocals(Session& session, std::string_view /*arguments*/) { showVariables(session, false); }
void showArguments(Session& session, std::string_view /*arguments*/) { showVariables(session, true); }

void showRegisters(Session& session, std::string_view arguments) {
  Thread thread = session.focus();
  std::string text;
  const auto add = [&](const std::string& name, const Value& value) {
    text += fmt::format("{:10}{:20}{}\n", name, value.absence == nullptr ? toText(value, thread, 'x') : "",
                        toText(value, thread));
  };
  const ptx::Function& code = thread.level().map->code;
  for (ptx::RegisterId id = 0; arguments.empty() && id < code.registerTypes.size(); ++id) {
    if (const Value value = thread.registerValue(id); value.absence == nullptr) add(code.registerName(id), value);
  }
  while (!arguments.empty()) {
    std::string_view name = takeWord(arguments);
    if (name[0] == '%' || name[0] == '$') name.remove_prefix(1);
    add(fmt::format("%{}", name), evaluate({Expression::Kind::Name, fmt::format("${}", name)}, thread));
  }
  session.say(text.empty() ? "No register has a value yet." : text);
}

void showLanes(Session& session, std::string_view arguments) {
  constexpr size_t kWidestRow = 108;
  const Format format = takeFormat(arguments, false);
  const Expression expression = parseExpression(arguments);
  Thread focus = session.focus();
  if (expression.kind == Expression::Kind::Assignment) throw Error("lanes only shows values; use set var");
  if (const Value own = evaluate(expression, focus); own.absence == nullptr && own.type->bare().isScalar())
    load(own, focus);

  std::array<std::string, kWarpSize> texts;
  texts.fill("-");
  for (const unsigned lane : emulator::LanesOf{focus.warp.alive()}) {
    Thread thread = session.stop->thread(focus.warp, lane);
    thread.history = focus.history;
    thread.selected = std::min(focus.selected, thread.stack.size() - 1);
    texts[lane] = "?";
    try {
      const Value value = evaluate(expression, thread);
      if (value.absence == nullptr && thread.level().isSameCall(focus.level()))
        texts[lane] = toText(load(value, thread), thread, format.letter);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the question mark stays.
    }
    if (!emulator::hasLane(focus.peers, lane)) texts[lane] = '(' + texts[lane] + ')';
  }
  const size_t width = std::ranges::max_element(texts, {}, &std::string::size)->size();
  unsigned perRow = kWarpSize;
  while (perRow > 1 && perRow * (width + 1) > kWidestRow) perRow /= 2;
  for (unsigned first = 0; first < kWarpSize; first += perRow) {
    std::string row =
        perRow == 1 ? fmt::format("lane {:2}:", first) : fmt::format("lanes {:2}-{:2}:", first, first + perRow - 1);
    for (unsigned lane = first; lane < first + perRow; ++lane)
      row += fmt::format(" {:>{}}", texts[lane], perRow == 1 ? 0 : width);
    session.say(row);
  }
  if (focus.peers != focus.warp.alive()) session.say("Lanes in parentheses have diverged, and stand elsewhere.");
}

}  // namespace cudaemu::analysis::debugger
