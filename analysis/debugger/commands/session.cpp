#include "analysis/debugger/commands/session.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "analysis/common/names.h"
#include "analysis/debugger/commands/commands.h"
#include "analysis/debugger/expressions/error.h"
#include "analysis/findings/text.h"
#include "analysis/source/sites.h"
#include "emulator/tool/code.h"
#include "emulator/tool/launch.h"
#include "emulator/tool/views.h"
#include "ptx/ir/printer.h"

namespace cudaemu::analysis::debugger {

std::string toText(emulator::Dim3 index) { return analysis::toText(coordinatesOf(index)); }

std::string nameOf(const emulator::WarpView& warp, unsigned lane) {
  return fmt::format("block {}, thread {}", toText(warp.block.index()), toText(warp.threadIndex(lane)));
}

std::string toText(const Place& place) {
  return place.file.empty() ? fmt::format("PTX line {}", place.line)
                            : fmt::format("{}:{}", fileName(place.file), place.line);
}

Thread Stop::focus() const {
  if (warp == nullptr)
    throw Error("the kernel has finished, so no thread is stopped; use continue, or step to the next kernel");
  Thread chosen = thread(*warp, lane);
  chosen.selected -= std::min(chosen.selected, hidden + frame);
  return chosen;
}

void Stop::focusOn(emulator::WarpView& owner, unsigned number) {
  const std::vector<Level> stack = thread(owner, number).stack;
  warp = &owner;
  lane = number;
  hidden = 0;
  frame = stack.size() - ownLevels(stack);
}

emulator::WarpView* Stop::warpOf(emulator::Dim3 block, uint64_t thread) const {
  const auto found = std::ranges::find(blocks, block, &emulator::BlockView::index);
  if (found == blocks.end() || thread >= launch.config().block.volume()) return nullptr;
  emulator::WarpView& owner = (*found)->warps()[thread / emulator::kWarpSize];
  const bool isLive = emulator::hasLane((*found)->liveWarps(), owner.index) &&
                      emulator::hasLane(owner.alive(), thread % emulator::kWarpSize);
  return isLive ? &owner : nullptr;
}

Session::Session(Options options) : console(options.console), options_(std::move(options)) { loadAgenda(); }

void Session::saveAgenda() const {
  if (hasLauncher()) requests.save(options_.agendaFile);
}

void Session::loadAgenda() {
  if (hasLauncher()) requests.load(options_.agendaFile);
  for (const std::string& folder : requests.sourceFolders) sources.addFolder(folder);
}

Resume Session::converse(Stop* where) {
  stop = where;
  while (!resume && requests.wish == Requests::Wish::None) {
    const std::optional<std::string> line =
        console.read([&](const std::string& typed) { return complete(*this, typed); });
    if (!line) {
      if (console.isTerminal()) say("");
      requests.wish = Requests::Wish::Finish;
      break;
    }
    try {
      const std::string typed = line->empty() && console.isTerminal() ? repeated_ : *line;
      repeated_.clear();
      repeated_ = obey(*this, typed);
    } catch (const Error& error) {
      say(fmt::format("error: {}", error.what()));
    }
  }
  stop = nullptr;
  saveAgenda();
  return std::exchange(resume, std::nullopt).value_or(Resume{});
}

Symbols& Session::symbolsOf(const std::shared_ptr<const ptx::Module>& module) {
  const auto [entry, isNew] = symbols_.try_emplace(module.get(), module, sources);
  if (isNew) launched_.push_back(&entry->second);
  return entry->second;
}

std::vector<Symbols*> Session::allSymbols() {
  if (!program_) {
    program_.emplace();
    for (const auto& module : options_.readProgram()) program_->emplace_back(module, sources);
  }
  std::vector<Symbols*> all = launched_;
  for (Symbols& symbols : *program_) all.push_back(&symbols);
  return all;
}

Stop& Session::stopped() const {
  if (isOnHost) throw Error("no kernel is stopped; use continue, or step to the next kernel");
  if (stop == nullptr) throw Error("the program is not running; set a breakpoint and use run");
  return *stop;
}

Thread Session::focus() {
  Thread thread = stopped().focus();
  thread.history = &history;
  return thread;
}

std::unique_ptr<Context> Session::context() {
  if (stop != nullptr && stop->warp != nullptr) return std::make_unique<Thread>(focus());
  auto empty = std::make_unique<Context>(types);
  empty->history = &history;
  return empty;
}

std::string Session::describeFrame(Thread& thread) {
  std::string arguments;
  for (const Variable* variable : thread.variables()) {
    if (!variable->isParameter) continue;
    const Type& type = variable->type->bare();
    const bool isBrief = (type.kind == Type::Kind::Reference ? type.target->bare() : type).isScalar();
    arguments += fmt::format("{}{}={}", arguments.empty() ? "" : ", ", variable->name,
                             isBrief ? toText(thread.valueOf(*variable), thread) : "...");
  }
  return fmt::format("{} ({}) at {}", thread.level().place->function, arguments, toText(*thread.level().place));
}

void Session::showLine(const Thread& thread, bool showsInstruction) {
  const Place& place = *thread.level().place;
  const std::vector<std::string>& lines = sources.linesOf(place.file);
  const bool hasSource = place.line - 1 < lines.size();
  listing = {place.file, place.line, true};
  shownFrame_ = {thread.selected, place.function};
  if (hasSource) {
    say(fmt::format("{}\t{}", place.line, lines[place.line - 1]));
  } else if (!place.file.empty()) {
    say(fmt::format("{}\tin {}, which {}", place.line, place.file,
                    lines.empty() ? "cannot be read; see help directory" : "has changed"));
  }
  const emulator::Site& site = *thread.level().site;
  if (showsInstruction || !hasSource)
    say(fmt::format("=> {:5}  {};", site.instruction->line,
                    ptx::print(thread.warp.launch().kernel().image().module(), site.routine->code, *site.instruction)));
}

void Session::announce(Stop& where, std::string_view headline, bool showsInstruction) {
  stop = &where;
  if (where.warp == nullptr) return;
  Thread thread = focus();
  const std::string who = fmt::format("launch {}, {}, warp {}, lane {}", where.launch.gridId(),
                                      nameOf(thread.warp, thread.lane), thread.warp.index, thread.lane);
  const bool hasMoved = std::exchange(shownFocus_, who) != who;
  if (hasMoved) say(fmt::format("[Switching focus to {}]", who));
  if (!hasShownLack_ && !thread.lack().empty()) {
    hasShownLack_ = true;
    say(fmt::format("[Note: {}]", thread.lack()));
  }
  if (hasMoved || !headline.empty() || shownFrame_ != std::pair(thread.selected, thread.level().place->function))
    say(fmt::format("{}{}", headline, describeFrame(thread)));
  showLine(thread, showsInstruction);
  for (size_t index = 0; index < requests.displays.size(); ++index) {
    try {
      if (!requests.displays[index].empty()) showDisplay(index);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is out of scope here.
    }
  }
}

void Session::showDisplay(size_t index) {
  Thread thread = focus();
  const std::string& text = requests.displays[index];
  const char letter = text.starts_with('/') ? text[1] : '\0';
  const Value value = evaluate(parseExpression(text.substr(letter == 0 ? 0 : 2)), thread);
  say(fmt::format("{}: {} = {}", index + 1, text, toText(value, thread, letter)));
}

std::string Session::record(const Value& value, Context& context, char letter) {
  const bool isLoadable = value.absence == nullptr && value.type->size <= kLargestValue;
  Value kept = isLoadable ? load(value, context) : value;
  const bool showsType = letter == 0 && value.type->bare().kind == Type::Kind::Pointer && value.absence == nullptr;
  const std::string text =
      (showsType ? fmt::format("({}) ", value.type->spelling()) : "") + toText(kept, context, letter);
  if (isLoadable) kept.home = Value::Home::None;
  history.push_back(std::move(kept));
  return fmt::format("${} = {}", history.size(), text);
}

}  // namespace cudaemu::analysis::debugger
