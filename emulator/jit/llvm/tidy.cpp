#include "emulator/jit/llvm/tidy.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/BlockFrequencyInfo.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/Instructions.h>

namespace cudaemu::emulator::jit {
namespace {

/// Whether it is cheap, and doing it later keeps at most one other value alive.
bool canSink(const llvm::Instruction& instruction) {
  if (llvm::isa<llvm::CastInst>(instruction)) return true;
  if (!llvm::isa<llvm::BinaryOperator>(instruction) || instruction.isIntDivRem()) return false;
  return llvm::any_of(instruction.operand_values(), [](const llvm::Value* operand) {
    return llvm::isa<llvm::Constant, llvm::ShuffleVectorInst>(operand);
  });
}

}  // namespace

void sinkIntoRareBlocks(llvm::Function& function, llvm::FunctionAnalysisManager& analyses) {
  constexpr size_t kMostCopies = 8;
  constexpr uint64_t kRarer = 1000;
  const auto& frequencies = analyses.getResult<llvm::BlockFrequencyAnalysis>(function);
  for (llvm::BasicBlock* block : llvm::post_order(&function)) {
    const uint64_t rare = frequencies.getBlockFreq(block).getFrequency() / kRarer;
    for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::reverse(*block))) {
      if (!canSink(instruction)) continue;
      llvm::SmallMapVector<llvm::BasicBlock*, llvm::Instruction*, kMostCopies> copies;
      const auto isRare = [&](llvm::User* user) {
        llvm::BasicBlock* place = llvm::cast<llvm::Instruction>(user)->getParent();
        copies[place];
        return !llvm::isa<llvm::PHINode>(user) && frequencies.getBlockFreq(place).getFrequency() < rare;
      };
      if (!llvm::all_of(instruction.users(), isRare) || copies.size() > kMostCopies) continue;
      for (auto& [place, copy] : copies) (copy = instruction.clone())->insertInto(place, place->getFirstInsertionPt());
      for (llvm::Use& use : llvm::make_early_inc_range(instruction.uses()))
        use.set(copies[llvm::cast<llvm::Instruction>(use.getUser())->getParent()]);
      instruction.eraseFromParent();
    }
  }
}

void splitLongBlocks(llvm::Function& function) {
  constexpr size_t kLongest = 400;
  for (llvm::BasicBlock& block : function) {  // The loop comes to the new blocks too.
    if (block.size() < 2 * kLongest) continue;
    auto cut = block.getFirstNonPHIIt();
    for (size_t n = 0; n < kLongest && !cut->isTerminator(); ++n) ++cut;
    // A block whose address is taken is not merged again.
    llvm::BlockAddress::get(block.splitBasicBlock(cut));
  }
}

}  // namespace cudaemu::emulator::jit
