#include "analysis/debugger/symbols/declarations.h"

#include <algorithm>

#include "analysis/common/names.h"
#include "analysis/debugger/expressions/error.h"
#include "analysis/debugger/expressions/value.h"
#include "ptx/ir/ir.h"

namespace cudaemu::analysis::debugger {
namespace {

struct Token {
  std::string text;
  uint32_t line = 0;

  bool operator==(std::string_view other) const { return text == other; }
};

using Tokens = std::span<const Token>;

bool isWordy(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }
bool isAmong(const Token& token, std::string_view list) {
  return list.find(' ' + token.text + ' ') != std::string_view::npos;
}

/// Words and single marks, without comments.
std::vector<Token> tokenise(const std::vector<std::string>& lines) {
  std::vector<Token> tokens;
  bool isInComment = false;
  for (uint32_t line = 0; line < lines.size(); ++line) {
    for (std::string_view rest = lines[line]; !rest.empty() && (isInComment || !rest.starts_with("//"));) {
      size_t length = 1;
      if (rest.starts_with(isInComment ? "*/" : "/*")) {
        isInComment = !isInComment;
        length = 2;
      } else if (!isInComment && rest[0] > ' ') {
        while (length < rest.size() && isWordy(rest[0]) && isWordy(rest[length])) ++length;
        tokens.push_back({std::string(rest.substr(0, length)), line + 1});
      }
      rest.remove_prefix(length);
    }
  }
  return tokens;
}

/// The items of the list that the first token opens.
std::vector<Tokens> itemsOf(Tokens list) {
  std::vector<Tokens> items;
  int depth = 0;
  for (size_t n = 0, begin = 1; n < list.size(); ++n) {
    depth += isAmong(list[n], " ( < [ { ") ? 1 : isAmong(list[n], " ) > ] } ") ? -1 : 0;
    if ((depth == 0 || (depth == 1 && list[n] == ",")) && n > begin) {
      items.push_back(list.subspan(begin, n - begin));
      begin = n + 1;
    }
    if (depth == 0) break;
  }
  return items;
}

Tokens from(Tokens tokens, std::string_view text) {
  return {std::find(tokens.begin(), tokens.end(), text), tokens.end()};
}

Tokens upTo(Tokens tokens, std::string_view ends) {
  return {tokens.begin(), std::ranges::find_if(tokens, [&](const Token& token) { return isAmong(token, ends); })};
}

/// What comes before `tokens[end]` in its statement.
Tokens statementBefore(Tokens tokens, size_t end) {
  size_t begin = end;
  while (begin > 0 && tokens[begin - 1].line == tokens[end].line && !isAmong(tokens[begin - 1], " ; { } ")) --begin;
  return tokens.subspan(begin, end - begin);
}

std::string joined(Tokens tokens) {
  std::string text;
  for (const Token& token : tokens)
    text += (!text.empty() && isWordy(text.back()) && isWordy(token.text[0]) ? " " : "") + token.text;
  return text;
}

const Type& typeInPtx(const ptx::Variable& variable, Types& types) {
  const uint64_t size = ptx::bytesOf(variable.type);
  if (variable.length || variable.vectorSize > 1 || size > 8) {
    const uint64_t unit = variable.size() % 4 == 0 && variable.alignment >= 4 ? 4 : 1;
    return types.arrayOf(types.integer(unit, false), variable.size() / unit);
  }
  if (ptx::isFloat(variable.type) && size >= 4) return *types.builtIn(size == 4 ? "float" : "double");
  return types.integer(size, ptx::isSigned(variable.type));
}

/// One source file. As a context, its names are its constants and the arguments of a template.
class Declarations : Context {
 public:
  Declarations(const std::vector<std::string>& lines, Types& arena) : Context(arena), tokens_(tokenise(lines)) {}

