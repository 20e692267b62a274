#include "analysis/debugger/control/triggers.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "analysis/debugger/expressions/error.h"
#include "analysis/debugger/symbols/watch.h"
#include "emulator/tool/launch.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis::debugger {
namespace {

using emulator::Mask;
using emulator::Site;
using emulator::WarpView;

/// Knows only what is the same for all threads of a block.
class BlockContext : public Context {
 public:
  BlockContext(Types& arena, const emulator::BlockView& block) : Context(arena), block_(block) {}

  std::optional<Value> find(const std::string& name) override {
    const emulator::LaunchConfig& config = block_.launch.config();
    const emulator::Dim3 value = name == "blockIdx" ? block_.index() : name == "blockDim" ? config.block : config.grid;
    return Value{types.builtIn("uint3"), std::string(reinterpret_cast<const char*>(&value), sizeof value)};
  }

  bool mayHold(const Expression& condition) {
    if (condition.kind == Expression::Kind::Binary && condition.text == "&&")
      return mayHold(condition.operands[0]) && mayHold(condition.operands[1]);
    if (condition.kind == Expression::Kind::Binary && condition.text == "||")
      return mayHold(condition.operands[0]) || mayHold(condition.operands[1]);
    try {
      return !knows(condition) || isTrue(condition, *this);
    } catch (const Error&) {
      return true;  // The user hears of it when a thread gets there.
    }
  }

 private:
  static bool knows(const Expression& expression) {
    if (expression.kind != Expression::Kind::Name) return std::ranges::all_of(expression.operands, knows);
    return expression.text == "blockIdx" || expression.text == "blockDim" || expression.text == "gridDim";
  }

  const emulator::BlockView& block_;
};

}  // namespace

void Triggers::refresh() {
  const auto& all = shared_.session.requests.breakpoints;
  isWatching_ = std::ranges::any_of(all, [](const auto& each) { return each.second.watch && each.second.isEnabled; });
  bySite_.clear();
  isMarked_.clear();
  lastBlock_.reset();
  if (!shared_.resolveBreakpoints(launch_.kernel(), notes_)) return;
  const std::vector<Site>& sites = launch_.program().sites;
  isMarked_.resize(sites.size());
  for (auto [id, target] : notes_.targets) {
    if (!all.at(target.first).isEnabled) continue;
    // An instruction that became no op shares its place with the next.
    uint32_t site = id;
    while (site + 1 < sites.size() && sites[site + 1].firstOp == sites[site].firstOp) ++site;
    isMarked_[bySite_.insert({site, target})->first] = 1;
  }
}

bool Triggers::mayBreakIn(const emulator::BlockView& block) {
  if (bySite_.empty()) return false;
  if (lastBlock_ && lastBlock_->first == block.index()) return lastBlock_->second;
  const std::scoped_lock lock(shared_.mutex);
  const auto& all = shared_.session.requests.breakpoints;
  BlockContext context(shared_.session.types, block);
  const bool mayBreak = std::ranges::any_of(bySite_, [&](const auto& target) {
    const auto found = all.find(target.second.first);
    return found != all.end() && (!found->second.condition || context.mayHold(*found->second.condition));
  });
  lastBlock_ = {block.index(), mayBreak};
  return mayBreak;
}

Thread Triggers::threadOf(WarpView& warp, unsigned lane, const Site& site) {
  Thread thread(shared_.mapOf(launch_.kernel(), notes_), shared_.session.types, warp, lane, &site);
  thread.history = &shared_.session.history;
  return thread;
}

/// Counts a hit if the condition holds in one of `lanes`, which stand with the thread.
std::optional<Hit> Triggers::test(unsigned number, Thread& thread, Mask lanes) {
  Breakpoint& breakpoint = shared_.session.requests.breakpoints.at(number);
  for (const unsigned lane : emulator::LanesOf{lanes}) {
    thread.lane = lane;
    try {
      if (breakpoint.condition && !isTrue(*breakpoint.condition, thread)) continue;
    } catch (const Error& error) {
      return Hit{.lane = lane,
                 .preface = fmt::format("error in the condition of breakpoint {}: {}\n", number, error.what())};
    }
    ++breakpoint.hits;
    if (breakpoint.ignoreCount == 0) return Hit{lane};
    --breakpoint.ignoreCount;
    break;
  }
  return std::nullopt;
}

