#include "analysis/json_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/src.hpp>  // Boost.JSON is compiled here, so that the library needs no copy of it at run time.
#include <boost/locale/encoding_utf.hpp>
#include <cmath>

namespace cudaemu::analysis {
namespace {

namespace json = boost::json;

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
  return boost::locale::conv::utf_to_utf<char>(text) + '\n';
}

}  // namespace cudaemu::analysis
