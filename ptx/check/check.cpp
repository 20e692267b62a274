#include "ptx/check/check.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>

#include "ptx/check/availability.h"
#include "ptx/check/forms.h"
#include "ptx/isa/target.h"

namespace cudaemu::ptx {
namespace {

using Kind = Operand::Kind;

/// The version that the tables cover. A later one may have more forms.
constexpr unsigned kCoveredVersion = 90;
constexpr uint64_t kConstantBankBytes = 64 << 10;

bool isInteger(Type type) { return classOf(type) == TypeClass::Unsigned || isSigned(type); }
bool isBits(Type type) { return classOf(type) == TypeClass::Bits; }
bool isAccess(Opcode opcode) { return opcode == Opcode::Ld || opcode == Opcode::St || opcode == Opcode::Ldu; }
bool isAtomic(Opcode opcode) { return opcode == Opcode::Atom || opcode == Opcode::Red; }

/// PTX ISA 6.5.1. The packed and narrow formats have rules of their own.
const char* whyBadRounding(const Mnemonic& cvt) {
  const auto isPlain = [](Type type) {
    return !isPacked(type) && (isInteger(type) || type == Type::F16 || type == Type::F32 || type == Type::F64);
  };
  if (cvt.types.size() != 2) return nullptr;
  const Type to = cvt.types[0];
  const Type from = cvt.types[1];
  if (isBits(to) || isBits(from)) return "cannot convert untyped bits";
  if (cvt.has("ftz") && to != Type::F32 && from != Type::F32) return "may have .ftz only with .f32";
  if (!isPlain(to) || !isPlain(from)) return nullptr;
  const bool toFloat = isFloat(to) && (!isFloat(from) || bitsOf(to) < bitsOf(from));
  const bool toInteger = isFloat(from) && !isFloat(to);
  if (toFloat != hasSuffixes(cvt, "Round"))
    return toFloat ? "needs a rounding mode, such as .rn" : "may not have that rounding mode";
  if (toInteger != hasSuffixes(cvt, "rni|rzi|rmi|rpi") && !(isFloat(to) && to == from))
    return toInteger ? "needs a rounding mode, such as .rzi" : "may not have that rounding mode";
  return nullptr;
}

const char* whyBadAccess(const Mnemonic& access) {
  const bool stores = access.opcode == Opcode::St;
  if (access.types.size() != 1 || access.types[0] == Type::Pred || isPacked(access.types[0]) ||
      (isFloat(access.types[0]) && bitsOf(access.types[0]) < 32))
    return "has no type that memory can hold";
  if (stores && access.space() == Space::Const) return "cannot write constants";
  if (hasSuffixes(access, stores ? "acquire|acq_rel" : "release|acq_rel")) return "may not have that ordering";
  if (hasSuffixes(access, "relaxed|acquire|release") != access.scope.has_value())
    return "needs both an ordering and a scope, or neither";
  return nullptr;
}

const char* whyBadAtomic(const Mnemonic& atomic) {
  constexpr std::array kOperations{"and|or|xor b32|b64", "cas|exch b16|b32|b64|b128", "inc|dec u32",
                                   "add u32|s32|u64|f32|f64|Half", "min|max Long|Half"};
  if (hasSuffixes(atomic, "local|const|param")) return "works only on global and shared memory";
  const auto fits = [&](const char* pattern) { return hasSuffixes(atomic, pattern); };
  return std::ranges::any_of(kOperations, fits) ? nullptr : "has no such operation on that type";
}

/// All that depends on the spelling alone.
struct Verdict {
  Verdict(const Module& module, const Mnemonic& mnemonic) : cause(whyUnavailable(module, mnemonic)) {
    const std::optional<std::string_view> letters = operandsOf(mnemonic);
    const char* fault = letters ? nullptr : "is no form of that instruction; look at its type and rounding mode";
    operands = letters.value_or("");
    if (mnemonic.opcode == Opcode::Cvt) {
      fault = whyBadRounding(mnemonic);
      operands = mnemonic.types.size() == 2 ? "ts" : "";  // One may be a type that we lack.
    } else if (isAccess(mnemonic.opcode)) {
      fault = whyBadAccess(mnemonic);
      operands = mnemonic.opcode == Opcode::St ? "*t" : "t";
    } else if (isAtomic(mnemonic.opcode)) {
      fault = whyBadAtomic(mnemonic);
      operands = mnemonic.opcode == Opcode::Red ? "*t" : "t*t";
    }
    if (fault != nullptr || mnemonic.types.empty()) operands = "";
    if (fault != nullptr && module.version <= kCoveredVersion) cause = fault;
  }

