#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ptx/isa/mnemonic.h"
#include "ptx/isa/special_registers.h"

namespace cudaemu::ptx {

using RegisterId = uint32_t;
inline constexpr uint32_t kNone = UINT32_MAX;

struct Operand {
  enum class Kind : uint8_t {
    Register,  ///< `index` is a RegisterId.
    Special,   ///< See `special()`.
    Integer,   ///< `value`.
    Float32,   ///< `value` holds the bits.
    Float64,   ///< `value` holds the bits.
    Global,    ///< The address of the module's variable `index`, plus `value`.
    Local,     ///< The address of the function's variable `index`, plus `value`.
    Function,  ///< The module's function `index`.
    Label,     ///< The function's label `index`.
    Sink,      ///< `_`
    Vector,    ///< `{a, b}`
    Pair,      ///< `d|p`
    List,      ///< `(a, b)`, in a call.
    Address,   ///< `[elements[0] + value]`. Textures and tensors have further elements.
  };

  Kind kind = Kind::Sink;
  bool negated = false;  ///< `!p`, or `-a` in `vmad`.
  /// A video instruction's `.b0123` or `.h10`: 'b' or 'h', then the digits. All zero without one.
  char selector[6] = {};  // NOLINT(*-avoid-c-arrays)
  uint32_t index = 0;
  int64_t value = 0;
  std::vector<Operand> elements{};

  static Operand ofRegister(RegisterId id) { return {.kind = Kind::Register, .index = id}; }
  static Operand ofInteger(int64_t value) { return {.kind = Kind::Integer, .value = value}; }
  static Operand ofLabel(uint32_t label) { return {.kind = Kind::Label, .index = label}; }

  bool is(Kind other) const { return kind == other; }
  /// The elements of a vector or a pair, or else the operand itself.
  std::span<const Operand> members() const {
    return is(Kind::Vector) || is(Kind::Pair) ? std::span(elements) : std::span(this, 1);
  }
  bool isImmediate() const { return is(Kind::Integer) || is(Kind::Float32) || is(Kind::Float64); }
  SpecialRegister special() const { return {static_cast<SpecialKind>(index), static_cast<unsigned>(value)}; }
  bool operator==(const Operand&) const = default;
};

struct Instruction {
  std::shared_ptr<const Mnemonic> mnemonic;
  std::vector<Operand> operands{};
  RegisterId guard = kNone;
  bool guardNegated = false;
  uint32_t location = kNone;  ///< Indexes `Function::locations`.
  uint32_t line = 0;          ///< In the PTX text.

  Opcode opcode() const { return mnemonic->opcode; }
  bool isGuarded() const { return guard != kNone; }
  bool hasEffect(unsigned effects) const { return (factsOf(opcode()).effects & effects) != 0; }
  /// Whether the first operand receives a result.
  bool hasDestination() const;
  /// Appends the registers read, the guard among them.
  void collectUses(std::vector<RegisterId>& uses) const;
  void collectDefinitions(std::vector<RegisterId>& definitions) const;

  /// Where it stood in the PTX text is not compared.
  bool operator==(const Instruction& other) const;
};

/// A `.loc` directive.
struct SourceLocation {
  uint32_t file = 0;
  uint32_t line = 0;
  uint32_t column = 0;
  uint32_t inlinedAt = kNone;   ///< Indexes `Function::locations`.
  std::string functionLabel{};  ///< For inlined code, labels the function's name in `.debug_str`.
  uint32_t functionOffset = 0;

  auto operator<=>(const SourceLocation&) const = default;
};

enum class Linkage : uint8_t { Internal, Visible, Extern, Weak, Common };

/// An address within an initialiser.
struct Relocation {
  uint64_t offset = 0;
  Operand target{};      ///< A Global, a Local or a Function.
  bool generic = false;  ///< `generic(x)`
  int byte = -1;         ///< `0xFF00(x)` stores only byte 1 of the address.

