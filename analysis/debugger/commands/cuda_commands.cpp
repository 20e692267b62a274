// cuda-gdb's commands: the focus, and who is where.

#include <fmt/core.h>

#include <algorithm>

#include "analysis/common/names.h"
#include "analysis/debugger/commands/commands.h"
#include "analysis/debugger/expressions/error.h"
#include "analysis/findings/text.h"
#include "emulator/tool/launch.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis::debugger {
namespace {

using emulator::BlockView;
using emulator::Dim3;
using emulator::kWarpSize;
using emulator::LanesOf;
using emulator::Mask;
using emulator::WarpView;
using State = emulator::Split::State;

bool hasBegun(const Thread& thread) {
  const emulator::Split* split = thread.split;
  return split == nullptr || split->op != thread.warp.launch().program().ops.data() || split->frame->depth != 0;
}

/// Lanes that stand together.
struct Group {
  Mask lanes;
  std::string state;
  std::string place;
};

std::vector<Group> groupsOf(const Stop& stop, WarpView& warp) {
  std::vector<Group> groups;
  for (Mask rest = warp.alive(); rest != 0; rest &= ~groups.back().lanes) {
    const Thread thread = stop.thread(warp, emulator::firstLane(rest));
    const State state = thread.split == nullptr ? State::Ready : thread.split->state;
    const Place& place = *thread.stack[ownLevels(thread.stack) - 1].place;
    groups.push_back({thread.peers,
                      thread.split == nullptr      ? "running"
                      : !hasBegun(thread)          ? "not begun"
                      : state == State::Ready      ? "ready"
                      : state == State::Yielded    ? "polling"
                      : state == State::Collective ? "waiting for lanes"
                                                   : "waiting at barrier",
                      fmt::format("{} in {}", toText(place), place.function)});
    if (thread.peers != warp.alive()) groups.back().state += ", diverged";
  }
  return groups;
}

void showThreadsOf(Session& session, BlockView& block, Mask warps) {
  const Stop& stop = *session.stop;
  std::vector<std::string> rows;
  for (const unsigned index : LanesOf{warps}) {
    const std::vector<Group> groups =
        emulator::hasLane(block.liveWarps(), index) ? groupsOf(stop, block.warps()[index]) : std::vector<Group>{};
    for (const unsigned lane : LanesOf{block.initialLanes(index)}) {
      const auto group =
          std::ranges::find_if(groups, [&](const Group& each) { return emulator::hasLane(each.lanes, lane); });
      rows.push_back(group == groups.end() ? "exited" : fmt::format("{:29}{}", group->state, group->place));
    }
  }
  const size_t base = size_t{emulator::firstLane(warps)} * kWarpSize;
  const size_t focus =
      stop.warp != nullptr && &stop.warp->block == &block ? stop.warp->index * kWarpSize + stop.lane - base : SIZE_MAX;
  const Dim3 shape = stop.launch.config().block;
  for (size_t first = 0, end = 0; first < rows.size(); first = end) {
    while (end < rows.size() && rows[end] == rows[first]) ++end;
    session.say(fmt::format("{} {:12}{:12}{:12}{:<7}{}", first <= focus && focus < end ? '*' : ' ',
                            toText(block.index()), toText(shape.locate(base + first)),
                            toText(shape.locate(base + end - 1)), end - first, rows[first]));
  }
}

constexpr std::string_view kThreadsHeading =
    "  Block       From thread To thread   Count  State                        Where";

/// Takes "1,2,3", "(1, 2)" or "1". What is left out stays as in `index`.
Dim3 takeIndex(std::string_view& text, Dim3 index) {
  const size_t end = std::min(text.size(), text.find_first_not_of("0123456789,() \t"));
  if (end == 0) throw Error(fmt::format("expected X,Y,Z, but found '{}'", text));
  std::string numbers(text.substr(0, end));
  text.remove_prefix(end);
  std::ranges::replace_if(numbers, [](char c) { return c == ',' || c == '(' || c == ')'; }, ' ');
  std::string_view rest = trimmed(numbers);
  for (uint32_t* axis : {&index.x, &index.y, &index.z}) {
    if (axis == &index.x || !rest.empty()) *axis = static_cast<uint32_t>(numberIn(takeWord(rest), "a coordinate"));
  }
  if (!rest.empty()) throw Error("there are only three coordinates");
  return index;
}

void requireWithin(Dim3 index, Dim3 shape, std::string_view what, std::string_view whole) {
  const Dim3 nearest{std::min(index.x, shape.x - 1), std::min(index.y, shape.y - 1), std::min(index.z, shape.z - 1)};
  if (nearest != index)
    throw Error(fmt::format("there is no {} {} in a {} of {}; the nearest is {}", what, toText(index), whole,
                            toText(shape), toText(nearest)));
}

[[noreturn]] void explainGone(const Stop& stop, Dim3 block, uint64_t thread) {
  const Dim3 grid = stop.launch.config().grid;
  const Dim3 shape = stop.launch.config().block;
  if (std::ranges::count(stop.blocks, block, &BlockView::index) == 0) {
    const auto distance = [&](const BlockView* each) {
      return std::abs(static_cast<int64_t>(grid.linear(each->index()) - grid.linear(block)));
    };
    throw Error(fmt::format("block {} has finished; the nearest that is running is {}", toText(block),
                            toText((*std::ranges::min_element(stop.blocks, {}, distance))->index())));
  }
  uint64_t nearest = thread;
  for (uint64_t away = 1; away < shape.volume() && nearest == thread; ++away) {
    for (const uint64_t each : {thread + away, thread - away})
      nearest = stop.warpOf(block, each) != nullptr ? each : nearest;
  }
  throw Error(fmt::format("thread {} has exited; the nearest that is alive is {}", toText(shape.locate(thread)),
                          toText(shape.locate(nearest))));
}

}  // namespace