  std::string cause;
  std::string_view operands;
};

Type typeFor(char letter, const Mnemonic& mnemonic) {
  switch (letter) {
    case 'p': return Type::Pred;
    case 'u': return Type::U32;
    case 's': return mnemonic.types.back();
    case 'w': return bitsOf(mnemonic.types[0]) == 16 ? Type::U32 : Type::U64;
    default: return mnemonic.types[0];
  }
}

/// PTX ISA 9.4. Loads, stores and conversions may use a register that is too wide.
bool fits(Type held, Type wanted, bool mayBeWider) {
  if (bitsOf(held) != bitsOf(wanted)) {
    if (!mayBeWider || bitsOf(held) < bitsOf(wanted) || (isFloat(held) && isFloat(wanted))) return false;
  }
  return isBits(held) || isBits(wanted) || isPacked(held) || isPacked(wanted) || isFloat(held) == isFloat(wanted);
}

std::string whyMisfit(const Function& function, const Mnemonic& mnemonic, const Operand& operand, Type wanted) {
  const bool moves = isAccess(mnemonic.opcode) || mnemonic.opcode == Opcode::Cvt;
  if (mnemonic.vectorSize != 1) {
    const bool isWhole = operand.is(Kind::Vector) && operand.elements.size() == mnemonic.vectorSize;
    return isWhole || operand.is(Kind::Sink) ? "" : fmt::format("must be a vector of {}", mnemonic.vectorSize);
  }
  if (operand.is(Kind::Vector) && mnemonic.opcode == Opcode::Mov) {
    const auto isShare = [&](const Operand& part) {
      return !part.is(Kind::Register) ||
             bitsOf(function.registerTypes[part.index]) * operand.elements.size() == bitsOf(wanted);
    };
    return std::ranges::all_of(operand.elements, isShare) ? "" : "must have equal parts that add up to the type";
  }
  if (operand.is(Kind::Register) && !fits(function.registerTypes[operand.index], wanted, moves))
    return fmt::format("is a .{} register, where .{} is wanted", nameOf(function.registerTypes[operand.index]),
                       nameOf(wanted));
  if (operand.is(Kind::Special) && mnemonic.opcode != Opcode::Mov && mnemonic.opcode != Opcode::Cvt)
    return "is a special register, which only mov and cvt can read";
  if (operand.isImmediate() && !isBits(wanted) && operand.is(Kind::Integer) == isFloat(wanted))
    return fmt::format("is a constant of the wrong kind for .{}", nameOf(wanted));
  return {};
}

std::string whyBadOperands(const Module& module, const Function& function, const Instruction& instruction,
                           std::string_view letters) {
  for (size_t n = 0; n < instruction.operands.size(); ++n) {
    const Operand& operand = instruction.operands[n];
    std::string cause = operand.is(Kind::Special) ? whyUnavailable(module, operand.special().kind) : "";
    if (cause.empty() && n < letters.size() && letters[n] != '*')
      cause = whyMisfit(function, *instruction.mnemonic, operand, typeFor(letters[n], *instruction.mnemonic));
    const bool namesBarrier =
        n == 0 && (instruction.opcode() == Opcode::BarSync || instruction.opcode() == Opcode::BarArrive);
    if (namesBarrier && operand.is(Kind::Integer) && (operand.value < 0 || operand.value > 15))
      cause = "must be a barrier from 0 to 15";
    if (!cause.empty()) return fmt::format("operand {} of '{}' {}", n + 1, instruction.mnemonic->spelling, cause);
  }
  return {};
}

uint64_t bytesIn(std::span<const Variable> variables, Space space) {
  uint64_t total = 0;
  for (const Variable& variable : variables) {
    if (variable.space == space && variable.linkage != Linkage::Extern) total += variable.size();
  }
  return total;
}

/// Its own, and those of the module's variables that it names. The functions that it calls may add more.
uint64_t sharedBytesOf(const Module& module, const Function& kernel) {
  std::set<uint32_t> named;
  for (const Instruction& instruction : kernel.instructions) {
    for (const Operand& operand : instruction.operands) {
      const Operand& base = operand.is(Kind::Address) ? operand.elements[0] : operand;
      if (base.is(Kind::Global)) named.insert(base.index);
    }
  }
  uint64_t total = bytesIn(kernel.variables, Space::Shared);
  for (const uint32_t index : named) total += bytesIn({&module.variables[index], 1}, Space::Shared);
  return total;
}

}  // namespace

bool isPlausibleVersion(unsigned version) {
  constexpr std::array<unsigned, 10> kLastMinor{0, 5, 3, 2, 3, 1, 5, 8, 8, 8};
  return version / 10 < kLastMinor.size() && version % 10 <= kLastMinor[version / 10];
}

std::vector<std::string> checkInstructions(const Module& module) {
  if (const std::string cause = whyUnavailable(module); !cause.empty())
    return {fmt::format("the target {} {}", Target::of(module.targets).name(), cause)};
  std::vector<std::string> rejections;
  std::unordered_map<const Mnemonic*, Verdict> verdicts;
  for (const Function& function : module.functions) {
    if (function.directive("maxntid") != nullptr && function.directive("reqntid") != nullptr)
      rejections.push_back(fmt::format("'{}' has both .maxntid and .reqntid", function.name));
    for (const Instruction& instruction : function.instructions) {
      const Mnemonic& mnemonic = *instruction.mnemonic;
      const Verdict& verdict = verdicts.try_emplace(&mnemonic, module, mnemonic).first->second;
      const std::string cause = verdict.cause.empty() ? whyBadOperands(module, function, instruction, verdict.operands)
                                                      : fmt::format("'{}' {}", mnemonic.spelling, verdict.cause);
      if (!cause.empty()) rejections.push_back(fmt::format("line {}: {}", instruction.line, cause));
    }
  }
  return rejections;
}

std::optional<std::string> checkSizes(const Module& module, uint64_t mostSharedBytes) {
  const auto excess = [](std::string_view who, uint64_t bytes, const char* what, uint64_t limit) {
    return fmt::format("{} has {} bytes of {}, and the limit is {}", who, bytes, what, limit);
  };
  if (const uint64_t bytes = bytesIn(module.variables, Space::Const); bytes > kConstantBankBytes)
    return excess("the module", bytes, "constants", kConstantBankBytes);
  const uint64_t mostParameterBytes = module.version < 81 ? 4352 : 32764;
  for (const Function& kernel : module.functions) {
    if (!kernel.isKernel || !kernel.hasBody) continue;
    if (const uint64_t bytes = sharedBytesOf(module, kernel); bytes > mostSharedBytes)
      return excess(kernel.name, bytes, "shared memory", mostSharedBytes);
    const size_t count = std::min(kernel.parameters.size(), kernel.variables.size());
    if (const uint64_t bytes = bytesIn(std::span(kernel.variables).first(count), Space::Param);
        bytes > mostParameterBytes)
      return excess(kernel.name, bytes, "parameters", mostParameterBytes);
  }
  return std::nullopt;
}

}  // namespace cudaemu::ptx