  /// Goes to the function that is declared near `line`, and gives its parameters.
  std::vector<Tokens> enter(const std::string& name, uint32_t line) {
    const std::vector<Token> words = tokenise({name});
    const Tokens plain = upTo(words, " < ");
    for (size_t n = 0; n < tokens_.size() && tokens_[n].line <= line + 2 && !plain.empty(); ++n) {
      if (tokens_[n].line + 2 < line || tokens_[n] != plain.back().text) continue;
      first_ = n;
      while (first_ > 0 && !isAmong(tokens_[first_], " ; { } template ")) --first_;
      const std::vector<Tokens> arguments = itemsOf(from(words, "<"));
      const std::vector<Tokens> parameters = itemsOf(from(Tokens(tokens_).subspan(first_, n - first_), "<"));
      for (size_t k = 0; k < std::min(arguments.size(), parameters.size()); ++k) {
        if (const Tokens parameter = upTo(parameters[k], " = "); !parameter.empty())
          arguments_[parameter.back().text] = joined(arguments[k]);
      }
      return itemsOf(from(Tokens(tokens_).subspan(n), "("));
    }
    return {};
  }

  /// Null if it is not known, unless it is a pointer.
  const Type* typeOf(Tokens words) {
    std::string name;
    for (const Token& word : upTo(words, " * & ")) {
      if (isAmong(
              word,
              " const volatile static extern std : __shared__ __device__ __constant__ __managed__ __grid_constant__ "))
        continue;
      const auto argument = arguments_.find(word.text);
      name += (name.empty() ? "" : " ") + (argument == arguments_.end() ? word.text : argument->second);
    }
    const Type* type = types.builtIn(name);
    for (const Token& word : words) {
      if (word == "*" || word == "&") type = &types.pointerTo(type != nullptr ? *type : types.add({.name = name}));
    }
    return type;
  }

  /// The type of the next variable of this name, if it fits the PTX.
  const Type* typeOf(const ptx::Variable& variable) {
    const std::string name = variableName(variable.name);
    const auto isSpace = [](const Token& token) {
      return isAmong(token, " __shared__ __device__ __constant__ __managed__ ");
    };
    for (size_t n = first_; n + 1 < tokens_.size(); ++n) {
      if (tokens_[n] != name || !isAmong(tokens_[n + 1], " [ ; , = ")) continue;
      Tokens words = statementBefore(tokens_, n + 1);
      if (std::ranges::none_of(words, isSpace)) continue;
      while (!from(words, ")").empty() && !from(words, "__align__").empty()) words = from(words, ")").subspan(1);
      words = upTo(words, " [ , = ");
      const Type* element = words.empty() ? nullptr : typeOf(words.first(words.size() - 1));
      if (element != nullptr) return shape(*element, Tokens(tokens_).subspan(n + 1), variable.size());
    }
    return nullptr;
  }

 private:
  const Type* shape(const Type& element, Tokens rest, uint64_t size) {
    if (element.size == 0 || size % element.size != 0) return nullptr;
    if (rest[0] != "[") return size == element.size ? &element : nullptr;
    std::vector<uint64_t> counts;
    for (; !rest.empty() && rest[0] == "["; rest = rest.subspan(std::min(rest.size(), upTo(rest, " ] ").size() + 1)))
      counts.push_back(constant(joined(upTo(rest.subspan(1), " ] "))).value_or(0));
    const Type* row = &element;
    for (size_t n = counts.size(); n-- > 1;) row = &types.arrayOf(*row, counts[n]);
    if (row->size == 0 || size % row->size != 0 || (counts[0] != 0 && size / row->size != counts[0])) row = &element;
    return &types.arrayOf(*row, size / row->size);
  }

