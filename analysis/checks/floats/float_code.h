#pragma once

#include "analysis/checks/floats/formats.h"
#include "emulator/tool/code.h"

namespace cudaemu::analysis {

/// What a kernel's text says about the floats that it computes.
class FloatCode {
 public:
  /// How an instruction can make a NaN or an infinity with no flag of the CPU's to show for it.
  enum class Silence : uint8_t {
    None,
    Folding,  ///< The JIT may work out its result as it compiles.
    Logarithm,
    Narrowing,  ///< Integer arithmetic rounds its result.
    Constant,   ///< Its math function has the value ready.
    Divisor,    ///< It compares a remainder's divisor with zero.
    Unseen,     ///< It narrows a sum of operands that may be in memory.
  };
  struct Step {
    std::optional<FloatFormat> computes{};  ///< The format of its result, if that is worked out and not only moved.
    bool carries = false;                   ///< Otherwise, whether its results may hold the bits of its sources.
    /// It belongs to a math function, whose constant infinities are that function's way to make one.
    bool isOfMathFunction = false;
    bool isOfExponential = false;
    bool isOfRemainder = false;  ///< It has the NaN for a divisor of zero, which also serves for an argument's NaN.
    Silence silence = Silence::None;
    FloatFormats stores = 0;  ///< Of the computed values that it may write to global memory.
  };

  explicit FloatCode(const emulator::Kernel& kernel);

  const Step& operator[](const emulator::Site& site) const { return steps_[site.id]; }
  bool storesFloats() const { return std::ranges::any_of(steps_, &Step::stores); }
  /// If each thread fills a stretch of memory by itself, and only with computed floats of one format: that format.
  std::optional<FloatFormat> formatOfRows() const { return formatOfRows_; }
  bool hasSilentMakers() const { return hasSilentMakers_; }
  /// Whether it is an immediate, or a register that only ever holds one.
  bool isConstant(const emulator::Site& site, const ptx::Operand& operand) const;

  const std::weak_ptr<emulator::Image> image;  ///< Once it is gone, another kernel may have the same address.

 private:
  void findRows(const ptx::Function& code);
  /// Gives whether it has learnt anything.
  bool spreadFormats(const ptx::Function& code, std::span<Step> steps, std::vector<FloatFormats>& byRegister);

  std::vector<Step> steps_;
  std::optional<FloatFormat> formatOfRows_;
  bool hasSilentMakers_ = false;
  std::map<const emulator::Routine*, std::vector<bool>> isVariable_;  ///< By register.
  FloatFormats spilled_ = 0;  ///< Those that are stored in shared or local memory, or passed in a call.
};

/// How an instruction that computes reads its nth operand. Nothing if that is no float.
std::optional<FloatFormat> formatOfOperand(const ptx::Instruction& instruction, size_t n);
bool isFloatImmediate(const ptx::Operand& operand);
/// Of such an immediate.
double floatOf(const ptx::Operand& operand);
/// On a tensor core.
bool isProduct(ptx::Opcode opcode);
/// The first of its operands that it reads.
size_t firstSourceOf(const ptx::Instruction& instruction);

}  // namespace cudaemu::analysis
