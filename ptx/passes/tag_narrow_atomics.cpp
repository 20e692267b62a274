// The code that this recognises is in libcu++'s `__atomic/functions/cuda_ptx_derived.h`.

#include "ptx/passes/tag_narrow_atomics.h"

#include <algorithm>
#include <span>

namespace cudaemu::ptx {
namespace {

using Kind = Operand::Kind;
using Instructions = std::vector<const Instruction*>;

/// 2 or 4, if the instruction rounds an address down to a multiple of that, and otherwise 0.
unsigned wordSizeOf(const Instruction& instruction) {
  if (instruction.mnemonic->spelling != "and.b64" || !instruction.operands[2].is(Kind::Integer)) return 0;
  const int64_t mask = instruction.operands[2].value;
  return mask == -2 || mask == -4 ? static_cast<unsigned>(-mask) : 0;
}

/// A load or a compare-and-swap, as libcu++ spells them.
bool isWordAccess(const Instruction& instruction, unsigned size) {
  const Mnemonic& mnemonic = *instruction.mnemonic;
  return (mnemonic.opcode == Opcode::Ld || (mnemonic.opcode == Opcode::Atom && mnemonic.has("cas"))) &&
         mnemonic.scope && mnemonic.spaces.empty() && mnemonic.vectorSize == 1 &&
         mnemonic.types == std::vector{size == 2 ? Type::B16 : Type::B32};
}

class Recogniser {
 public:
  explicit Recogniser(const Function& function)
      : function_(function), definitions_(function.registerTypes.size()), users_(function.registerTypes.size()) {
    for (const Instruction& instruction : function.instructions) {
      std::vector<RegisterId> defined;
      std::vector<RegisterId> used;
      instruction.collectDefinitions(defined);
      instruction.collectUses(used);
      for (const RegisterId id : defined) definitions_[id].push_back(&instruction);
      for (const RegisterId id : used) users_[id].push_back(&instruction);
    }
  }

  /// Its size is 0 unless the rounded address goes only to accesses that are meant for a part of the word.
  NarrowAtomic inlined(const Instruction& rounding) const {
    const Operand& word = rounding.operands[0];
    const Instructions& accesses = usersOf(word);
    const auto isAccess = [&](const Instruction* user) {
      return isWordAccess(*user, wordSizeOf(rounding)) && user->operands[1].value == 0;
    };
    if (accesses.empty() || definitionOf(word) == nullptr || !std::ranges::all_of(accesses, isAccess)) return {};
    if (wordSizeOf(rounding) == 2) {
      const auto loadsByte = [&](const Instruction* load) {
        return std::ranges::all_of(readersOf(*load), [&](const Instruction* each) { return extracts(*each); });
      };
      return {.size = std::ranges::all_of(accesses, loadsByte) ? 1U : 0U};
    }
    const auto swap = std::ranges::find(accesses, Opcode::Atom, &Instruction::opcode);
    if (swap == accesses.end()) return {};
    const auto looksAtObject = [&](const Instruction* each) { return extracts(*each); };
    return {.size = maskSizeIn((*swap)->operands[3]),
            .isOverwritten = std::ranges::none_of(readersOf(*accesses.front()), looksAtObject)};
  }

  /// With -G, the library's function stands alone, and passes the rounded address to others.
  NarrowAtomic outOfLine(const Instruction& rounding) const {
    const auto isFor = [&](std::string_view operation) { return function_.name.find(operation) != std::string::npos; };
    NarrowAtomic object{.size = wordSizeOf(rounding) == 2 ? 1U : 0U,
                        .isOverwritten = isFor("__cuda_atomic_store") || isFor("__cuda_atomic_exchange")};
    for (const Instruction& instruction : function_.instructions) {
      if (instruction.opcode() == Opcode::Not) object.size = std::max(object.size, maskSizeIn(instruction.operands[1]));
    }
    return object;
  }

 private:
  /// No chain in the library is longer, and a loop must not be followed for ever.
  static constexpr unsigned kDepth = 5;

