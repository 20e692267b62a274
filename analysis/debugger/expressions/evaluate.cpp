#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

#include "analysis/debugger/expressions/error.h"
#include "analysis/debugger/expressions/value.h"
#include "emulator/tool/memory.h"

namespace cudaemu::analysis::debugger {
namespace {

using Kind = Type::Kind;
using Home = Value::Home;

uint64_t lowBits(unsigned count) { return count >= 64 ? UINT64_MAX : (uint64_t{1} << count) - 1; }

uint64_t extend(uint64_t bits, unsigned width, bool isSigned) {
  bits &= lowBits(width);
  return isSigned && width != 0 && (bits >> (width - 1) & 1) != 0 ? bits | ~lowBits(width) : bits;
}

uint64_t bitsIn(const std::string& bytes) {
  uint64_t bits = 0;
  std::memcpy(&bits, bytes.data(), std::min(bytes.size(), sizeof bits));
  return bits;
}

double decodeHalf(uint64_t bits) {
  const auto exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<double>(bits & 1023);
  const double finite = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  const double magnitude = exponent != 31 ? finite : fraction == 0 ? HUGE_VAL : std::nan("");
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

Value ofReal(const Type& type, double value) {
  if (type.size == 2)
    throw Error(fmt::format("the debugger does not round to {}; set its bits instead", type.spelling()));
  return Value::of(
      type, type.size == 4 ? std::bit_cast<uint32_t>(static_cast<float>(value)) : std::bit_cast<uint64_t>(value));
}

template <class T>
std::optional<bool> compare(std::string_view sign, T a, T b) {
  if (sign == "==" || sign == "!=") return (a == b) == (sign == "==");
  if (sign == "<" || sign == ">") return sign == "<" ? a < b : a > b;
  if (sign == "<=" || sign == ">=") return sign == "<=" ? a <= b : a >= b;
  return std::nullopt;
}

class Evaluator {
 public:
  explicit Evaluator(Context& context) : context_(context), types_(context.types) {}

  Value evaluate(const Expression& e) {
    const auto operand = [&](size_t n) { return evaluate(e.operands[n]); };
    switch (e.kind) {
      case Expression::Kind::Literal: return Value::of(*types_.builtIn(e.text), e.bits);
      case Expression::Kind::Name: return referent(find(e.text), context_);
      case Expression::Kind::Unary: return unary(e.text[0], operand(0));
      case Expression::Kind::Binary: {
        const Value left = operand(0);
        if (e.text != "&&" && e.text != "||") return binary(e.text, left, operand(1));
        return boolean(e.text == "&&" ? truthOf(left) && truthOf(operand(1)) : truthOf(left) || truthOf(operand(1)));
      }
      case Expression::Kind::Assignment: {
        const Value target = operand(0);
        return assign(target, e.text.empty() ? operand(1) : binary(e.text, target, operand(1)));
      }
      case Expression::Kind::Conditional: return operand(truthOf(operand(0)) ? 1 : 2);
      case Expression::Kind::Member: return referent(member(operand(0), e.text), context_);
      case Expression::Kind::Type: return {.type = &typeOf(e), .absence = "a type"};
      case Expression::Kind::Cast: return cast(e.operands[0], operand(1));
      default: return Value::of(types_.integer(8, false), operand(0).type->size);
    }
  }

  bool truthOf(const Value& value) {
    return isReal(value) ? realOf(value, context_) != 0 : integerOf(value, context_) != 0;
  }

 private:
  static bool isReal(const Value& value) { return value.type->bare().kind == Kind::Float; }
  /// What a pointer points to, or an array holds.
  static const Type* pointeeOf(const Value& value) {
    const Type& type = value.type->bare();
    return type.kind == Kind::Pointer || type.kind == Kind::Array ? type.target : nullptr;
  }
  Value boolean(bool truth) { return Value::of(types_.boolean(), truth ? 1 : 0); }

  Value find(const std::string& name) {
    if (name[0] == '$' && name.find_first_not_of("0123456789", 1) == std::string::npos) {
      const size_t count = context_.history == nullptr ? 0 : context_.history->size();
      size_t number = name.size() == 1 ? count : 0;
      std::from_chars(name.data() + 1, name.data() + name.size(), number);
      if (number - 1 >= count) throw Error(fmt::format("there is no {}; {} values have been printed", name, count));
      return (*context_.history)[number - 1];
    }
    if (std::optional<Value> found = context_.find(name)) return std::move(*found);
    if (const Type* type = context_.findType(name)) return {.type = type, .absence = "a type"};
    throw Error(context_.explainUnknown(name));
  }

  const Type& typeOf(const Expression& name) {
    const Type* type = context_.findType(name.text);
    if (type == nullptr) throw Error(fmt::format("there is no type {} here", name.text));
    for (uint64_t n = 0; n < name.bits; ++n) type = &types_.pointerTo(*type);
    return *type;
  }

  Value cast(const Expression& name, const Value& value) {
    const Type& type = typeOf(name);
    if (name.operands.empty() || type.kind != Kind::Pointer) return convert(value, type);
    const std::string& space = name.operands[0].text;
    const std::vector<std::string> spaces{"shared", "local", "parameter", "global", "constant", "generic"};
    if (std::ranges::count(spaces, space) == 0)
      throw Error(fmt::format("there is no state space @{}{}", space, nearestOf(space, spaces)));
    const uint64_t window = space == "shared"      ? emulator::kSharedWindow
                            : space == "local"     ? emulator::kLocalWindow
                            : space == "parameter" ? emulator::kParamWindow
                                                   : 0;
    const uint64_t address = integerOf(value, context_);
    return Value::of(type, address < emulator::kWindowSize ? window + address : address);
  }

  Value convert(const Value& value, const Type& to) {
    const Type& type = to.bare();
    if (!type.isScalar()) {
      if (type.kind != Kind::Struct || type.name != value.type->bare().name || type.size != value.type->size)
        throw Error(fmt::format("cannot convert {} to {}", value.type->spelling(), to.spelling()));
      return {&to, load(value, context_).bytes};
    }
    if (type.kind == Kind::Bool) return Value::of(to, truthOf(value) ? 1 : 0);
    if (type.kind == Kind::Float) return ofReal(to, realOf(value, context_));
    if (!isReal(value)) return Value::of(to, integerOf(value, context_));
    const double real = realOf(value, context_);
    if (!(real > -0x1p63 && real < 0x1p64)) throw Error(fmt::format("{} does not fit in {}", real, to.spelling()));
    return Value::of(to, real < 0 ? static_cast<uint64_t>(static_cast<int64_t>(real)) : static_cast<uint64_t>(real));
  }

  Value assign(const Value& target, const Value& source) {
    if (target.home == Home::None)
      throw Error(target.absence != nullptr ? fmt::format("it is {}", target.absence)
                                            : "only a variable or memory can be set");
    Value result = convert(source, *target.type);
    if (target.bitSize != 0) {
      const uint64_t field = lowBits(target.bitSize) << target.bitOffset;
      const uint64_t others = bitsIn(load(target, context_).bytes) & ~field;
      result = Value::of(*target.type, others | (bitsIn(result.bytes) << target.bitOffset & field));
      std::tie(result.bitOffset, result.bitSize) = std::pair(target.bitOffset, target.bitSize);
    }
    if (target.home == Home::Memory) {
      context_.write(target.address, result.bytes);
    } else {
      const Type& type = target.type->bare();
      context_.writeRegister(target.address, type.isInteger() ? integerOf(result, context_) : bitsIn(result.bytes));
    }
    return result;
  }

  Value dereference(const Value& pointer) {
    const Type* target = pointeeOf(pointer);
    if (target == nullptr) throw Error(fmt::format("{} is not a pointer or an array", pointer.type->spelling()));
    if (target->bare().kind == Kind::Void)
      throw Error(fmt::format("what {} points to is not known; cast it, as in *(float*)p", pointer.type->spelling()));
    return Value::at(*target, integerOf(pointer, context_));
  }

  Value member(Value whole, const std::string& name) {
    if (whole.type->bare().kind == Kind::Pointer) whole = dereference(whole);
    if (whole.type->bare().kind != Kind::Struct) throw Error(fmt::format("{} has no members", whole.type->spelling()));
    const std::vector<Type::Member>& own = whole.type->bare().members;
    const auto found = std::ranges::find(own, name, &Type::Member::name);
    return found != own.end() ? partOf(whole, *found) : inheritedMember(whole, name);
  }

  /// Looks through base classes and anonymous unions, nearest first.
  Value inheritedMember(const Value& whole, const std::string& name) {
    constexpr size_t kMostBases = 1000;
    std::vector<Value> holders{whole};
    std::vector<const std::string*> passed;
    for (size_t n = 0; n < holders.size() && n < kMostBases; ++n) {
      const std::vector<Type::Member>& members = holders[n].type->bare().members;
      if (const auto found = std::ranges::find(members, name, &Type::Member::name); found != members.end())
        return partOf(holders[n], *found);
      for (const Type::Member& each : members) {
        if (!each.isBase && !each.name.empty()) {
          passed.push_back(&each.name);
        } else if (holders.size() < kMostBases) {
          holders.push_back(partOf(holders[n], each));
        }
      }
    }
    std::vector<std::string> names;
    for (const std::string* each : passed) names.push_back(*each);
    throw Error(fmt::format("{} has no member {}{}", whole.type->spelling(), name, nearestOf(name, names)));
  }

  const Type& promoted(const Value& value) {
    const Type& type = value.type->bare();
    if (type.kind == Kind::Float) return type.size == 2 ? *types_.builtIn("float") : type;
    return type.size < 4 ? types_.integer(4, true) : types_.integer(type.size, type.isSigned());
  }

  Value unary(char sign, const Value& value) {
    if (sign == '*') return dereference(value);
    if (sign == '!') return boolean(!truthOf(value));
    if (sign == '&') {
      if (value.home == Home::Memory) return Value::of(types_.pointerTo(*value.type), value.address);
      throw Error(value.home == Home::Register ? "it is in a register, so it has no address" : "it has no address");
    }
    if (isReal(value) && sign != '~') return ofReal(promoted(value), (sign == '-' ? -1 : 1) * realOf(value, context_));
    const uint64_t bits = integerOf(value, context_);
    return Value::of(promoted(value), sign == '-' ? 0 - bits : sign == '~' ? ~bits : bits);
  }

  Value binary(std::string_view sign, const Value& a, const Value& b) {
    if (sign == "@") {
      if (a.home != Home::Memory) throw Error("only a value in memory can be extended with @");
      const auto count = static_cast<int64_t>(integerOf(b, context_));
      if (count <= 0) throw Error("the count after @ must be positive");
      return Value::at(types_.arrayOf(*a.type, static_cast<uint64_t>(count)), a.address);
    }
    if (sign == "[") return index(a, integerOf(b, context_));
    if (pointeeOf(a) != nullptr || pointeeOf(b) != nullptr) return onPointers(sign, a, b);
    return isReal(a) || isReal(b) ? onReals(sign, a, b) : onIntegers(sign, a, b);
  }

  Value index(const Value& array, uint64_t position) {
    if (const Type& type = array.type->bare(); type.kind == Kind::Array && array.home != Home::Memory) {
      if (position >= type.count) throw Error(fmt::format("{} has no such element", type.spelling()));
      return partOf(array, {{}, type.target, position * type.target->size});
    }
    Value element = dereference(array);
    element.address += position * element.type->size;
    return element;
  }

  Value onPointers(std::string_view sign, const Value& a, const Value& b) {
    if (sign == "+" && pointeeOf(a) == nullptr) return onPointers(sign, b, a);
    const uint64_t x = integerOf(a, context_);
    const uint64_t y = integerOf(b, context_);
    if (const auto truth = compare(sign, x, y)) return boolean(*truth);
    if (pointeeOf(a) == nullptr || (sign != "-" && (sign != "+" || pointeeOf(b) != nullptr)))
      throw Error(fmt::format("{} does not apply to {} and {}", sign, a.type->spelling(), b.type->spelling()));
    const uint64_t stride = std::clamp<uint64_t>(pointeeOf(a)->size, 1, INT64_MAX);
    if (pointeeOf(b) == nullptr)
      return Value::of(types_.pointerTo(*pointeeOf(a)), sign == "+" ? x + y * stride : x - y * stride);
    return Value::of(types_.integer(8, true),
                     static_cast<uint64_t>(static_cast<int64_t>(x - y) / static_cast<int64_t>(stride)));
  }

  Value onReals(std::string_view sign, const Value& a, const Value& b) {
    const bool isDouble = (isReal(a) && a.type->size == 8) || (isReal(b) && b.type->size == 8);
    const Type& type = *types_.builtIn(isDouble ? "double" : "float");
    const double x = realOf(convert(a, type), context_);
    const double y = realOf(convert(b, type), context_);
    if (const auto truth = compare(sign, x, y)) return boolean(*truth);
    if (sign == "+" || sign == "-") return ofReal(type, sign == "+" ? x + y : x - y);
    if (sign == "*" || sign == "/") return ofReal(type, sign == "*" ? x * y : x / y);
    throw Error(fmt::format("{} needs integers", sign));
  }

  Value onIntegers(std::string_view sign, const Value& a, const Value& b) {
    const Type& left = promoted(a);
    const Type& right = promoted(b);
    const bool shifts = sign == "<<" || sign == ">>";
    const Type& type = shifts || left.size > right.size || (left.size == right.size && right.isSigned()) ? left : right;
    const auto width = static_cast<unsigned>(8 * type.size);
    const uint64_t x = extend(integerOf(a, context_), width, type.isSigned());
    const uint64_t y = extend(integerOf(b, context_), shifts ? 64 : width, type.isSigned());
    const auto signedX = static_cast<int64_t>(x);
    const auto signedY = static_cast<int64_t>(y);
    if (const auto truth = type.isSigned() ? compare(sign, signedX, signedY) : compare(sign, x, y))
      return boolean(*truth);
    if (shifts && y >= width) throw Error(fmt::format("cannot shift {} by {}", type.name, signedY));
    switch (sign[0]) {
      case '+': return Value::of(type, x + y);
      case '-': return Value::of(type, x - y);
      case '*': return Value::of(type, x * y);
      case '&': return Value::of(type, x & y);
      case '|': return Value::of(type, x | y);
      case '^': return Value::of(type, x ^ y);
      case '<': return Value::of(type, x << y);
      case '>': return Value::of(type, type.isSigned() ? static_cast<uint64_t>(signedX >> y) : x >> y);
      default: break;
    }
    if (y == 0) throw Error("division by zero");
    if (!type.isSigned()) return Value::of(type, sign == "/" ? x / y : x % y);
    if (signedY == -1) return Value::of(type, sign == "/" ? 0 - x : 0);
    return Value::of(type, static_cast<uint64_t>(sign == "/" ? signedX / signedY : signedX % signedY));
  }

  Context& context_;
  Types& types_;
};

/// A scalar's bytes as they are stored.
uint64_t storedBits(const Value& value, Context& context) {
  return bitsIn(value.bytes.empty() || value.absence != nullptr ? load(value, context).bytes : value.bytes);
}

}  // namespace

Value Value::of(const Type& type, uint64_t bits) {
  if (type.size > sizeof bits) return {.type = &type, .absence = "optimized out"};
  return {&type, std::string(reinterpret_cast<const char*>(&bits), type.size)};
}

std::string Context::explainUnknown(const std::string& name) {
  return fmt::format("there is no {}, as no thread is stopped", name);
}
void Context::read(uint64_t /*address*/, std::span<char> /*bytes*/) { throw Error("no thread is stopped"); }
void Context::write(uint64_t /*address*/, std::span<const char> /*bytes*/) { throw Error("no thread is stopped"); }
void Context::writeRegister(uint64_t /*id*/, uint64_t /*bits*/) { throw Error("no thread is stopped"); }

Value evaluate(const Expression& expression, Context& context) { return Evaluator(context).evaluate(expression); }

bool isTrue(const Expression& condition, Context& context) {
  Evaluator evaluator(context);
  return evaluator.truthOf(evaluator.evaluate(condition));
}

Value load(Value value, Context& context) {
  if (value.absence != nullptr) throw Error(fmt::format("a value that this needs is {}", value.absence));
  if (value.home != Home::Memory || !value.bytes.empty()) return value;
  if (value.type->size > kLargestValue)
    throw Error(
        fmt::format("it has {} bytes, and at most {} are read; take a part with @", value.type->size, kLargestValue));
  value.bytes.resize(value.type->size);
  if (!value.bytes.empty()) context.read(value.address, value.bytes);
  return value;
}

uint64_t integerOf(const Value& value, Context& context) {
  const Type& type = value.type->bare();
  if (type.kind == Kind::Array && value.home == Home::Memory) return value.address;
  if (!type.isInteger() && type.kind != Kind::Pointer && type.kind != Kind::Reference)
    throw Error(fmt::format("{} is not an integer or a pointer", value.type->spelling()));
  const unsigned width = value.bitSize != 0 ? value.bitSize : static_cast<unsigned>(8 * type.size);
  return extend(storedBits(value, context) >> value.bitOffset, width, type.isSigned());
}

double realOf(const Value& value, Context& context) {
  const Type& type = value.type->bare();
  if (type.kind != Kind::Float) {
    const uint64_t bits = integerOf(value, context);
    return type.isSigned() ? static_cast<double>(static_cast<int64_t>(bits)) : static_cast<double>(bits);
  }
  const uint64_t bits = storedBits(value, context);
  if (type.size == 8) return std::bit_cast<double>(bits);
  if (type.size == 2 && !type.name.ends_with("bfloat16")) return decodeHalf(bits);
  return std::bit_cast<float>(static_cast<uint32_t>(type.size == 2 ? bits << 16 : bits));
}

Value partOf(const Value& whole, const Type::Member& part) {
  Value value{.type = part.type, .bitOffset = part.bitOffset, .bitSize = part.bitSize, .absence = whole.absence};
  if (whole.home == Home::Memory)
    std::tie(value.home, value.address) = std::pair(Home::Memory, whole.address + part.offset);
  if (part.offset <= whole.bytes.size() && part.type->size <= whole.bytes.size() - part.offset) {
    value.bytes = whole.bytes.substr(part.offset, part.type->size);
  } else if (value.home != Home::Memory && value.absence == nullptr) {
    value.absence = "optimized out";
  }
  return value;
}

Value referent(Value value, Context& context) {
  const Type& type = value.type->bare();
  if (type.kind != Kind::Reference) return value;
  if (value.absence != nullptr) return {.type = type.target, .absence = value.absence};
  return Value::at(*type.target, integerOf(value, context));
}

}  // namespace cudaemu::analysis::debugger
