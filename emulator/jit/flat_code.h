#pragma once

#include <map>

#include "emulator/program/program.h"

namespace cudaemu::emulator::jit {

/// A routine with its small callees inlined, as one function. The program is left as it is: each instruction here knows
/// its site and the calls that lead to it, so a warp can go back to the interpreter inside a callee.
///
/// An inlined call and its `ret` become branches. The callee's parameters are the caller's own variables, and where
/// their accesses allow it they become registers.
class FlatCode {
 public:
  /// The root routine, which is instance 0, or one inlined call. Callers come before their callees. Lanes are only ever
  /// in an instance and its callers, so the others may use the same room.
  struct Instance {
    const DecodedRoutine* routine = nullptr;
    uint32_t caller = ptx::kNone;
    const Site* call = nullptr;
    uint32_t slotBase = 0;   ///< Where its registers begin, in the root's frame.
    uint32_t frameBase = 0;  ///< In local memory, from the root's base.
  };

  /// Where an instruction came from.
  struct Source {
    const Site* site = nullptr;
    uint32_t instance = 0;
    bool isFirst = true;  ///< It stands for the site, in tallies. Other instructions were added beside that one.
  };

  /// What an operand of the kind `Local` names.
  struct Variable {
    enum class Kind : uint8_t {
      KernelParameter,
      CallParameter,  ///< In a frame, where no pointer reaches it.
      Addressable,    ///< The rest of a frame.
      Elsewhere,
    };

    Kind kind = Kind::Elsewhere;
    uint32_t instance = 0;
    uint32_t index = 0;   ///< Among the variables of its instance's routine.
    uint32_t offset = 0;  ///< Among the kernel's parameters, or in local memory from the root's base.
    uint64_t size = 0;

    bool isInFrame() const { return kind == Kind::CallParameter || kind == Kind::Addressable; }
  };

  FlatCode(const Program& program, const DecodedRoutine& root);

  /// Null unless the operand names one of a function's own variables.
  const Variable* variableOf(const ptx::Operand& operand) const {
    return operand.is(ptx::Operand::Kind::Local) ? &variables[operand.index] : nullptr;
  }
  bool names(const ptx::Operand& operand, Variable::Kind kind) const {
    return variableOf(operand) != nullptr && variableOf(operand)->kind == kind;
  }
  /// Whether `outer` is `instance` or one of its callers.
  bool encloses(uint32_t outer, uint32_t instance) const;
  /// The instance that `call` makes in `caller`, or `ptx::kNone`.
  uint32_t instanceFor(uint32_t caller, const Site* call) const;

  ptx::Function code;
  std::vector<Instance> instances;
  std::vector<Source> sources;      ///< By position.
  std::vector<Variable> variables;  ///< In place of `code.variables`.
  std::vector<Slot> slots;          ///< By register.
  std::vector<uint32_t> owners;     ///< By register: its instance.
  /// The registers that stand for parameters, and where the interpreter has those in local memory, from the root's
  /// base.
  std::map<ptx::RegisterId, uint32_t> homes;
  uint32_t registerBytes = 0;
  uint32_t frameBytes = 0;  ///< With the deepest of the inlined calls.
  uint32_t stackBytes = 0;  ///< The most that those add to the root's `Frame::stackBytes`.
  bool hasFixedFrame = true;

 private:
  friend class Flattener;

  std::map<std::pair<uint32_t, const Site*>, uint32_t> instanceFor_;
};

}  // namespace cudaemu::emulator::jit
