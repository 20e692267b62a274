#include "analysis/common/json_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/src.hpp>  // Boost.JSON is compiled here, so that the library needs no copy of it at run time.
#include <boost/locale/utf.hpp>
#include <charconv>
#include <cmath>
#include <utility>

namespace cudaemu::analysis {
namespace {

namespace json = boost::json;

constexpr std::string_view kByte = "\\x";

std::string withStrayBytesSpelt(std::string_view text, std::string_view prefix) {
  namespace utf = boost::locale::utf;
  std::string result;
  for (const char* at = text.begin(); at != text.end();) {
    const char* next = at;
    const utf::code_point code = utf::utf_traits<char>::decode(next, text.end());
    if (code == utf::illegal || code == utf::incomplete) {
      result += fmt::format("{}{:02x}", prefix, static_cast<uint8_t>(*at++));
    } else {
      result.append(std::exchange(at, next), next);
    }
  }
  return result;
}

void append(std::string& text, const json::value& value, size_t depth) {
  const auto newLine = [&](size_t indent) { text.append("\n").append(2 * indent, ' '); };
  if (const json::object* object = value.if_object(); object != nullptr && !object->empty()) {
    for (const auto& member : *object) {
      text += &member == object->begin() ? '{' : ',';
      newLine(depth + 1);
      text += json::serialize(member.key()) + ": ";
      append(text, member.value(), depth + 1);
    }
    newLine(depth);
    text += '}';
  } else if (const json::array* array = value.if_array();
             array != nullptr && !std::ranges::all_of(*array, &json::value::is_number)) {
    for (const json::value& element : *array) {
      text += &element == array->begin() ? '[' : ',';
      newLine(depth + 1);
      append(text, element, depth + 1);
    }
    newLine(depth);
    text += ']';
  } else if (value.is_double() && std::isfinite(value.get_double())) {
    text += fmt::format("{}", value.get_double());  // Boost would write 3 as 3E0.
  } else {
    text += json::serialize(value);
  }
}

}  // namespace

std::string indentedJson(const json::value& value) {
  std::string text;
  append(text, value, 0);
  return withStrayBytesSpelt(text, R"(\\x)") + '\n';
}

std::string withBytesRestored(std::string_view text) {
  std::string result;
  for (std::string_view rest = text; !rest.empty();) {
    uint8_t byte = 0;
    const bool isSpelt = rest.size() >= 4 && rest.starts_with(kByte) &&
                         std::from_chars(&rest[2], rest.data() + 4, byte, 16).ec == std::errc{} && byte >= 0x80;
    result += isSpelt ? static_cast<char>(byte) : rest[0];
    rest.remove_prefix(isSpelt ? 4 : 1);
  }
  // What would not be written so is someone's own text, such as "\xc3\xa9" in a line of source.
  return withStrayBytesSpelt(result, kByte) == text ? result : std::string(text);
}

void restoreBytes(json::value& value) {
  if (json::string* text = value.if_string(); text != nullptr && text->find(kByte) != json::string::npos)
    *text = withBytesRestored(*text);
  if (json::array* array = value.if_array()) std::ranges::for_each(*array, restoreBytes);
  if (!value.is_object()) return;
  json::object restored;
  for (json::key_value_pair& member : value.get_object())
    restoreBytes(restored[withBytesRestored(member.key())] = std::move(member.value()));
  value = std::move(restored);
}

}  // namespace cudaemu::analysis