  bool operator==(const Relocation&) const = default;
};

struct Variable {
  std::string name;
  Space space = Space::Global;
  Linkage linkage = Linkage::Internal;
  Type type = Type::B8;
  unsigned vectorSize = 1;
  uint32_t alignment = 1;
  std::optional<uint64_t> length{};  ///< An array's elements over all its dimensions; 0 for `[]`.
  bool managed = false;
  std::string pointerAttributes{};     ///< A kernel parameter's `.ptr.global.align 8`.
  std::vector<uint8_t> initializer{};  ///< Zeros follow.
  std::vector<Relocation> relocations{};

  uint64_t size() const { return uint64_t{bytesOf(type)} * vectorSize * length.value_or(1); }
  bool operator==(const Variable&) const = default;
};

/// `.reg .b32 %r<5>` or `.reg .b32 x`. A vector register is declared as its elements.
struct RegisterDeclaration {
  std::string name;
  Type type = Type::B32;
  RegisterId first = 0;
  std::optional<uint32_t> count{};

  bool operator==(const RegisterDeclaration&) const = default;
};

struct Label {
  std::string name;
  uint32_t position = kNone;        ///< The instruction that follows it; may be one past the last.
  std::vector<uint32_t> targets{};  ///< The labels of a `.branchtargets`.
  std::string directive{};          ///< A `.callprototype` or `.calltargets`, as text.

  bool operator==(const Label&) const = default;
};

/// `.maxntid 256, 1, 1` and its kin, without the dot.
struct FunctionDirective {
  std::string name;
  std::vector<int64_t> values{};

  bool operator==(const FunctionDirective&) const = default;
};

/// A kernel or device function. Nested scopes are flattened, and names that would clash gain a suffix.
struct Function {
  std::string name;
  bool isKernel = false;
  bool hasBody = false;
  Linkage linkage = Linkage::Internal;
  std::vector<Operand> returns{};     ///< Each a Local or a Register.
  std::vector<Operand> parameters{};  ///< Likewise.
  std::vector<FunctionDirective> directives{};
  std::vector<Variable> variables{};
  std::vector<RegisterDeclaration> registerDeclarations{};
  std::vector<Type> registerTypes{};  ///< By RegisterId.
  std::vector<Label> labels{};
  std::vector<Instruction> instructions{};
  std::vector<SourceLocation> locations{};

  /// Returns the first register declared.
  RegisterId declareRegisters(std::string registerName, Type type, std::optional<uint32_t> count = {});
  /// A register whose name clashes with none of the program's.
  RegisterId addTemporary(Type type);
  std::string registerName(RegisterId id) const;
  const FunctionDirective* directive(std::string_view directiveName) const;
  bool operator==(const Function&) const = default;
};

/// A `.section` of DWARF data.
struct DebugSection {
  /// `size` bytes at `offset` stand for `symbol - minus + addend`; they are zero in `bytes`.
  struct Reference {
    uint64_t offset = 0;
    unsigned size = 0;
    std::string symbol{};
    std::string minus{};
    int64_t addend = 0;
    bool operator==(const Reference&) const = default;
  };

  std::string name;
  std::vector<uint8_t> bytes{};
  std::vector<Reference> references{};
  std::map<std::string, uint64_t, std::less<>> labels{};

  bool operator==(const DebugSection&) const = default;
};

struct Module {
  unsigned version = 0;              ///< 90 for `.version 9.0`.
  std::vector<std::string> targets;  ///< `sm_90`, `debug`...
  std::vector<Variable> variables;
  std::vector<Function> functions;
  std::map<uint32_t, uint32_t> aliases;  ///< `.alias`: from a declaration to the function that it stands for.
  std::map<uint32_t, std::string> files;
  std::vector<DebugSection> sections;

  /// 90 for `sm_90` or `sm_90a`.
  unsigned architecture() const;
  bool isDebugBuild() const;
  const Function* findFunction(std::string_view name) const;
  const DebugSection* findSection(std::string_view name) const;
  /// The mangled name of the function that `location` was inlined from; empty if it was not.
  std::string inlinedFunctionName(const SourceLocation& location) const;
  bool operator==(const Module&) const = default;
};

}  // namespace cudaemu::ptx