  const Instructions& usersOf(const Operand& value) const {
    return value.is(Kind::Register) ? users_[value.index] : none_;
  }

  const Instruction* definitionOf(const Operand& value) const {
    return value.is(Kind::Register) && definitions_[value.index].size() == 1 ? definitions_[value.index][0] : nullptr;
  }

  /// What uses the result, apart from copies of it.
  Instructions readersOf(const Instruction& source, unsigned depth = kDepth) const {
    Instructions readers;
    for (const Instruction* user : usersOf(source.operands[0])) {
      const bool copies = depth != 0 && (user->opcode() == Opcode::Mov || user->opcode() == Opcode::Cvt);
      std::ranges::copy(copies ? readersOf(*user, depth - 1) : Instructions{user}, std::back_inserter(readers));
    }
    return readers;
  }

  /// 1 for `0xff << n`, and 2 for `0xffff << n`.
  unsigned sizeOfMask(const Operand& value) const {
    const Instruction* shift = definitionOf(value);
    if (shift == nullptr || shift->opcode() != Opcode::Shl || !shift->operands[2].is(Kind::Register)) return 0;
    const Instruction* move = definitionOf(shift->operands[1]);
    const Operand& bits = (move != nullptr && move->opcode() == Opcode::Mov ? move : shift)->operands[1];
    if (!bits.is(Kind::Integer)) return 0;
    return bits.value == 0xff ? 1 : bits.value == 0xffff ? 2 : 0;
  }

  /// The same, for a mask that went into `value` by bitwise logic.
  unsigned maskSizeIn(const Operand& value, unsigned depth = kDepth) const {
    const Instruction* logic = definitionOf(value);
    if (logic == nullptr || depth == 0 || factsOf(logic->opcode()).family != Family::Logic) return 0;
    if (logic->opcode() == Opcode::Shl) return sizeOfMask(value);
    unsigned size = 0;
    for (const Operand& source : std::span(logic->operands).subspan(1))
      size = std::max(size, maskSizeIn(source, depth - 1));
    return size;
  }

  /// Whether it picks the object's bits out of the word.
  bool extracts(const Instruction& reader) const {
    if (reader.opcode() == Opcode::Shr) return reader.operands[2].is(Kind::Register);
    return reader.opcode() == Opcode::And && sizeOfMask(reader.operands[1]) + sizeOfMask(reader.operands[2]) != 0;
  }

  const Function& function_;
  std::vector<Instructions> definitions_;  ///< By register.
  std::vector<Instructions> users_;
  Instructions none_;
};

bool isOfLibrary(const Function& function) {
  // How `cuda::std::__4::__cuda_atomic_` and its kin are mangled.
  const size_t space = function.name.find("4cuda3std3__");
  return !function.isKernel && space != std::string::npos &&
         function.name.find("__cuda_atomic_", space) == space + std::string_view("4cuda3std3__426").size();
}

}  // namespace

void tagNarrowAtomics(Function& function) {
  const bool isOutOfLine = isOfLibrary(function);
  const auto isAccess = [](const Instruction& each) { return isWordAccess(each, 2) || isWordAccess(each, 4); };
  if (!isOutOfLine && std::ranges::none_of(function.instructions, isAccess)) return;
  const Recogniser recogniser(function);
  for (Instruction& rounding : function.instructions) {
    if (wordSizeOf(rounding) == 0) continue;
    const NarrowAtomic object = isOutOfLine ? recogniser.outOfLine(rounding) : recogniser.inlined(rounding);
    if (object.size == 0) continue;
    rounding.mnemonic = Mnemonic::parse("or.b64");
    rounding.operands[2].value = static_cast<int64_t>(object.tagged());
  }
}

bool tagsNarrowAtomic(const Instruction& instruction) {
  return instruction.opcode() == Opcode::Or && instruction.operands[2].is(Kind::Integer) &&
         NarrowAtomic::of(static_cast<uint64_t>(instruction.operands[2].value));
}

}  // namespace cudaemu::ptx
