#include "analysis/checks/races/used_loads.h"

#include <algorithm>
#include <utility>

#include "analysis/checks/races/thread_bits.h"

namespace cudaemu::analysis {
namespace {

using emulator::kWarpSize;

/// All that it does is to give registers a value, which comes from the same thread's registers.
bool onlyComputes(const ptx::Instruction& instruction) {
  using enum ptx::Family;
  constexpr std::array kFamilies{Arithmetic, Logic, Compare, Convert, Move, Video};
  return std::ranges::count(kFamilies, ptx::factsOf(instruction.opcode()).family) != 0 &&
         !instruction.mnemonic->has("cc");
}

/// Finds the threads in which each register's value can have an effect. It ignores the order of instructions, which can
/// only add threads.
class Needs {
 public:
  Needs(const ptx::Function& code, unsigned threads)
      : code_(code), threads_(threads), bits_(code, threads), needed_(code.registerTypes.size()) {
    while (std::exchange(hasGrown_, false)) {
      for (size_t position = code.instructions.size(); position-- != 0;) visit(position);
    }
  }

  /// Where a result is known from the thread's index alone, the sources have no say in it.
  Threads ofResults(const ptx::Instruction& instruction) {
    Threads all;
    results_.clear();
    instruction.collectDefinitions(results_);
    for (const ptx::RegisterId id : results_) all |= needed_[id] & ~bits_.whollyKnown(id);
    return all & bits_.mayRun(instruction);
  }

 private:
  void visit(size_t position) {
    const ptx::Instruction& instruction = code_.instructions[position];
    const std::span operands = instruction.operands;
    const ptx::Opcode opcode = instruction.opcode();
    const Threads threads = opcode == ptx::Opcode::Bra ? swayedBy(position) : whereItMatters(instruction);
    if (!instruction.isGuarded() && (opcode == ptx::Opcode::Shfl || opcode == ptx::Opcode::Redux)) {
      need(operands[1], sourcesOfExchange(instruction));
      for (const ptx::Operand& control : operands.subspan(2)) need(control, threads);
    } else if (!instruction.isGuarded() && opcode == ptx::Opcode::Selp &&
               operands[3].is(ptx::Operand::Kind::Register)) {
      need(operands[1], threads & bits_.mayBe(!operands[3].negated, operands[3].index));
      need(operands[2], threads & bits_.mayBe(operands[3].negated, operands[3].index));
      need(operands[3], threads);
    } else {
      sources_.clear();
      instruction.collectUses(sources_);
      for (const ptx::RegisterId id : sources_) need(ptx::Operand::ofRegister(id), threads);
    }
  }

  void need(const ptx::Operand& operand, const Threads& threads) {
    if (!operand.is(ptx::Operand::Kind::Register)) return;
    hasGrown_ |= (threads & ~needed_[operand.index]).any();
    needed_[operand.index] |= threads;
  }

  /// A load matters wherever it runs, since a wrong address could fault.
  Threads whereItMatters(const ptx::Instruction& instruction) {
    return onlyComputes(instruction) ? ofResults(instruction) : bits_.mayRun(instruction);
  }

  Threads sourcesOfExchange(const ptx::Instruction& exchange) {
    const bool isButterfly = exchange.mnemonic->has("bfly") && exchange.operands[2].isImmediate() &&
                             exchange.operands[3] == ptx::Operand::ofInteger(kWarpSize - 1);
    const Threads takers = ofResults(exchange);
    Threads givers;
    for (unsigned thread = 0; thread < threads_; ++thread) {
      if (!takers[thread]) continue;
      if (isButterfly) {
        givers.set(thread ^ (static_cast<unsigned>(exchange.operands[2].value) % kWarpSize));
      } else {
        givers |= Threads(emulator::kAllLanes) << thread / kWarpSize * kWarpSize;
      }
    }
    return givers;
  }

  /// The threads for which it matters whether a branch is taken: not those to which nothing matters up to where all its
  /// ways meet again.
  Threads swayedBy(size_t branch) {
    Threads threads;
    if (!code_.instructions[branch].isGuarded()) return threads;
    for (size_t position = branch, end = branch + 1; position < end && !threads.all(); ++position) {
      const ptx::Instruction& instruction = code_.instructions[position];
      if (instruction.opcode() != ptx::Opcode::Bra) {
        threads |= whereItMatters(instruction);
        continue;
      }
      const size_t target = code_.labels[instruction.operands[0].index].position;
      if (target <= position) threads.set();
      end = std::max(end, target);
    }
    return threads;
  }

  const ptx::Function& code_;
  unsigned threads_;
  ThreadBits bits_;
  std::vector<Threads> needed_;  ///< By register.
  bool hasGrown_ = true;
  std::vector<ptx::RegisterId> results_;
  std::vector<ptx::RegisterId> sources_;
};

/// 0 unless the text asks for one row of whole warps.
unsigned requiredThreads(const ptx::Function& code) {
  const ptx::FunctionDirective* shape = code.directive("reqntid");
  if (shape == nullptr || shape->values.empty()) return 0;
  const int64_t width = shape->values[0];
  const bool isRow = std::ranges::all_of(std::span(shape->values).subspan(1), [](int64_t size) { return size == 1; });
  return isRow && width > 0 && width % kWarpSize == 0 && std::cmp_less_equal(width, Threads().size())
             ? static_cast<unsigned>(width)
             : 0;
}

bool isWeakGlobalLoad(const ptx::Instruction& instruction) {
  const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
  return mnemonic.opcode == ptx::Opcode::Ld && mnemonic.space() == ptx::Space::Global &&
         mnemonic.semantics.ordering == ptx::Ordering::Weak;
}

}  // namespace

UsedLoads::UsedLoads(const ptx::Function& code) {
  const unsigned threads = requiredThreads(code);
  if (threads == 0) return;
  Needs needs(code, threads);
  for (uint32_t site = 0; site < code.instructions.size(); ++site) {
    if (!isWeakGlobalLoad(code.instructions[site])) continue;
    const Threads users = needs.ofResults(code.instructions[site]);
    std::vector<emulator::Mask> byWarp;
    for (unsigned first = 0; first < threads; first += kWarpSize)
      byWarp.push_back(static_cast<emulator::Mask>((users >> first & Threads(emulator::kAllLanes)).to_ulong()));
    if (std::ranges::count(byWarp, emulator::kAllLanes) == std::ssize(byWarp)) continue;
    lanes_.resize(site);
    lanes_.push_back(std::move(byWarp));
  }
}

}  // namespace cudaemu::analysis
