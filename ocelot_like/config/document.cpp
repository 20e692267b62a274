#include "ocelot_like/config/document.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/stream_parser.hpp>
#include <optional>
#include <set>
#include <vector>

#include "ocelot_like/config/configuration.h"

namespace cudaemu::config {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

struct Problem {
  size_t offset;
  std::string cause;
};

bool isWordPart(char c) { return std::isalnum(static_cast<uint8_t>(c)) != 0 || c == '_' || c == '.' || c == '-'; }

/// The length of the string, comment, word or single character that begins `text`.
size_t tokenLength(std::string_view text) {
  size_t end = 1;
  if (text[0] == '"') {
    while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
    ++end;
  } else if (text.starts_with("//")) {
    end = text.find('\n');
  } else if (text.starts_with("/*")) {
    end = std::min(text.find("*/", 2), text.size()) + 2;
  } else if (isWordPart(text[0])) {
    end = static_cast<size_t>(std::ranges::find_if_not(text, isWordPart) - text.begin());
  }
  return std::min(end, text.size());
}

std::string fromOcelot(std::string_view token) {
  if (token == "True" || token == "true") return "true";
  if (token == "False" || token == "false") return "false";
  const bool isBare = std::isalpha(static_cast<uint8_t>(token[0])) != 0 || token[0] == '_';
  return isBare ? fmt::format("\"{}\"", token) : std::string(token);
}

/// Feeds the parser token by token, which gives an error its place, and shows repeated keys, which it would let pass.
std::optional<Problem> feed(boost::json::stream_parser& parser, std::string_view text, Dialect dialect) {
  std::vector<std::set<std::string>> keysOfOpenObjects;
  Problem lastString{};
  boost::json::error_code error;
  for (size_t at = 0; at < text.size();) {
    const std::string_view token = text.substr(at, tokenLength(text.substr(at)));
    const std::string translated = dialect == Dialect::Ocelot ? fromOcelot(token) : std::string(token);
    const bool isComment = token.starts_with("//") || (token.starts_with("/*") && token.ends_with("*/"));
    parser.write(isComment ? " " : translated, error);
    if (error) {
      const bool isAscii = static_cast<uint8_t>(token[0]) < 0x80;
      return Problem{at, fmt::format("{} at {}", error.message(),
                                     isAscii ? token.substr(0, 40) : "a character that is not ASCII")};
    }
    if (translated[0] == '"') lastString = {at, translated};
    if (token == "{") keysOfOpenObjects.emplace_back();
    // The parser waits for the rest of a character that is cut short, and so may not have judged this token yet.
    if ((token == "}" || token == ":") && keysOfOpenObjects.empty()) return Problem{at, "syntax error"};
    if (token == "}") keysOfOpenObjects.pop_back();
    if (token == ":" && !keysOfOpenObjects.back().insert(lastString.cause).second)
      return Problem{lastString.offset, fmt::format("the key {} is given twice", lastString.cause)};
    at += token.size();
  }
  parser.finish(error);
  return error ? std::optional(Problem{text.size(), "the text ends too soon"}) : std::nullopt;
}

}  // namespace

boost::json::value parseDocument(std::string_view text, Dialect dialect, const std::string& origin) {
  if (text.find('\0') != std::string_view::npos) throw Error(origin + " is not UTF-8 text; save it as UTF-8");
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  boost::json::parse_options options;
  options.allow_trailing_commas = true;
  options.allow_invalid_utf8 = dialect == Dialect::Settings;
  boost::json::stream_parser parser({}, options);
  const std::optional<Problem> problem = feed(parser, text, dialect);
  if (!problem) return parser.release();
  const std::string_view before = text.substr(0, problem->offset);
  throw Error(fmt::format("{}:{}:{}: {}", origin, std::ranges::count(before, '\n') + 1,
                          before.size() - before.rfind('\n'), problem->cause));
}

}  // namespace cudaemu::config
