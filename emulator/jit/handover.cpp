#include "emulator/jit/handover.h"

#include <algorithm>
#include <cstring>

#include "emulator/jit/sites.h"

namespace cudaemu::emulator::jit {
namespace {

enum class Toward : uint8_t { Compiled, Interpreter };

/// Finds the rows' first lanes of a register in the interpreter's form. Fails if `lanes` do not have the shape.
template <class Lane>
bool compact(const Shape& shape, const Lane* from, Mask lanes, uint64_t* to) {
  for (unsigned row = 0; row < shape.rows; ++row) {
    const unsigned first = row * shape.rowLanes();
    const Mask own = lanes & shape.rowMask(row);
    const auto baseAt = [&](unsigned lane) { return static_cast<Lane>(from[lane] - shape.offsets[lane]); };
    const Lane base = own == 0 ? 0 : baseAt(firstLane(own));
    if (base != 0 && std::countr_zero(base) < shape.alignment) return false;
    for (const unsigned lane : LanesOf{own}) {
      if (baseAt(lane) != base) return false;
    }
    to[row] = base + shape.offsets[first];
  }
  return true;
}

template <class Lane>
void expand(const Shape& shape, const uint64_t* from, Lane* to) {
  for (unsigned row = 0; row < shape.rows; ++row) {
    const unsigned first = row * shape.rowLanes();
    const uint64_t base = shape.isConstant() ? 0 : from[row] - shape.offsets[first];
    for (unsigned lane = first; lane < first + shape.rowLanes(); ++lane)
      to[lane] = static_cast<Lane>(base + shape.offsets[lane]);
  }
}

std::byte* inFrame(const Activation& at, ptx::RegisterId id) {
  return at.frame.registers.data() + at.plan.slot(id).offset();
}

std::byte* inState(const Activation& at, ptx::RegisterId id) {
  return reinterpret_cast<std::byte*>(&at.state + 1) + at.plan.slot(id).offset();
}

bool takeRegister(const Activation& at, ptx::RegisterId id, Mask lanes) {
  const std::byte* from = inFrame(at, id);
  std::byte* to = inState(at, id);
  const Shape& shape = at.plan.shapeOf(id);
  const Width width = widthOf(at.plan.code.registerTypes[id]);
  if (!shape.isRegular()) {
    std::memcpy(to, from, slotBytes(width));
    return true;
  }
  if (width == Width::Predicate) {
    const Mask truths = *reinterpret_cast<const Mask*>(from) & lanes;
    *reinterpret_cast<Mask*>(to) = truths == 0 ? 0 : kAllLanes;
    return truths == 0 || truths == lanes;
  }
  auto* rows = reinterpret_cast<uint64_t*>(to);
  return width == Width::Word ? compact(shape, reinterpret_cast<const uint32_t*>(from), lanes, rows)
                              : compact(shape, reinterpret_cast<const uint64_t*>(from), lanes, rows);
}

void giveRegister(const Activation& at, ptx::RegisterId id) {
  const std::byte* from = inState(at, id);
  std::byte* to = inFrame(at, id);
  const Shape& shape = at.plan.shapeOf(id);
  const Width width = widthOf(at.plan.code.registerTypes[id]);
  if (!shape.isRegular() || width == Width::Predicate) {
    std::memcpy(to, from, slotBytes(width));
  } else if (width == Width::Word) {
    expand(shape, reinterpret_cast<const uint64_t*>(from), reinterpret_cast<uint32_t*>(to));
  } else {
    expand(shape, reinterpret_cast<const uint64_t*>(from), reinterpret_cast<uint64_t*>(to));
  }
}

/// Between the slots of those of `live` that stand for parameters, and local memory.
void moveParameters(const Activation& at, const std::vector<ptx::RegisterId>& live, Mask lanes, Toward toward) {
  const auto& homes = at.plan.flat.homes;
  for (const ptx::RegisterId id : live) {
    if (!homes.contains(id)) continue;
    const unsigned words = ptx::bytesOf(at.plan.code.registerTypes[id]) / 4;
    for (unsigned word = 0; word < words; ++word) {
      uint32_t* home = at.warp.stack.word(at.frame.base + homes.at(id) + 4 * word);
      uint32_t* slot = reinterpret_cast<uint32_t*>(inFrame(at, id)) + word;
      for (const size_t lane : LanesOf{lanes})
        toward == Toward::Compiled ? slot[lane * words] = home[lane] : home[lane] = slot[lane * words];
    }
  }
}

/// Between an inlined call's own frame, and where compiled code has its registers and its results so far.
void moveFrame(const Activation& at, uint32_t instance, Frame& frame, Toward toward) {
  const auto inOrder = [&](auto compiled, auto interpreted) {
    return toward == Toward::Compiled ? std::pair(compiled, interpreted) : std::pair(interpreted, compiled);
  };
  const auto [to, from] =
      inOrder(at.frame.registers.data() + at.plan.flat.instances[instance].slotBase, frame.registers.data());
  std::memcpy(to, from, frame.routine->registerBytes);
  const Routine& routine = *frame.routine->routine;
  for (size_t n = 0; n < routine.code.returns.size(); ++n) {
    const uint32_t variable = routine.code.returns[n].index;
    const auto [target, source] = inOrder(frame.caller->base + frame.call->as<Call>().results[n].begin,
                                          frame.base + static_cast<uint32_t>(routine.addresses[variable]));
    at.warp.stack.copy(target, source, static_cast<uint32_t>(routine.code.variables[variable].size()), frame.lanes);
  }
}

uint32_t instanceOf(const FlatCode& flat, const Frame& frame) {
  if (frame.depth >= flat.instances.size()) return ptx::kNone;
  if (frame.caller == nullptr) return 0;
  const uint32_t caller = instanceOf(flat, *frame.caller);
  return caller == ptx::kNone ? caller : flat.instanceFor(caller, frame.call->site);
}

const Op& callOf(const Plan& plan, uint32_t instance) {
  return opsOf(plan.program, *plan.flat.instances[instance].call).back();
}

/// Lanes that stand at one place of a plan.
struct Group {
  Mask lanes;
  uint32_t instance;
  const Op* op;
  Split::State state = Split::State::Ready;
};

/// Makes the frames up to `instance`, and the splits of the groups that are in them. The others are deeper.
Frame& unfold(const Activation& at, uint32_t instance, std::span<const Group> groups, std::vector<Split>& splits) {
  Frame* frame = &at.frame;
  if (instance != 0) {
    Mask lanes = 0;
    for (const Group& group : groups) lanes |= group.instance >= instance ? group.lanes : 0;
    Frame& caller = unfold(at, at.plan.flat.instances[instance].caller, groups, splits);
    at.warp.standIn(caller, caller.registers.data(), lanes);
    at.warp.enter(callOf(at.plan, instance), *at.plan.flat.instances[instance].routine, lanes);
    frame = at.warp.splits().front().frame;
    moveFrame(at, instance, *frame, Toward::Interpreter);
  }
  for (const Group& group : groups) {
    if (group.instance == instance && group.lanes != 0)
      splits.push_back({frame, group.op, group.lanes, group.state, 0});
  }
  return *frame;
}

}  // namespace

uint32_t entryOf(const Plan& plan, const Split& split) {
  const uint32_t instance = instanceOf(plan.flat, *split.frame);
  const Program& program = plan.program;
  uint32_t entry = ptx::kNone;
  // Instructions that became no ops share their place with the next.
  for (uint32_t at = split.op->site->id;
       entry == ptx::kNone && at != ptx::kNone && program.start(program.sites[at]) == split.op; --at)
    entry = plan.entryAt(instance, at);
  return entry;
}

bool takeOver(const Activation& to, uint32_t entry, const Split& split) {
  const Plan& plan = to.plan;
  uint32_t instance = plan.instanceAt(plan.entries[entry]);
  for (Frame* frame = split.frame; instance != 0; frame = frame->caller)
    moveFrame(to, std::exchange(instance, plan.flat.instances[instance].caller), *frame, Toward::Compiled);
  moveParameters(to, plan.liveAt(entry), split.lanes, Toward::Compiled);
  const auto takes = [&](ptx::RegisterId id) { return takeRegister(to, id, split.lanes); };
  if (!plan.isByThread && !std::ranges::all_of(plan.liveAt(entry), takes)) return false;
  to.state.lanes = split.lanes;
  for (Frame* frame = split.frame; frame != &to.frame; frame = frame->caller) to.warp.stack.leave(*frame, kAllLanes);
  to.warp.adopt(to.warp.alive(), to.warp.alive());
  return true;
}

void handBack(const Activation& from, const Handover& point, uint32_t entry, std::vector<Split>& splits) {
  const Plan& plan = from.plan;
  const WarpState& state = from.state;
  std::array<Group, kWarpSize + 1> groups;
  size_t count = 0;
  Mask lanes = 0;
  const auto add = [&](Mask chosen, uint32_t position, bool hasBegun) {
    const Op* op = plan.program.start(plan.site(position)) + (hasBegun && plan.isTallied(position) ? 1 : 0);
    if (chosen != 0) groups[count++] = {chosen, plan.instanceAt(position), op};
    lanes |= chosen;
  };
  Mask active = state.lanes;
  for (const Split& split : splits) active &= ~split.lanes;
  add(active, point.position, point.hasBegun);
  for (size_t n = 0; n < point.waiting.size(); ++n)
    add(state.waiting[n], plan.cfg.blocks[point.waiting[n]].begin, false);

  for (const ptx::RegisterId id : point.live) {
    if (!plan.isByThread) giveRegister(from, id);
  }
  moveParameters(from, point.live, lanes, Toward::Interpreter);
  if (plan.isByThread && state.later != 0) {
    add(state.later, plan.entries[entry], false);
    // These lanes stand earlier, so they would run first. A write to a scratch slot does not spare the one that has
    // left.
    if (std::ranges::any_of(point.live, [&](ptx::RegisterId id) { return plan.slot(id).isScratch(); })) {
      groups[count - 1].state = Split::State::Yielded;
      from.warp.hold();
    }
  }
  // No lane is taken to be the only one, so arguments are copied for their own lanes alone.
  from.warp.adopt(kAllLanes, active);
  unfold(from, plan.instanceAt(point.position), std::span(groups).first(count), splits);
}

Visit::Visit(const Activation& at, uint32_t position, Mask alive, Mask active)
    : at_(at), frame_(enter(at.plan.instanceAt(position), alive, active)) {
  if (frame_.caller == nullptr) return;
  at.warp.standIn(frame_, at.frame.registers.data() + at.plan.flat.instances[at.plan.instanceAt(position)].slotBase,
                  active);
}

/// Undefined values are known by their frames. The stack gives frames out again in the order that they had, so a
/// handover that follows makes these same ones.
Visit::~Visit() {
  for (Frame* frame = &frame_; frame != &at_.frame; frame = frame->caller) at_.warp.stack.leave(*frame, kAllLanes);
}

Frame& Visit::enter(uint32_t instance, Mask alive, Mask active) {
  if (instance == 0) {
    at_.warp.adopt(alive, active);
    return at_.frame;
  }
  const FlatCode::Instance& own = at_.plan.flat.instances[instance];
  return at_.warp.push(enter(own.caller, alive, active), callOf(at_.plan, instance), *own.routine, alive);
}

}  // namespace cudaemu::emulator::jit
