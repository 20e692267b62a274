// Shuffles, votes, matches and reductions across a warp (PTX ISA 9.7.9 and 9.7.13).
//
// Lanes may meet from different instructions, so each is two ops. The first leaves the lanes' values in the warp's
// exchange and waits for the other members. The second computes the result from the exchange.

#include <algorithm>

#include "emulator/execution/definedness/undefined_values.h"
#include "emulator/instructions/families.h"
#include "emulator/instructions/lanewise.h"

namespace cudaemu::emulator {
namespace {

using ptx::Opcode;
using ptx::Type;

const Op* readActiveMask(const Op& op, Warp& warp) {
  writeToAll(warp, op.slots[0], warp.active);
  return op.next();
}

/// Slot 0 holds the member masks and slot 1 the values. `flags` is the key.
template <class Lane>
const Op* offer(const Op& op, Warp& warp) {
  if constexpr (std::is_same_v<Lane, bool>) {
    warp.exchange.predicate ^= (warp.exchange.predicate ^ warp.predicate(op.slots[1])) & warp.active;
  } else {
    simd::select(warp.exchange.values<Lane>(), warp.active, warp.lanes<Lane>(op.slots[1]),
                 warp.exchange.values<Lane>());
  }
  return warp.rendezvous(op, static_cast<uint16_t>(op.flags), warp.lanes<Mask>(op.slots[0]));
}

/// Emits both ops. All slots must be ready before, as nothing may come between the two.
template <class Lane>
Op& emitCollective(Decoder& d, unsigned variant, Slot value, Op::Handler compute, std::initializer_list<Slot> slots) {
  const bool hasMembers = d.take("sync");
  const Slot members = hasMembers ? sourceAs<Mask>(d, d.operandCount() - 1) : d.temporary(Width::Word);
  if (!hasMembers) d.emit(readActiveMask, {members});  // Before Volta, whoever is there takes part.
  d.emit(offer<Lane>, {members, value}).flags = static_cast<unsigned>(d.opcode()) << 4 | variant;
  return d.emit(compute, slots);
}

/// The destinations of `d` or `d|p`.
std::pair<Slot, Slot> valueAndPredicate(Decoder& d) {
  if (!d.operand(0).is(ptx::Operand::Kind::Pair)) return {destinationAs<uint32_t>(d), d.temporary(Width::Predicate)};
  return {d.destination(d.elements(0, 2)[0], Type::B32), d.destination(d.elements(0, 2)[1], Type::Pred)};
}

/// Calls `visit(lanes, members)` for each set of active lanes that named the same members.
template <class Visit>
void forEachGroup(const Warp& warp, Visit visit) {
  for (Mask rest = warp.active; rest != 0;) {
    const Mask named = warp.exchange.members[firstLane(rest)];
    const Mask group = rest & simd::lanesWhere([&](unsigned n) {
                         return simd::load(&warp.exchange.members[size_t{n} * simd::kWidth]) == named;
                       });
    visit(group, named & warp.alive());
    rest &= ~group;
  }
}

void writeToLanes(Warp& warp, Slot slot, Mask chosen, uint32_t value) {
  PerLane<uint32_t> values;
  values.fill(value);
  simd::select(warp.lanes<uint32_t>(slot), chosen, values.data(), warp.lanes<uint32_t>(slot));
}

enum class Shuffle : uint8_t { Up, Down, Butterfly, Index };

template <Shuffle Mode>
const Op* shuffle(const Op& op, Warp& warp) {
  PerLane<uint32_t> sources;
  const Mask inRange = simd::lanesWhere([&](unsigned n) {
    using simd::Truths;
    const size_t first = size_t{n} * simd::kWidth;
    const Truths lane = Truths(simd::iota() + n * simd::kWidth);
    const Truths b = Truths(simd::load(warp.lanes<uint32_t>(op.slots[2]) + first)) & 31;
    const Truths c = Truths(simd::load(warp.lanes<uint32_t>(op.slots[3]) + first));
    const Truths segment = c >> 8 & 31;
    const Truths bound = (lane & segment) | (c & 31 & ~segment);
    Truths source = (lane & segment) | (b & ~segment);
    if (Mode == Shuffle::Up) source = lane - b;
    if (Mode == Shuffle::Down) source = lane + b;
    if (Mode == Shuffle::Butterfly) source = lane ^ b;
    const Truths valid = Mode == Shuffle::Up ? source >= bound : source <= bound;
    simd::store(&sources[first], simd::Words(valid ? source : lane) * 4);
    return valid;
  });
  writeLanes<uint32_t>(warp, op.slots[0], [&](uint32_t* lanes) {
    for (unsigned lane = 0; lane < kWarpSize; lane += simd::kWidth)
      simd::store(lanes + lane, simd::gather(warp.exchange.values<uint32_t>(), simd::load(&sources[lane])));
  });
  warp.setPredicate(op.slots[1], inRange);
  if (op.site->tracksDefinedness && (warp.holdsUndefined || (warp.exchange.members[0] & warp.active) != kAllLanes))
    warp.undefined->shuffle(*op.site, sources);
  return op.next();
}

void decodeShuffle(Decoder& d) {
  const unsigned mode = d.requireOneOf({"up", "down", "bfly", "idx"});
  const std::array handlers{shuffle<Shuffle::Up>, shuffle<Shuffle::Down>, shuffle<Shuffle::Butterfly>,
                            shuffle<Shuffle::Index>};
  const auto [value, predicate] = valueAndPredicate(d);
  emitCollective<uint32_t>(d, mode, sourceAs<uint32_t>(d, 1), handlers[mode],
                           {value, predicate, sourceAs<uint32_t>(d, 2), sourceAs<uint32_t>(d, 3)});
}

const Op* followOffers(const Op& op, Warp& warp) {
  if (warp.holdsUndefined) warp.undefined->combine(*op.site);
  return op.next();
}

enum class Vote : uint8_t { All, Any, Uniform, Ballot };

const Op* vote(const Op& op, Warp& warp) {
  const auto mode = static_cast<Vote>(op.flags);
  Mask passed = 0;
  forEachGroup(warp, [&](Mask group, Mask members) {
    const Mask ballot = warp.exchange.predicate & members;
    if (mode == Vote::Ballot) return writeToLanes(warp, op.slots[0], group, ballot);
    if (mode == Vote::Any ? ballot != 0 : ballot == members || (mode == Vote::Uniform && ballot == 0)) passed |= group;
  });
  if (mode != Vote::Ballot) warp.setPredicate(op.slots[0], passed);
  return followOffers(op, warp);
}

void decodeVote(Decoder& d) {
  const unsigned mode = d.requireOneOf({"all", "any", "uni", "ballot"});
  const Slot result = static_cast<Vote>(mode) == Vote::Ballot ? destinationAs<Mask>(d) : destinationAs<bool>(d);
  emitCollective<bool>(d, mode, sourceAs<bool>(d, 1), vote, {result}).flags = mode;
}

/// `flags` is set for `.all`.
template <class Lane>
const Op* match(const Op& op, Warp& warp) {
  const Lane* values = warp.exchange.values<Lane>();
  Mask unanimous = 0;
  for (const unsigned lane : LanesOf{warp.active}) {
    const Mask members = warp.exchange.members[lane] & warp.alive();
    Mask same = 0;
    for (unsigned other = 0; other < kWarpSize; ++other) same |= Mask{values[other] == values[lane]} << other;
    same &= members;
    if (same == members) unanimous |= laneBit(lane);
    warp.lanes<Mask>(op.slots[0])[lane] = op.flags == 0 || same == members ? same : 0;
  }
  warp.setPredicate(op.slots[1], unanimous);
  return followOffers(op, warp);
}

void decodeMatch(Decoder& d) {
  const unsigned all = d.requireOneOf({"any", "all"});
  const std::pair<Slot, Slot> results = valueAndPredicate(d);
  withLane(d.type(), [&]<class T>() {
    emitCollective<T>(d, all + sizeof(T), sourceAs<T>(d, 1), match<T>, {results.first, results.second}).flags = all;
  });
}

template <class T, class Combine>
const Op* reduce(const Op& op, Warp& warp) {
  const T* values = warp.exchange.values<T>();
  forEachGroup(warp, [&](Mask group, Mask members) {
    members |= group;
    T result = values[firstLane(members)];
    for (const unsigned lane : LanesOf{members & (members - 1)}) result = Combine{}(result, values[lane]);
    writeToLanes(warp, op.slots[0], group, static_cast<uint32_t>(result));
  });
  return followOffers(op, warp);
}

using Least = decltype(std::ranges::min);
using Most = decltype(std::ranges::max);

/// It reduces integers that sort as the floats do. A NaN sorts where it wins, with `.NaN`, or else where it loses.
void decodeFloatRedux(Decoder& d) {
  const bool isMax = d.requireOneOf({"min", "max"}) == 1;
  const auto rank = [kept = d.take("abs") ? 0x7fffffffU : ~0U, ofNan = d.take("NaN") == isMax ? ~0U : 0U](uint32_t a) {
    a &= kept;
    return (a & 0x7fffffff) > 0x7f800000 ? ofNan : a >> 31 != 0 ? ~a : a | 0x80000000;
  };
  const Slot ranks = step(d, rank, sourceAs<uint32_t>(d, 1));
  const Slot result = destinationAs<uint32_t>(d);
  emitCollective<uint32_t>(d, isMax ? 7 : 6, ranks, isMax ? reduce<uint32_t, Most> : reduce<uint32_t, Least>, {result});
  emitLanewise(
      d, result, [](uint32_t a) { return a + 1 < 2      ? 0x7fffffff
                                         : a >> 31 != 0 ? a & 0x7fffffff
                                                        : ~a; }, result);
}

void decodeRedux(Decoder& d) {
  if (d.type() == Type::F32) return decodeFloatRedux(d);
  const unsigned operation = d.requireOneOf({"add", "and", "or", "xor", "min", "max"});
  withType<int32_t, uint32_t>(d.type(), [&]<class T>() {
    const std::array handlers{reduce<uint32_t, std::plus<>>,
                              reduce<uint32_t, std::bit_and<>>,
                              reduce<uint32_t, std::bit_or<>>,
                              reduce<uint32_t, std::bit_xor<>>,
                              reduce<T, Least>,
                              reduce<T, Most>};
    emitCollective<uint32_t>(d, operation, sourceAs<T>(d, 1), handlers[operation], {destinationAs<T>(d)});
  });
}

const Op* elect(const Op& op, Warp& warp) {
  Mask leaders = 0;
  forEachGroup(warp, [&](Mask group, Mask members) {
    const unsigned leader = firstLane(members | group);  // An H100 picks the lowest.
    leaders |= laneBit(leader);
    writeToLanes(warp, op.slots[0], group, leader);
  });
  warp.setPredicate(op.slots[1], leaders);
  return op.next();
}

}  // namespace

void decodeCollective(Decoder& d) {
  if (d.opcode() == Opcode::Elect) {
    const auto [leader, isLeader] = valueAndPredicate(d);
    emitCollective<bool>(d, 0, d.constant(0, Width::Predicate), elect, {leader, isLeader});
    return;
  }
  d.type();
  switch (d.opcode()) {
    case Opcode::Shfl: return decodeShuffle(d);
    case Opcode::Vote: return decodeVote(d);
    case Opcode::Match: return decodeMatch(d);
    case Opcode::Redux: return decodeRedux(d);
    default: d.emit(readActiveMask, {destinationAs<Mask>(d)});
  }
}

}  // namespace cudaemu::emulator
