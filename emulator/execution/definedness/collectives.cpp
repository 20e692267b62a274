// How undefined bits pass from lane to lane.

#include "emulator/execution/block.h"
#include "emulator/execution/definedness/undefined_values.h"

namespace cudaemu::emulator {
namespace {

using ptx::Opcode;

bool isVoteOfBlock(const ptx::Instruction& instruction) {
  return instruction.opcode() == Opcode::BarRed && instruction.operands.size() == 3;
}

/// What the members of a vote, a match or a reduction brought to it.
struct Offers {
  const ptx::Mnemonic& mnemonic;
  const Exchange& exchange;
  Mask sure;      ///< The members whose values are defined.
  Mask doubtful;  ///< The others.

  uint64_t valueOf(unsigned lane) const {
    if (mnemonic.opcode == Opcode::Vote) return hasLane(exchange.predicate, lane) ? 1 : 0;
    return ptx::bitsOf(mnemonic.types[0]) == 64 ? exchange.doubles[lane] : exchange.words[lane];
  }

  /// The undefined bits of what `lane` receives. `undefined` has those of all the offers.
  WideBits resultFor(unsigned lane, WideBits undefined) const {
    uint64_t ones = 0;
    uint64_t zeros = 0;
    for (const unsigned member : LanesOf{sure}) {
      ones |= valueOf(member);
      zeros |= ~valueOf(member);
    }
    if (mnemonic.has("ballot")) return doubtful;
    if (mnemonic.opcode == Opcode::Match && mnemonic.has("any"))
      return hasLane(doubtful, lane) ? (sure | doubtful) & ~laneBit(lane) : doubtful;
    if (mnemonic.opcode == Opcode::Match || mnemonic.has("uni")) return (ones & zeros) != 0 ? 0 : kAllBits;
    if (mnemonic.has("any") || mnemonic.has("or")) return undefined & ~WideBits{ones};
    if (mnemonic.has("all") || mnemonic.has("and")) return undefined & ~WideBits{zeros};
    return mnemonic.has("xor") ? undefined : kAllBits;
  }
};

}  // namespace

/// Keeps what `lanes` bring to the instruction, if it is a collective, and says whether it is.
bool UndefinedValues::offer(const Site& site, Mask lanes) {
  const ptx::Instruction& instruction = *site.instruction;
  if (isVoteOfBlock(instruction)) {
    const ptx::Operand& vote = instruction.operands.back();
    for (const unsigned lane : LanesOf{lanes & lanesOf(vote)}) {
      BlockDefinedness::Doubts& doubts = block_->doubts[block_->votesPassed[warp_.index]];
      doubts.value.merge(get(vote, lane), kAllBits);
      ++doubts.counts[valueIn(warp_, vote, lane)];
    }
    return true;
  }
  const Opcode opcode = instruction.opcode();
  if (opcode != Opcode::Shfl && opcode != Opcode::Vote && opcode != Opcode::Match && opcode != Opcode::Redux)
    return false;
  for (const unsigned lane : LanesOf{lanes}) set(kOffered, lane, get(instruction.operands[1], lane));
  return true;
}

/// Members that meet from another instruction have yet to read the offers.
void UndefinedValues::withdrawOffers() {
  if ((warp_.exchange.members[firstLane(warp_.active)] & warp_.alive() & ~warp_.active) == 0)
    define(kOffered, warp_.active);
}

void UndefinedValues::shuffle(const Site& site, const PerLane<uint32_t>& sources) {
  const ptx::Operand& result = site.instruction->operands[0].members()[0];
  for (const unsigned lane : LanesOf{warp_.active}) {
    const unsigned source = sources[lane] / 4;
    if (source == lane || hasLane(warp_.exchange.members[lane] & warp_.alive(), source)) {
      if (warp_.holdsUndefined) set(result, lane, get(kOffered, source));
      continue;
    }
    Undefined value{kAllBits, originHere(site, lane)};
    value.origin.address = source;
    set(result, lane, value);
  }
  withdrawOffers();
}

void UndefinedValues::combine(const Site& site) {
  const ptx::Mnemonic& mnemonic = site.mnemonic();
  for (const unsigned lane : LanesOf{lanesOf(kOffered) == 0 ? 0 : warp_.active}) {
    const Mask members = warp_.exchange.members[lane] & warp_.alive();
    const Mask doubtful = members & lanesOf(kOffered);
    if (doubtful == 0) continue;
    Undefined all;
    for (const unsigned member : LanesOf{doubtful}) {
      const Undefined own = get(kOffered, member);
      all.merge(own, own.bits);
    }
    all.bits = Offers{mnemonic, warp_.exchange, members & ~doubtful, doubtful}.resultFor(lane, all.bits);
    all.origin.isComputed = true;
    all.origin.isBallot = mnemonic.has("ballot") || mnemonic.opcode == Opcode::Match;
    for (const ptx::Operand& result : site.instruction->operands[0].members()) set(result, lane, all);
  }
  withdrawOffers();
}

void UndefinedValues::passBarrierVote(const Site& site) {
  uint32_t& passed = block_->votesPassed[warp_.index];
  const auto found = block_->doubts.find(passed);
  if (hasLane(warp_.active, firstLane(warp_.alive()))) ++passed;
  if (found == block_->doubts.end()) return;
  auto [value, counts] = found->second;
  if (site.mnemonic().has("or") && warp_.barrierVotes > counts[1]) return;
  if (site.mnemonic().has("and") && warp_.barrierVoters - warp_.barrierVotes > counts[0]) return;
  value.origin.isComputed = true;
  for (const unsigned lane : LanesOf{warp_.active}) set(site.instruction->operands[0], lane, value);
}

}  // namespace cudaemu::emulator