  std::optional<uint64_t> constant(const std::string& text) {
    constexpr unsigned kMostConstants = 64;
    try {
      return ++constants_ > kMostConstants ? std::nullopt
                                           : std::optional(integerOf(evaluate(parseExpression(text), *this), *this));
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  std::optional<Value> find(const std::string& name) override {
    const auto argument = arguments_.find(name);
    std::string text = argument == arguments_.end() ? "" : argument->second;
    for (size_t n = 1; text.empty() && n + 2 < tokens_.size(); ++n) {
      if (tokens_[n] != name) continue;
      const Tokens before = statementBefore(tokens_, n);
      const Tokens rest = Tokens(tokens_).subspan(n + 1);
      if (tokens_[n - 1] == "define") {
        text = joined({rest.begin(), std::ranges::upper_bound(rest, tokens_[n].line, {}, &Token::line)});
      } else if (rest[0] == "=" && (!from(before, "const").empty() || !from(before, "constexpr").empty())) {
        text = joined(upTo(rest.subspan(1), " ; , "));
      }
    }
    const std::optional<uint64_t> value = constant(text);
    return value ? std::optional(Value::of(types.integer(8, true), *value)) : std::nullopt;
  }

  std::vector<Token> tokens_;
  size_t first_ = 0;
  std::map<std::string, std::string> arguments_;
  unsigned constants_ = 0;
};

Variable variableFor(const ptx::Variable& variable, std::string name, const Type* type, Types& types) {
  return {std::move(name),
          type != nullptr ? type : &typeInPtx(variable, types),
          {{Location::Kind::AtSymbol, variable.name}}};
}

}  // namespace

Scope guessScope(const ptx::Module& module, uint32_t function, Sources& sources, Types& types) {
  const ptx::Function& code = module.functions[function];
  Scope scope{.isFunction = true, .name = functionName(code.name)};
  const ptx::SourceLocation opening = code.locations.empty() ? ptx::SourceLocation{} : code.locations[0];
  const auto file = module.files.find(opening.file);
  Declarations source(sources.linesOf(file == module.files.end() ? "" : file->second), types);

  const std::string signature = demangle(code.name);
  const std::vector<Token> words =
      tokenise({signature.substr(std::min(signature.size(), signature.find(scope.name) + scope.name.size()))});
  const std::vector<Tokens> mangled = itemsOf(words);
  const std::vector<Tokens> declared = source.enter(scope.name, opening.line);
  for (size_t n = 0; n < code.parameters.size(); ++n) {
    if (!code.parameters[n].is(ptx::Operand::Kind::Local)) continue;
    const ptx::Variable& variable = code.variables[code.parameters[n].index];
    const Tokens own = declared.size() == code.parameters.size() ? upTo(declared[n], " = [ ") : Tokens{};
    const bool isNamed = own.size() > 1 && isWordy(own.back().text[0]);
    const Type* type = mangled.size() == code.parameters.size() ? source.typeOf(mangled[n])
                       : isNamed                                ? source.typeOf(own.first(own.size() - 1))
                                                                : nullptr;
    // A device function takes a small integer as a whole word.
    if (type != nullptr && type->size != variable.size() && (!type->isInteger() || variable.size() != 4))
      type = nullptr;
    scope.variables.push_back(
        variableFor(variable, isNamed ? own.back().text : "param" + std::to_string(n), type, types));
    scope.variables.back().isParameter = true;
  }
  for (const ptx::Variable& variable : code.variables) {
    if (variable.space != ptx::Space::Param && variable.space != ptx::Space::Local)
      scope.variables.push_back(variableFor(variable, variableName(variable.name), source.typeOf(variable), types));
  }
  return scope;
}

std::vector<Variable> guessGlobals(const ptx::Module& module, Sources& sources, Types& types) {
  std::deque<Declarations> files;
  for (const auto& [number, path] : module.files) {
    if (!isSystemFile(path)) files.emplace_back(sources.linesOf(path), types);
  }
  std::vector<Variable> globals;
  for (const ptx::Variable& variable : module.variables) {
    if (variable.name.starts_with('$')) continue;
    const Type* type = nullptr;
    for (auto file = files.begin(); type == nullptr && file != files.end(); ++file) type = file->typeOf(variable);
    globals.push_back(variableFor(variable, demangle(variable.name), type, types));
  }
  return globals;
}

}  // namespace cudaemu::analysis::debugger
