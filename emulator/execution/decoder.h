#pragma once

#include <initializer_list>
#include <map>
#include <optional>

#include "emulator/program/program.h"
#include "emulator/program/register_map.h"

namespace cudaemu::emulator {

struct InstructionSet;

/// A memory operand: a base in a slot, plus a constant.
struct AddressOperand {
  Slot base;
  Width width;  ///< Word or Double.
  int64_t offset;
  ptx::Space space;  ///< What the address is in: the instruction's space, or that of the variable that it names.
};

/// Turns instructions into ops. The files of `instructions/` ask it about the instruction in hand, and emit through it.
///
/// Each suffix must be taken. One that is left over, or any call of `unsupported`, replaces the instruction with an op
/// that fails the launch.
class Decoder {
 public:
  Decoder(Program& program, bool packRegisters);
  void decode(DecodedRoutine& routine);

  const Program& program() const { return program_; }
  const Kernel& kernel() const { return *program_.kernel; }
  const Routine& routine() const { return *site_->routine; }
  const Site& site() const { return *site_; }
  const ptx::Instruction& instruction() const { return *site_->instruction; }
  ptx::Opcode opcode() const { return instruction().opcode(); }
  size_t operandCount() const { return instruction().operands.size(); }
  const ptx::Operand& operand(size_t n) const;
  /// The `count` members of a vector or pair operand; a scalar counts as one.
  std::span<const ptx::Operand> elements(size_t n, size_t count) const;
  uint64_t integer(size_t n) const;
  /// Whether any instruction reads what this one writes to `operand`.
  bool isUsed(const ptx::Operand& operand) const;

  ptx::Type type(size_t n = 0);
  bool take(std::string_view modifier);
  /// The position in the list of the modifier that the instruction has, if it has one.
  std::optional<unsigned> takeOneOf(std::initializer_list<std::string_view> modifiers);
  unsigned requireOneOf(std::initializer_list<std::string_view> modifiers);
  /// Takes those that only steer a GPU's caches.
  void takeCacheHints();
  ptx::Space takeSpace(size_t n = 0);
  unsigned takeVectorSize();
  /// Takes the ordering and the scope, which `site()` gives.
  void takeOrdering();
  [[noreturn]] static void unsupported(std::string why = {});

  /// A slot that holds `operand` as a `type`. It may emit ops that compute it.
  Slot source(const ptx::Operand& operand, ptx::Type type);
  /// A slot for a result of `type`. If the register is wider, an op that extends it follows the instruction's own.
  Slot destination(const ptx::Operand& operand, ptx::Type type);
  AddressOperand address(const ptx::Operand& operand, ptx::Space space);
  /// The state space of the variable that `operand` names, if it names one. Function parameters are local.
  std::optional<ptx::Space> spaceOf(const ptx::Operand& operand) const;
  Slot constant(uint64_t bits, Width width);
  Slot launchConstant(LaunchConstant constant);
  /// Holds a value until the instruction ends.
  Slot temporary(Width width);
  /// Makes the register `operand` another name for a constant slot, if that is safe, so that no op need copy it.
  bool alias(const ptx::Operand& operand, Slot constant, Width width);

  /// The reference lasts until the next op is emitted.
  Op& emit(Op::Handler handler, std::initializer_list<Slot> slots = {});
  /// Emits an op whose slots are all of the instruction's operands, with these types.
  Op& emitWithOperands(Op::Handler handler, ptx::Type result, std::span<const ptx::Type> sources);
  /// Points the op last emitted at a label of this function.
  void jumpTo(uint32_t label);
  /// Marks the instruction as one that a thread could repeat while it waits for another.
  void markPolling();
  /// Keeps `detail` for as long as the program lives.
  template <class T>
  const T* keep(T detail) {
    return static_cast<const T*>(program_.details.emplace_back(std::make_shared<const T>(std::move(detail))).get());
  }

 private:
  struct Untaken {
    uint32_t modifiers = 0;
    uint32_t types = 0;
    uint32_t spaces = 0;
    bool vector = false;
    bool ordering = false;
  };

  void decodeSite(Site& site);
  void decodeGuarded();
  void requireAllTaken() const;
  Slot registerSource(const ptx::Operand& operand, Width width);
  Slot variableSource(const ptx::Operand& operand, Width width);
  Slot compute(Op::Handler handler, Width width, Slot from);

  Program& program_;
  const InstructionSet& instructions_;
  bool pack_;
  std::map<std::pair<uint64_t, Width>, Slot> constants_;
  uint32_t constantBytes_ = 0;

  std::optional<RegisterMap> registers_;
  std::vector<bool> wasRead_;
  std::array<std::vector<Slot>, 8> temporaries_;  ///< By width, and by whether the instruction suspends.
  std::vector<std::pair<size_t, uint32_t>> jumps_;

  Site* site_ = nullptr;
  Untaken untaken_;
  std::array<size_t, 8> temporariesUsed_{};
  std::vector<Op> epilogue_;
};

}  // namespace cudaemu::emulator
