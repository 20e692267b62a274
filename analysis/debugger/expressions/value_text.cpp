// Values as gdb prints them.

#include <fmt/core.h>

#include <algorithm>

#include "analysis/debugger/expressions/error.h"
#include "analysis/debugger/expressions/value.h"

namespace cudaemu::analysis::debugger {
namespace {

using Kind = Type::Kind;

constexpr unsigned kMostScalars = 256;
constexpr unsigned kDeepestValue = 20;
constexpr uint64_t kFewestRepeats = 10;

std::string escaped(char c, char quote) {
  const size_t special = std::string_view("\t\n\r\\").find(c);
  if (special != std::string_view::npos || c == quote) return {'\\', c == quote ? c : "tnr\\"[special]};
  return c >= ' ' && c < 0x7f ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<uint8_t>(c));
}

class Printer {
 public:
  Printer(Context& context, char letter) : context_(context), letter_(letter) {}

  std::string print(const Value& value, unsigned depth) {
    if (value.absence != nullptr) return fmt::format("<{}>", value.absence);
    if (depth == kDeepestValue) return spend("{...}");
    try {
      const Type& type = value.type->bare();
      switch (type.kind) {
        case Kind::Void: return spend("<unknown type>");
        case Kind::Reference: return print(referent(value, context_), depth + 1);
        case Kind::Struct: return structure(value, depth);
        case Kind::Array: return array(value, depth);
        case Kind::Float: return spend(real(value));
        default: return spend(integer(value));
      }
    } catch (const Error& error) {
      return spend(fmt::format("<{}>", error.what()));
    }
  }

 private:
  std::string spend(std::string text) {
    ++printed_;
    return text;
  }

  std::string structure(const Value& value, unsigned depth) {
    std::string text;
    for (const Type::Member& member : value.type->bare().members) {
      if (printed_ >= kMostScalars) return '{' + text + "...}";
      if (!text.empty()) text += ", ";
      if (member.isBase || !member.name.empty())
        text += member.isBase ? fmt::format("<{}> = ", member.type->spelling()) : member.name + " = ";
      text += print(partOf(value, member), depth + 1);
    }
    return text.empty() ? spend("{}") : '{' + text + '}';
  }

  std::string array(Value value, unsigned depth) {
    const Type& type = value.type->bare();
    const uint64_t stride = type.target->size;
    if (type.size == 0) return spend(fmt::format("{:#x}", value.address));
    if (type.size <= kLargestValue) value = load(std::move(value), context_);
    const auto bytesOf = [&](uint64_t n) {
      return std::string_view(value.bytes).substr(std::min(n * stride, value.bytes.size()), stride);
    };
    std::string text;
    for (uint64_t n = 0; n < type.count;) {
      if (printed_ >= kMostScalars) return '{' + text + "...}";
      uint64_t same = 1;
      while (!bytesOf(n).empty() && n + same < type.count && bytesOf(n + same) == bytesOf(n)) ++same;
      text += (n == 0 ? "" : ", ") + print(partOf(value, {{}, type.target, n * stride}), depth + 1);
      if (same >= kFewestRepeats) text += fmt::format(" <repeats {} times>", same);
      n += same >= kFewestRepeats ? same : 1;
    }
    return '{' + text + '}';
  }

  std::string real(Value value) {
    if (letter_ != 0 && letter_ != 'f') {
      value.type = &context_.types.integer(value.type->size, false);
      return integer(value);
    }
    const double number = realOf(value, context_);
    return value.type->size == 8 ? fmt::format("{}", number) : fmt::format("{}", static_cast<float>(number));
  }

  std::string integer(const Value& value) {
    const Type& type = value.type->bare();
    const uint64_t bits = integerOf(value, context_);
    const auto unused = static_cast<unsigned>(64 - 8 * type.size);
    const uint64_t plain = bits << unused >> unused;
    const int64_t withSign = static_cast<int64_t>(bits << unused) >> unused;
    const std::string number = type.isSigned() ? std::to_string(withSign) : std::to_string(plain);
    switch (letter_) {
      case 'a':
      case 'x': return fmt::format("{:#x}", plain);
      case 'o': return fmt::format("{:#o}", plain);
      case 't': return fmt::format("{:b}", plain);
      case 'u': return std::to_string(plain);
      case 'd': return std::to_string(withSign);
      default: break;
    }
    if (type.kind == Kind::Pointer)
      return fmt::format("{:#x}{}", bits, type.target->bare().name == "char" ? string(bits) : "");
    if (type.kind == Kind::Bool && bits <= 1) return bits != 0 ? "true" : "false";
    for (const auto& [name, each] : type.enumerators) {
      if (static_cast<uint64_t>(each) << unused == bits << unused) return name;
    }
    const bool isCharacter = letter_ == 'c' || (type.size == 1 && type.kind != Kind::Enum && type.kind != Kind::Bool);
    return isCharacter ? fmt::format("{} '{}'", number, escaped(static_cast<char>(bits), '\'')) : number;
  }

  /// The text at `address`, after a space; nothing if there is none.
  std::string string(uint64_t address) {
    std::string text;
    for (unsigned n = 0; n < kMostScalars; ++n) {
      char c = 0;
      try {
        context_.read(address + n, {&c, 1});
      } catch (const Error&) {
        break;
      }
      if (c == 0) return fmt::format(" \"{}\"", text);
      text += escaped(c, '"');
    }
    return text.empty() ? "" : fmt::format(" \"{}\"...", text);
  }

  Context& context_;
  char letter_;
  unsigned printed_ = 0;
};

}  // namespace

std::string toText(const Value& value, Context& context, char letter) {
  return Printer(context, letter).print(value, 0);
}

}  // namespace cudaemu::analysis::debugger