void moveFocus(Session& session, std::string_view arguments) {
  const Thread focus = session.focus();
  Stop& stop = *session.stop;
  const emulator::LaunchConfig& config = stop.launch.config();
  Dim3 block = focus.warp.block.index();
  uint64_t thread = focus.warp.index * kWarpSize + focus.lane;
  bool moves = false;
  while (!arguments.empty()) {
    const std::string word(arguments.substr(0, arguments.find_first_of(" \t(", 1)));
    const std::vector<std::string> words{"block", "thread", "warp", "lane", "kernel"};
    if (std::ranges::count(words, word) == 0)
      throw Error(fmt::format("the focus has no '{}'{}", word, nearestOf(word, words)));
    arguments = trimmed(arguments.substr(word.size()));
    if (arguments.empty() || std::ranges::count(words, arguments.substr(0, arguments.find(' '))) != 0) continue;
    moves = true;
    if (word == "block") {
      requireWithin(block = takeIndex(arguments, block), config.grid, "block", "grid");
    } else if (word == "thread") {
      const Dim3 index = takeIndex(arguments, config.block.locate(thread));
      requireWithin(index, config.block, "thread", "block");
      thread = config.block.linear(index);
    } else if (const uint64_t number = numberIn(takeWord(arguments), "a number"); word == "kernel") {
      if (number != 0) throw Error("one kernel runs at a time, and it is kernel 0");
    } else {
      const uint64_t count = word == "warp" ? stop.launch.warpsPerBlock() : kWarpSize;
      if (number >= count) throw Error(fmt::format("there is no {} {}; the nearest is {}", word, number, count - 1));
      thread = word == "warp" ? number * kWarpSize + thread % kWarpSize : thread - thread % kWarpSize + number;
      requireWithin(config.block.locate(thread), config.block, "thread", "block");
    }
  }
  if (!moves)
    return session.say(fmt::format("kernel 0, launch {}, {}, warp {}, lane {}", stop.launch.gridId(),
                                   nameOf(focus.warp, focus.lane), focus.warp.index, focus.lane));

  WarpView* warp = stop.warpOf(block, thread);
  if (warp == nullptr && stop.hasStarted(block)) explainGone(stop, block, thread);
  if (warp == nullptr && stop.isFatal)
    throw Error(fmt::format("the launch ended before block {} started", toText(block)));
  const auto lane = static_cast<unsigned>(thread % kWarpSize);
  if (!stop.isFatal && (warp == nullptr || !hasBegun(stop.thread(*warp, lane)))) {
    session.say("[That warp has not begun, so it runs up to here]");
    session.resume = {Resume::Kind::Fetch, 1, block, static_cast<unsigned>(thread)};
    return;
  }
  const bool isPeer = warp == &focus.warp && emulator::hasLane(focus.peers, lane);
  if (isPeer) {
    stop.lane = lane;
  } else {
    stop.focusOn(*warp, lane);
  }
  session.announce(stop);
}

