#pragma once

#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "ptx/ir/ir.h"
#include "ptx/parser/lexer.h"

namespace cudaemu::ptx {

/// A function whose body has been passed over.
struct UnreadFunction {
  Lexer start;  ///< After its keyword.
  bool isKernel;
  Linkage linkage;
  // How many the module had declared by its body.
  size_t variables;
  size_t functions;
};

/// What the functions of one module share while it is parsed. The keys point into the PTX text, or `numberedNames`.
struct ModuleScope {
  /// Reads a name, or `name<3>`, which stands for `name0`, `name1` and `name2`.
  std::vector<Token> parseNames(Lexer& lexer, std::string_view what);

  Module module;
  std::unordered_map<std::string_view, Operand> symbols;
  std::unordered_map<std::string_view, std::shared_ptr<const Mnemonic>> mnemonics;
  std::deque<std::string> numberedNames;
  uint64_t numberedWeight = 0;
  bool putsOffBodies = false;
  std::unordered_map<uint32_t, UnreadFunction> unread;
};

/// Parses one `.entry` or `.func`, and resolves every name in it.
class FunctionParser {
 public:
  FunctionParser(Lexer& lexer, ModuleScope& outer) : lexer_(lexer), outer_(outer) {}

  /// Adds the function to the module. Its keyword has been read.
  void parse(bool isKernel, Linkage linkage);
  /// Gives the whole function, and leaves the module as it is.
  static Function parseUnread(const UnreadFunction& unread, ModuleScope& outer);

 private:
  struct RegisterRange {
    RegisterId first;
    uint32_t count;
  };
  struct Scope {
    std::unordered_map<std::string_view, Operand> symbols;
    std::unordered_map<std::string_view, RegisterRange> ranges;
    std::unordered_map<std::string_view, uint32_t> labels;
  };
  /// A label may be used before it is defined, and may prove to belong to an enclosing scope.
  struct LabelUse {
    Token first;
    uint32_t sameAs = kNone;
  };

  Token parseHead(bool isKernel, Linkage linkage);
  std::vector<Operand> parseParameters();
  void parseDirectives();
  uint32_t declare(const Token& name);
  void parseBody();
  void parseBlock();
  void parseStatement();
  void parseDeclaration();
  void parseRegisterRange(Type type);
  Operand declareRegister(const Variable& shape, const Token& name);
  Operand parseVariable(Variable variable, const Token& name);
  void requireRoomForRegisters(uint32_t count, const Token& name) const;
  void parseLocation();
  void parseLabel(const Token& name);
  void parseInstruction(const Token& word, RegisterId guard = kNone, bool guardNegated = false);

  // In operands.cpp.
  Operand parseOperand();
  Operand parseOperandList(Operand::Kind kind, std::string_view close);
  Operand parseAddress();
  Operand parseName();
  Operand parseSum(Operand base);
  Operand parseArrayElement(Operand array);
  Type integerTypeOf(const Operand& operand) const;
  /// Adds an instruction before the one that is being read, and gives its result.
  Operand compute(std::string_view opcode, Type type, std::vector<Operand> operands, std::string_view sourceType = {});

  void bind(const Token& name, const Operand& operand);
  std::optional<Operand> lookUp(std::string_view name) const;
  std::string uniqueName(std::string_view name);
  uint32_t labelNamed(const Token& name);
  void closeScope();
  void numberLabels();
  uint32_t internLocation(uint32_t directive);

  Lexer& lexer_;
  ModuleScope& outer_;
  const UnreadFunction* unread_ = nullptr;
  Function function_;
  Instruction instruction_;  ///< The one that is being read.
  std::vector<Scope> scopes_{1};
  std::unordered_set<std::string> names_;
  /// Variables of closed scopes, so that every call's `param0` need not take its own place in the frame.
  std::unordered_multimap<std::string_view, uint32_t> spareParameters_;
  std::vector<LabelUse> labelUses_;
  std::vector<uint32_t> definedLabels_;
  std::vector<SourceLocation> locDirectives_;  ///< Here `inlinedAt` indexes this list.
  std::map<std::tuple<uint32_t, uint32_t, uint32_t>, uint32_t> latestLocDirective_;
  std::map<SourceLocation, uint32_t> locationIds_;
  uint32_t location_ = kNone;  ///< Of the latest directive, once an instruction has needed it.
};

}  // namespace cudaemu::ptx