std::optional<Hit> Triggers::checkBreakpoints(WarpView& warp, const Site& site, Mask lanes, bool onlyFirstHits) {
  if (!isMarked(site) || lanes == 0 || !mayBreakIn(warp.block)) return std::nullopt;
  auto& all = shared_.session.requests.breakpoints;
  Thread thread = threadOf(warp, emulator::firstLane(lanes), site);
  const size_t inlined = thread.stack.back().map->at(thread.stack.back().position).size();
  std::optional<Hit> first;
  for (auto [at, end] = bySite_.equal_range(site.id); at != end; ++at) {
    const auto [number, level] = at->second;
    if (!all.contains(number) || (onlyFirstHits && all[number].hits != 0)) continue;
    const size_t hidden = inlined - 1 - std::min(level, inlined - 1);
    thread.selected = thread.stack.size() - 1 - hidden;
    std::optional<Hit> hit = test(number, thread, lanes);
    if (!hit) continue;
    hit->hidden = hidden;
    hit->headline = fmt::format("{} {}, ", all[number].isTemporary ? "Temporary breakpoint" : "Breakpoint", number);
    if (all[number].isTemporary) all.erase(number);
    if (!first) first = hit;
  }
  return first;
}

void Triggers::noteExecution(const WarpView& warp, const Site& site) {
  last_ = {&warp, &site, executingLanes(warp, *site.instruction)};
}

std::optional<Hit> Triggers::checkWatches(WarpView& warp, const Site& site) {
  const Execution last = std::exchange(last_, {});
  const bool isFirstLook = isWatching_ && !std::exchange(hasReadWatches_, true);
  if (!isWatching_ || (!isFirstLook && (last.warp != &warp || (last.lanes & warp.alive()) == 0))) return std::nullopt;
  auto& all = shared_.session.requests.breakpoints;
  std::optional<Hit> first;
  for (auto next = all.begin(); next != all.end();) {
    auto& [number, watchpoint] = *next++;
    if (!watchpoint.watch || !watchpoint.isEnabled) continue;
    Watch& watch = *watchpoint.watch;
    if (isFirstLook ? !watch.isGlobal() : !watch.concerns(warp, last.lanes, *last.site->instruction)) continue;
    try {
      Thread thread = threadOf(warp, watch.lane().value_or(emulator::firstLane(warp.active)), site);
      const std::optional<Watch::Change> change =
          watch.check(thread, last.lanes & warp.alive(), isFirstLook ? nullptr : last.site);
      if (!change || isFirstLook) continue;
      Thread writer = threadOf(warp, change->lane, site);
      std::optional<Hit> hit = test(number, writer, emulator::laneBit(change->lane));
      if (!hit) continue;
      const std::vector<Place>& places =
          shared_.mapOf(launch_.kernel(), notes_)
              .of(*last.site->routine)
              .at(static_cast<uint32_t>(last.site->instruction - last.site->routine->code.instructions.data()));
      const auto own =
          std::find_if(places.rbegin(), places.rend() - 1, [](const Place& place) { return !place.isSystem; });
      if (!first) first = Hit{.lane = change->lane, .headline = "Stopped in "};
      first->preface +=
          fmt::format("{}Watchpoint {}: {}\nOld value = {}\nNew value = {}\nChanged by {} at {}\n", hit->preface,
                      number, watchpoint.description, change->before, change->after, nameOf(warp, change->lane),
                      toText(own->isSystem ? *writer.stack[ownLevels(writer.stack) - 1].place : *own));
    } catch (const Error& error) {
      shared_.session.say(fmt::format("[Watchpoint {} is deleted: {}]", number, error.what()));
      all.erase(unsigned{number});
    }
  }
  return first;
}

void Triggers::rereadWatches(const Stop& stop) {
  hasReadWatches_ = true;
  for (auto& [number, watchpoint] : shared_.session.requests.breakpoints) {
    if (!watchpoint.watch) continue;
    WarpView& owner = watchpoint.watch->isGlobal() ? *stop.warp : watchpoint.watch->owner();
    try {
      Thread thread = stop.thread(
          owner, watchpoint.watch->lane().value_or(emulator::firstLane(owner.alive()) % emulator::kWarpSize));
      watchpoint.watch->check(thread, 0, nullptr);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next check deletes it.
    }
  }
}

bool Triggers::endBlock(const emulator::BlockView& block) {
  last_ = {};
  return std::erase_if(shared_.session.requests.breakpoints, [&](const auto& each) {
           const bool ends = each.second.watch && each.second.watch->belongsTo(block);
           if (ends) shared_.session.say(fmt::format("[Watchpoint {} is deleted: its block has finished]", each.first));
           return ends;
         }) != 0;
}

}  // namespace cudaemu::analysis::debugger