void showKernels(Session& session, std::string_view /*arguments*/) {
  if (session.stop == nullptr || session.stop->warp == nullptr) return session.say("No kernel is running.");
  const emulator::Launch& launch = session.stop->launch;
  session.say("  Kernel Launch Device Grid            Block           Name");
  session.say(fmt::format("* 0      {:<7}{:<7}{:16}{:16}{}", launch.gridId(), launch.device().ordinal,
                          toText(launch.config().grid), toText(launch.config().block),
                          demangle(launch.kernel().name())));
}

void showBlocks(Session& session, std::string_view /*arguments*/) {
  const WarpView& focus = session.focus().warp;
  const Stop& stop = *session.stop;
  session.say("  Block       Live warps  Live threads");
  for (const BlockView* block : stop.blocks) {
    unsigned threads = 0;
    for (const unsigned index : LanesOf{block->liveWarps()})
      threads += emulator::countLanes(block->warps()[index].alive());
    session.say(fmt::format("{} {:12}{:<12}{}", block == &focus.block ? '*' : ' ', toText(block->index()),
                            emulator::countLanes(block->liveWarps()), threads));
  }
  const uint64_t all = stop.launch.config().grid.volume();
  session.say(fmt::format("Of {}: {} finished, {} running, {} not started.", counted(all, "block"),
                          stop.blocksStarted - stop.blocks.size(), stop.blocks.size(), all - stop.blocksStarted));
}

void showWarps(Session& session, std::string_view /*arguments*/) {
  const Thread focus = session.focus();
  session.say("  Warp  Lanes       First thread  State                        Where");
  for (WarpView& warp : focus.warp.block.warps()) {
    if (!emulator::hasLane(warp.block.liveWarps(), warp.index)) {
      session.say(fmt::format("  {:<6}{:#010x}  {:14}exited", warp.index, 0, toText(warp.threadIndex(0))));
      continue;
    }
    for (const Group& group : groupsOf(*session.stop, warp)) {
      session.say(fmt::format("{} {:<6}{:#010x}  {:14}{:29}{}",
                              &warp == &focus.warp && emulator::hasLane(group.lanes, focus.lane) ? '*' : ' ',
                              warp.index, group.lanes, toText(warp.threadIndex(emulator::firstLane(group.lanes))),
                              group.state, group.place));
    }
  }
}

void showThreads(Session& session, std::string_view /*arguments*/) {
  const unsigned warps = session.focus().warp.launch().warpsPerBlock();
  session.say(kThreadsHeading);
  for (BlockView* block : session.stop->blocks)
    showThreadsOf(session, *block, emulator::kAllLanes >> (kWarpSize - warps));
}

void showLaneStates(Session& session, std::string_view /*arguments*/) {
  const WarpView& warp = session.focus().warp;
  session.say(kThreadsHeading);
  showThreadsOf(session, warp.block, emulator::laneBit(warp.index));
}

}  // namespace cudaemu::analysis::debugger
