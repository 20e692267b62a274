#include "analysis/shadow/strong_reads.h"

#include <algorithm>

#include "emulator/tool/code.h"
#include "ptx/ir/cfg.h"

namespace cudaemu::analysis {
namespace {

/// Where a value goes.
struct Reach {
  std::vector<uint32_t> branches;
  std::vector<uint32_t> computedStores;  ///< They store the result of arithmetic on it.
  bool isData = false;                   ///< It is stored, or forms an address.
  bool isArgument = false;               ///< It is followed on from the result of that call.
  bool escapes = false;                  ///< It is returned, or goes through local memory.
};

class ValueFlow {
 public:
  explicit ValueFlow(const ptx::Function& code) : code_(code), users_(code.registerTypes.size()) {
    std::vector<ptx::RegisterId> uses;
    for (uint32_t position = 0; position < code.instructions.size(); ++position) {
      const ptx::Instruction& instruction = code.instructions[position];
      uses.clear();
      instruction.collectUses(uses);
      for (const ptx::RegisterId id : uses) users_[id].push_back(position);
      if (instruction.opcode() != ptx::Opcode::Bra) continue;
      const uint32_t target = targetOf(position);
      if (target <= position) loops_.emplace_back(target, position);
    }
  }

  Reach from(uint32_t read) const {
    Reach reach;
    std::vector<std::array<bool, 2>> isSeen(users_.size());
    std::vector<std::pair<ptx::RegisterId, bool>> pending;  // And whether arithmetic has been done.
    const auto define = [&](const ptx::Instruction& instruction, bool isComputed) {
      std::vector<ptx::RegisterId> results;
      instruction.collectDefinitions(results);
      for (const ptx::RegisterId id : results) {
        if (!std::exchange(isSeen[id][isComputed ? 1 : 0], true)) pending.emplace_back(id, isComputed);
      }
    };
    define(code_.instructions[read], false);
    while (!pending.empty()) {
      const auto [id, isComputed] = pending.back();
      pending.pop_back();
      for (const uint32_t position : users_[id]) {
        const ptx::Instruction& user = code_.instructions[position];
        const ptx::Family family = ptx::factsOf(user.opcode()).family;
        if (user.guard == id || user.opcode() == ptx::Opcode::BrxIdx) {
          reach.branches.push_back(position);
        } else if (!user.hasEffect(ptx::kReads | ptx::kWrites)) {
          reach.isArgument |= user.opcode() == ptx::Opcode::Call;
          define(user, isComputed || (family != ptx::Family::Move && family != ptx::Family::Convert));
        } else if (const auto results = resultsOfCallAfter(position)) {
          reach.isArgument = true;
          for (const ptx::Instruction& load : *results) define(load, true);
        } else if (isPrivate(user)) {
          reach.escapes = true;
        } else {
          reach.isData = true;
          if (isComputed && user.opcode() == ptx::Opcode::St && user.operands[1] == ptx::Operand::ofRegister(id))
            reach.computedStores.push_back(position);
        }
      }
    }
    return reach;
  }

  /// Whether the branch repeats or leaves a loop that holds the read. A loop's instructions lie together.
  bool endsLoop(uint32_t branch, uint32_t read) const {
    const ptx::Instruction& instruction = code_.instructions[branch];
    if (!instruction.hasEffect(ptx::kJumps)) return false;
    return std::ranges::any_of(loops_, [&](const auto& loop) {
      const auto holds = [&](uint32_t position) { return loop.first <= position && position <= loop.second; };
      if (!holds(read) || !holds(branch)) return false;
      // It may skip a jump that does either.
      return instruction.opcode() != ptx::Opcode::Bra || targetOf(branch) <= read || !holds(targetOf(branch)) ||
             code_.instructions[targetOf(branch) - 1].opcode() == ptx::Opcode::Bra || isRetry(targetOf(branch), loop);
    });
  }

 private:
  static bool isPrivate(const ptx::Instruction& access) {
    return access.mnemonic->space() == ptx::Space::Param || access.mnemonic->space() == ptx::Space::Local;
  }
  /// If the instruction stores an argument, the loads of that call's results.
  std::optional<std::span<const ptx::Instruction>> resultsOfCallAfter(uint32_t position) const {
    const auto passes = [](ptx::Opcode opcode) {
      return [opcode](const ptx::Instruction& each) {
        return each.opcode() == opcode && each.mnemonic->space() == ptx::Space::Param;
      };
    };
    const auto first = code_.instructions.begin() + position;
    const auto end = code_.instructions.end();
    const auto call = std::find_if_not(first, end, passes(ptx::Opcode::St));
    if (call == first || call == end || call->opcode() != ptx::Opcode::Call) return std::nullopt;
    return std::span(call + 1, std::find_if_not(call + 1, end, passes(ptx::Opcode::Ld)));
  }
  uint32_t targetOf(uint32_t branch) const {
    return code_.labels[ptx::branchTargets(code_, code_.instructions[branch])[0]].position;
  }
  /// Whether the loop repeats from there with no access in between.
  bool isRetry(uint32_t position, const std::pair<uint32_t, uint32_t>& loop) const {
    return std::ranges::none_of(
        std::span(code_.instructions).subspan(position, loop.second - position),
        [](const ptx::Instruction& next) { return next.hasEffect(ptx::kReads | ptx::kWrites); });
  }

  const ptx::Function& code_;
  std::vector<std::vector<uint32_t>> users_;          ///< By register.
  std::vector<std::pair<uint32_t, uint32_t>> loops_;  ///< The first position and the last.
};

void findPurposesOfStrongReads(const ptx::Function& code, std::span<Traits> traits) {
  if (std::ranges::none_of(traits, [](const Traits& site) { return site.observes; })) return;
  const ValueFlow flow(code);
  std::vector<const ptx::Operand*> polled;
  std::vector<uint32_t> deciding;
  for (uint32_t position = 0; position < traits.size(); ++position) {
    Traits& read = traits[position];
    if (!read.observes) continue;
    const Reach reach = flow.from(position);
    if (reach.isData) read.purpose = Purpose::Data;
    if (!reach.branches.empty()) deciding.push_back(position);
    if (reach.escapes || (reach.isArgument && !reach.isData) ||
        std::ranges::any_of(reach.branches, [&](uint32_t branch) { return flow.endsLoop(branch, position); })) {
      read.purpose = Purpose::Poll;
      polled.push_back(&code.instructions[position].operands[1]);
    }
    for (const uint32_t store : reach.computedStores) {
      if (read.isVolatile && traits[store].isVolatile) read.isInUpdate = traits[store].isInUpdate = true;
    }
  }
  // Compilers make the first turn of a loop ahead of it.
  for (const uint32_t position : deciding) {
    const ptx::Operand& address = code.instructions[position].operands[1];
    if (std::ranges::any_of(polled, [&](const ptx::Operand* other) { return *other == address; }))
      traits[position].purpose = Purpose::Poll;
  }
}

}  // namespace

std::vector<Traits> traitsOf(const emulator::Routine& routine) {
  std::vector<Traits> traits;
  traits.reserve(routine.code.instructions.size());
  for (const ptx::Instruction& instruction : routine.code.instructions)
    traits.push_back(Traits::of({&routine, &instruction}));
  findPurposesOfStrongReads(routine.code, traits);
  return traits;
}

}  // namespace cudaemu::analysis
