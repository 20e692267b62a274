#include "emulator/execution/warp.h"

#include <algorithm>
#include <utility>

#include "emulator/execution/cluster.h"
#include "emulator/execution/definedness/undefined_values.h"
#include "emulator/execution/grid.h"
#include "emulator/execution/pacer.h"
#include "emulator/execution/spin_probe.h"
#include "emulator/tool/views.h"

namespace cudaemu::emulator {
namespace {

using State = Split::State;

/// Back edges between looks at whether the warp is waiting, or must stop.
constexpr uint32_t kBudget = 64;
/// A loop on a weak load waits too, though nothing marks it, so every loop yields in the end.
constexpr uint32_t kMostQuietBudgets = 1 << 14;
constexpr uintptr_t kReach = 256 * sizeof(Op);

}  // namespace

Warp::Warp(Block& owner, unsigned number)
    : WarpView(owner, number), block(owner), stack(owner.launch.program().routines.front()) {
  banks_[2] = const_cast<std::byte*>(launch().program().constants.data()) - 2;
  banks_[3] = const_cast<std::byte*>(block.grid.constants().bank()) - 3;
}

std::optional<Poll> Warp::latestPoll() const {
  if (!probe) return std::nullopt;
  const auto poll = probe->polls.find(this);
  return poll == probe->polls.end() ? Poll{} : poll->second;
}

void Warp::start(Mask lanes) {
  Frame& root = stack.root();
  root.lanes = alive_ = lanes;
  root.end = root.routine->routine->frameBytes;
  root.stackBytes = root.routine->routine->addressableBytes();
  splits_[0] = {&root, launch().program().ops.data(), lanes, State::Ready, 0};
  splitCount_ = 1;
  budget_ = kBudget;
  quietBudgets_ = 0;
  polled_ = false;
  probe = nullptr;
  signalled = nullptr;
  status_ = Status::Ready;
}

void Warp::wake() {
  if (status_ != Status::Yielded || isHeld_) return;
  status_ = Status::Ready;
  for (unsigned n = splitCount_; n-- > 0;) {
    if (splits_[n].state != State::Yielded) continue;
    Split split = remove(n);
    split.state = State::Ready;
    add(split);
  }
}

void Warp::adopt(Mask living, Mask chosen) {
  Frame& root = stack.root();
  root.lanes = alive_ = living;
  standIn(root, root.registers.data(), chosen);
}

void Warp::standIn(Frame& frame, std::byte* registers, Mask chosen) {
  splitCount_ = 0;
  frame_ = &frame;
  banks_[0] = registers;
  banks_[1] = registers - 1;
  activate(chosen);
}

void Warp::yieldSoon() {
  budget_ = 1;
  polled_ = true;
}

void Warp::exitAll() {
  adopt(kAllLanes, kAllLanes);
  exit();
  status_ = Status::Done;
}

[[gnu::flatten]] void Warp::run() {
  if (isHeld_) [[unlikely]] {
    status_ = resumeHeld();
  } else {
    wake();
    status_ = Status::Parked;
  }
  pauses_ = false;
  while (const Op* op = pauses_ ? nullptr : pick()) {
    if (isStepped()) op = step(op);
    while (op < limit_) {
      horizon_ = reinterpret_cast<const Op*>(
          std::min(reinterpret_cast<uintptr_t>(limit_), reinterpret_cast<uintptr_t>(op) + kReach));
      op = op->run(*op, *this);
    }
    if (op != suspended()) schedule(active, op);
  }
  if (alive_ == 0) {
    status_ = Status::Done;
  } else if (status_ != Status::Yielded) {
    status_ = pauses_ ? Status::Ready : Status::Parked;
  }
}

/// The held split may stand in the middle of a basic block, so no split that yielded may be woken to go before it.
[[gnu::noinline]] Warp::Status Warp::resumeHeld() {
  isHeld_ = false;
  return std::ranges::count(splits(), State::Yielded, &Split::state) != 0 ? Status::Yielded : Status::Parked;
}

[[gnu::noinline]] const Op* Warp::step(const Op* op) {
  const Program& program = launch().program();
  horizon_ = nullptr;
  while (op < limit_ && isStepped()) {
    if (op == program.start(*op->site)) {
      if ((pacer != nullptr && pacer->holds(*this, *op->site)) ||
          (isSupervised_ && launch().supervisor()->onStep(*this, *op->site) == BlockObserver::Verdict::Yield)) {
        schedule(active, op);
        isHeld_ = pauses_ = true;
        status_ = Status::Yielded;
        return suspended();
      }
      if (holdsUndefined) undefined->step(*op->site);
      if (probe && !probe->observe(*this, *op->site)) probe = nullptr;
    }
    op = op->run(*op, *this);
  }
  return op;
}

const Op* Warp::runUntil(const Op* op, const Op* end) {
  const Op* before = std::exchange(horizon_, end);
  while (op < end) op = op->run(*op, *this);
  horizon_ = before;
  return op;
}

void Warp::add(const Split& split) {
  for (Split& other : std::span(splits_.data(), splitCount_)) {
    if (other.op != split.op || other.frame != split.frame || other.state != split.state || other.key != split.key)
      continue;
    other.lanes |= split.lanes;
    return;
  }
  splits_[splitCount_++] = split;
}

Split Warp::remove(unsigned position) { return std::exchange(splits_[position], splits_[--splitCount_]); }

void Warp::select(const Split& split) {
  frame_ = split.frame;
  banks_[0] = frame_->registers.data();
  banks_[1] = banks_[0] - 1;
  activate(split.lanes);
}

const Op* Warp::pick() {
  limit_ = suspended();
  if (splitCount_ <= 1) {  // The usual case.
    if (splitCount_ == 0 || splits_[0].state != State::Ready) return nullptr;
    splitCount_ = 0;
    select(splits_[0]);
    return splits_[0].op;
  }
  const auto precedes = [](const Split& a, const Split& b) {
    return a.frame->depth != b.frame->depth ? a.frame->depth > b.frame->depth : a.op < b.op;
  };
  unsigned best = kWarpSize;
  for (unsigned n = 0; n < splitCount_; ++n) {
    if (splits_[n].state == State::Ready && (best == kWarpSize || precedes(splits_[n], splits_[best]))) best = n;
  }
  if (best == kWarpSize) return nullptr;
  const Op* op = splits_[best].op;
  select(splits_[best]);
  if (best != --splitCount_) splits_[best] = splits_[splitCount_];
  for (const Split& other : splits()) {
    if (other.state == State::Ready && other.frame == frame_) limit_ = std::min(limit_, other.op);
  }
  return op;
}

void Warp::sendAhead(Mask chosen, const Op* target) {
  schedule(chosen, target);
  limit_ = std::min(limit_, target);
  horizon_ = std::min(horizon_, target);
  activate(active & ~chosen);
}

const Op* Warp::yield(const Op* resumeAt) {
  add({frame_, resumeAt, active, State::Yielded, 0});
  status_ = Status::Yielded;
  return suspended();
}

const Op* Warp::spinBack(const Op* target) {
  // Lanes that have left the loop may hold what these wait for.
  budget_ = limit_ != suspended() ? 1 : budget_ - std::min(budget_ - 1, kBudget / 4);
  return loopBack(target);
}

const Op* Warp::renewBudget(const Op* target) {
  budget_ = kBudget;
  const bool waits = std::exchange(polled_, false) || ++quietBudgets_ == kMostQuietBudgets || probe;
  if (waits) quietBudgets_ = 0;
  if (waits || launch().mustStop()) return yield(target);
  if (splitCount_ != 0 || !block.offersWarps()) return target;
  pauses_ = true;
  schedule(active, target);
  return suspended();
}

const Op* Warp::exit() {
  for (Frame* frame = frame_; frame != nullptr; frame = frame->caller) stack.leave(*frame, active);
  alive_ &= ~active;
  block.cluster.noteExit();
  block.cluster.noteProgress();  // A block whose threads take a lock in turn should end before others begin.
  if (alive_ == 0) {
    block.retire(*this);
    return suspended();
  }
  // The others may have been waiting only for these lanes.
  for (unsigned n = 0; n < splitCount_; ++n) {
    const Split split = splits_[n];
    const unsigned before = splitCount_;
    if (split.state == State::Collective) completeCollectives(split.key);
    if (split.state == State::Arriving) completeArrival(split.key);
    if (splitCount_ != before || splits_[n].state != split.state || splits_[n].op != split.op) n = -1U;
  }
  return suspended();
}

bool Warp::report(const Fault& fault) {
  block.grid.report(*this, fault);
  if (!endsLaunch(fault.kind) && !launch().hasFailedTrial()) return true;
  splitCount_ = 0;
  alive_ = 0;
  return false;
}

void Warp::abandonTrial() {
  launch().failTrial();
  limit_ = horizon_ = nullptr;
  pauses_ = true;
}

const Op* Warp::fail(const Op& op, FaultKind kind, std::string detail) {
  report({.kind = kind, .site = op.site, .lanes = active, .detail = std::move(detail)});
  return suspended();
}

}  // namespace cudaemu::emulator
