// How the lanes of a warp wait for each other, at collectives and barriers.

#include <algorithm>

#include "emulator/execution/block.h"
#include "emulator/execution/grid.h"

namespace cudaemu::emulator {

using State = Split::State;

Mask Warp::lanesIn(State state, uint16_t key) const {
  Mask found = 0;
  for (const Split& split : splits()) {
    if (split.state == state && split.key == key) found |= split.lanes;
  }
  return found;
}

Synchronisation Warp::eventAt(const Site& site, Synchronisation::Kind kind, Mask chosen) const {
  const Mask exited = kind == Synchronisation::Kind::Warp ? exchange.members[firstLane(chosen)] & ~alive_ : 0;
  return {.kind = kind, .site = &site, .path = frame_->path, .warp = index, .lanes = chosen, .exited = exited};
}

void Warp::announceWarpSync(const Site* site, Mask met) {
  while (met != 0 && site->synchronisation != 0) {
    const Mask group = (exchange.members[firstLane(met)] & met) | laneBit(firstLane(met));
    block.announce(eventAt(*site, Synchronisation::Kind::Warp, group), site->synchronisation);
    met &= ~group;
  }
}

const Op* Warp::rendezvous(const Op& op, uint16_t key, const Mask* lanesNamed) {
  Mask awaited = 0;
  if (active == alive_) {
    std::copy_n(lanesNamed, kWarpSize, exchange.members.begin());
  } else {
    for (const unsigned lane : LanesOf{active}) awaited |= exchange.members[lane] = lanesNamed[lane];
  }
  if ((awaited & alive_ & ~active) == 0) {
    if (key == kWarpSync) announceWarpSync(op.site, active);
    return op.next();
  }
  add({frame_, op.next(), active, State::Collective, key});
  completeCollectives(key);
  return suspended();
}

void Warp::completeCollectives(uint16_t key) {
  const Mask present = lanesIn(State::Collective, key);
  Mask met = 0;
  for (Mask rest = present; rest != 0;) {
    const Mask named = exchange.members[firstLane(rest)];
    Mask group = 0;
    for (const unsigned lane : LanesOf{rest}) group |= exchange.members[lane] == named ? laneBit(lane) : 0;
    if ((named & alive_ & ~group) == 0) met |= group;
    rest &= ~group;
  }
  if (met == 0) return;

  std::array<Split, kWarpSize> released;
  unsigned count = 0;
  for (unsigned n = splitCount_; n-- > 0;) {
    Split& split = splits_[n];
    if ((split.lanes & met) == 0) continue;
    released[count++] = {split.frame, split.op, split.lanes & met, State::Ready, 0};
    split.lanes &= ~met;
    if (split.lanes == 0) remove(n);
  }
  if (key == kWarpSync) announceWarpSync(released[0].op[-1].site, met);
  for (Split& split : std::span(released.data(), count)) {
    if (key != kConverge && key != kWarpSync) {
      select(split);
      split.op = runUntil(split.op, split.op->next());
      if (split.op == suspended()) return;  // It failed the launch.
    }
    add(split);
  }
}

const Op* Warp::arrive(const Op& op, const BarrierRequest& request) {
  const auto key = static_cast<uint16_t>(request.id);
  if (op.site->synchronisation != 0) {
    Synchronisation event = eventAt(*op.site, Synchronisation::Kind::BarrierArrive, active);
    event.barrier = request.id;
    block.announce(event, op.site->synchronisation);
  }
  if (active == alive_) {
    splits_[splitCount_++] = {frame_, op.next(), active, request.waits ? State::Barrier : State::Ready,
                              request.waits ? key : uint16_t{0}};
    block.arrive(*this, request);
    return suspended();
  }
  const Mask earlierVotes = request_.votes & ~active;
  request_ = request;
  request_.votes |= earlierVotes;
  add({frame_, op.next(), active, State::Arriving, key});
  completeArrival(key);
  return suspended();
}

void Warp::completeArrival(uint16_t barrier) {
  if (lanesIn(State::Arriving, barrier) != alive_) return;
  for (Split& split : std::span(splits_.data(), splitCount_)) {
    split.state = request_.waits ? State::Barrier : State::Ready;
    if (!request_.waits) split.key = 0;
  }
  request_.votes &= alive_;
  block.arrive(*this, request_);
}

const Op* Warp::park(const Op& op, unsigned barrier) {
  add({frame_, op.next(), active, State::Barrier, static_cast<uint16_t>(barrier)});
  return suspended();
}

void Warp::release(unsigned barrier) {
  for (Split& split : std::span(splits_.data(), splitCount_)) {
    if (split.state != State::Barrier || split.key != barrier) continue;
    split.state = State::Ready;
    split.key = 0;
    if (status_ == Status::Parked) status_ = Status::Ready;
    pauses_ = status_ == Status::Ready && block.isOffering();
  }
}

}  // namespace cudaemu::emulator
