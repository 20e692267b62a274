#pragma once

#include <optional>
#include <span>

#include "analysis/debug_info/types.h"
#include "analysis/debugger/expressions/expression.h"

namespace cudaemu::analysis::debugger {

struct Value {
  enum class Home : uint8_t { None, Memory, Register };

  const Type* type;
  std::string bytes{};  ///< Empty while it is only in memory.
  Home home = Home::None;
  uint64_t address = 0;  ///< Generic; or the register's id.
  uint8_t bitOffset = 0;
  uint8_t bitSize = 0;
  const char* absence = nullptr;  ///< Why it has no value, such as "optimized out".

  static Value of(const Type& type, uint64_t bits);
  static Value at(const Type& type, uint64_t address) { return {&type, {}, Home::Memory, address}; }
};

/// What an expression is evaluated in. By itself it has no names and no memory. Its functions throw Error.
class Context {
 public:
  explicit Context(Types& arena) : types(arena) {}
  virtual ~Context() = default;

  virtual std::optional<Value> find(const std::string& /*name*/) { return std::nullopt; }
  /// The message for a name that `find` lacks.
  virtual std::string explainUnknown(const std::string& name);
  virtual const Type* findType(const std::string& name) { return types.builtIn(name); }
  virtual void read(uint64_t address, std::span<char> bytes);
  virtual void write(uint64_t address, std::span<const char> bytes);
  virtual void writeRegister(uint64_t id, uint64_t bits);

  Types& types;
  const std::vector<Value>* history = nullptr;  ///< `$1`, `$2`...
};

/// The most bytes that one value may have.
inline constexpr uint64_t kLargestValue = 1 << 20;

// All of these throw Error.

Value evaluate(const Expression& expression, Context& context);
bool isTrue(const Expression& condition, Context& context);
/// The value with its bytes. It keeps its home.
Value load(Value value, Context& context);
/// A scalar's bits, extended by its sign. For an array, its address.
uint64_t integerOf(const Value& value, Context& context);
double realOf(const Value& value, Context& context);
/// Part of a struct or an array.
Value partOf(const Value& whole, const Type::Member& part);
/// What a reference refers to; any other value as it is.
Value referent(Value value, Context& context);

/// As gdb prints it. `letter` is one of `kFormatLetters`, or 0. What cannot be read is said within the text.
std::string toText(const Value& value, Context& context, char letter = 0);
inline constexpr std::string_view kFormatLetters = "xduotcfa";

}  // namespace cudaemu::analysis::debugger
