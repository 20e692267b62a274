#include "ptx/passes/split_composites.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "ptx/passes/rewrite.h"

namespace cudaemu::ptx {
namespace {

using Operands = std::vector<Operand>;

Operand vectorOf(std::span<const Operand> elements) {
  return {.kind = Operand::Kind::Vector, .elements = {elements.begin(), elements.end()}};
}

/// Writes the parts of one instruction.
class Splitter {
 public:
  Splitter(Function& function, const Instruction& whole, std::vector<Instruction>& code)
      : function_(function), whole_(whole), operands_(whole.operands), code_(code) {}

  void splitPair() const {
    std::array<Operands, 2> halves;
    for (const Operand& operand : operands_) {
      const std::array parts{temporary(), temporary()};
      if (!halves[0].empty()) prepare("mov.b64", {vectorOf(parts), operand});
      for (size_t n = 0; n < 2; ++n) halves[n].push_back(parts[n]);
    }
    for (const Operands& half : halves) prepare(spellingWith("f32x2", ".f32"), half);
    finish("mov.b64", {operands_[0], vectorOf(std::array{halves[0][0], halves[1][0]})});
  }

  void splitMixed() const {
    const std::string_view half = nameOf(whole_.mnemonic->types[1]);
    Operands widened = operands_;
    for (size_t n = 1; n + 1 < operands_.size(); ++n)
      prepare(fmt::format("cvt.f32.{}", half), {widened[n] = temporary(), operands_[n]});
    finish(spellingWith(half, ""), widened);
  }

  void splitThree() const {
    Operands sources = operands_;
    for (size_t n = 1; n < 4 && whole_.mnemonic->has("abs"); ++n)
      prepare("abs.f32", {sources[n] = temporary(), operands_[n]});
    const Operand first = temporary();
    prepare(spellingWith("abs", ""), {first, sources[1], sources[2]});
    finish(spellingWith("abs", ""), {operands_[0], first, sources[3]});
  }

  void splitWide() const {
    const size_t data = whole_.opcode() == Opcode::Ld ? 0 : 1;
    const size_t count = whole_.mnemonic->vectorSize / 2;
    finish(whole_.mnemonic->spaces.empty() ? "prefetch.of32" : "prefetch.global.of32", {operands_[1 - data]});
    for (size_t n = 0; n < 2; ++n) {
      Operands half = operands_;
      half[data] = vectorOf(std::span(operands_[data].elements).subspan(n * count, count));
      half[1 - data].value += static_cast<int64_t>(16 * n);
      finish(spellingWith(fmt::format("v{}", 2 * count), fmt::format(".v{}", count)), half);
    }
  }

  void splitRelease() const { finish(spellingWith("async", ""), operands_); }

 private:
  Operand temporary() const { return Operand::ofRegister(function_.addTemporary(Type::B32)); }

  std::string spellingWith(std::string_view suffix, std::string_view replacement) const {
    std::string spelling = whole_.mnemonic->spelling + '.';
    if (const size_t at = spelling.find(fmt::format(".{}.", suffix)); at != std::string::npos)
      spelling.replace(at, suffix.size() + 1, replacement);
    spelling.pop_back();
    return spelling;
  }

  /// It writes only temporaries, so it needs no guard.
  void prepare(const std::string& spelling, Operands operands) const {
    code_.push_back({Mnemonic::parse(spelling), std::move(operands), kNone, false, whole_.location, whole_.line});
  }

  void finish(const std::string& spelling, Operands operands) const {
    prepare(spelling, std::move(operands));
    code_.back().guard = whole_.guard;
    code_.back().guardNegated = whole_.guardNegated;
  }

  Function& function_;
  const Instruction& whole_;
  const Operands& operands_;
  std::vector<Instruction>& code_;
};

using Split = void (Splitter::*)() const;

Split splitOf(const Instruction& instruction) {
  const Mnemonic& mnemonic = *instruction.mnemonic;
  if (mnemonic.types.empty()) return nullptr;
  const Type type = mnemonic.types[0];
  switch (mnemonic.opcode) {
    case Opcode::Add:
    case Opcode::Sub:
    case Opcode::Mul:
    case Opcode::Fma:
      if (type == Type::F32x2) return &Splitter::splitPair;
      return type == Type::F32 && mnemonic.types.size() == 2 ? &Splitter::splitMixed : nullptr;
    case Opcode::Min:
    case Opcode::Max: return type == Type::F32 && instruction.operands.size() == 4 ? &Splitter::splitThree : nullptr;
    case Opcode::Ld:
    case Opcode::St: {
      const Operand& data = instruction.operands[mnemonic.opcode == Opcode::Ld ? 0 : 1];
      const bool isWide = mnemonic.vectorSize > 2 && bitsOf(type) * mnemonic.vectorSize == 256;
      return isWide && data.elements.size() == mnemonic.vectorSize ? &Splitter::splitWide : nullptr;
    }
    case Opcode::StAsync:
    case Opcode::RedAsync:
      return mnemonic.ordering == Ordering::Release && instruction.operands.size() == 2 ? &Splitter::splitRelease
                                                                                        : nullptr;
    default: return nullptr;
  }
}

}  // namespace

void splitComposites(Function& function) {
  if (std::ranges::none_of(function.instructions, [](const Instruction& each) { return splitOf(each) != nullptr; }))
    return;
  rewrite(function, [&](uint32_t /*position*/, Instruction instruction, std::vector<Instruction>& code) {
    const Split split = splitOf(instruction);
    split == nullptr ? code.push_back(std::move(instruction)) : (Splitter(function, instruction, code).*split)();
  });
}

}  // namespace cudaemu::ptx
