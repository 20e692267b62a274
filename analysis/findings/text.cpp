#include "analysis/findings/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <utility>

#include "analysis/common/names.h"

namespace cudaemu::analysis {
namespace {

namespace utf = boost::locale::utf;

/// Whether a terminal would obey it, or it would reorder the text around it, or XML cannot hold it.
bool isUnprintable(utf::code_point code) {
  return code < ' ' || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

}  // namespace

std::string headlineOf(const Finding& finding) {
  return withShortNames(finding.cause.empty() ? finding.message : finding.cause);
}

Stack shownFrames(const Stack& stack) {
  for (const auto isHidden : {isLibraryFile, isSystemFile}) {
    const auto first = std::ranges::find_if(
        stack, [&](const StackFrame& frame) { return !frame.file.empty() && !isHidden(frame.file); });
    if (first != stack.end()) return {first, stack.end()};
  }
  return stack;
}

StackFrame shownFrame(const FindingSite& site) {
  return site.stack.empty() ? StackFrame{} : shownFrames(site.stack)[0];
}

std::string placeOf(const StackFrame& frame) {
  return fmt::format("{}:{}", frame.file.substr(frame.file.rfind('/') + 1), frame.line);
}

std::string printable(std::string_view text) {
  std::string result;
  for (const char* at = text.begin(); at != text.end();) {
    const char* next = at;
    const utf::code_point code = utf::utf_traits<char>::decode(next, text.end());
    if (code == utf::illegal || code == utf::incomplete || isUnprintable(code)) {
      result += fmt::format("\\x{:02x}", static_cast<uint8_t>(*at++));
    } else {
      result.append(std::exchange(at, next), next);
    }
  }
  return result;
}

std::string clipped(std::string_view text, size_t bytes) {
  if (text.size() <= bytes) return std::string(text);
  while (bytes > 0 && utf::utf_traits<char>::is_trail(text[bytes])) --bytes;
  return std::string(text.substr(0, bytes)) + "...";
}

std::string counted(uint64_t count, std::string_view noun, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", noun);
  return plural.empty() ? fmt::format("{} {}s", count, noun) : fmt::format("{} {}", count, plural);
}

std::string toText(const Coordinates& coordinates) {
  return fmt::format("({},{},{})", coordinates[0], coordinates[1], coordinates[2]);
}

std::string toText(const Producer& producer) {
  std::string process = producer.command;
  if (producer.rank) process = fmt::format("rank {} of {} on {}", *producer.rank, process, producer.host);
  return producer.test.empty() ? process : fmt::format("test {} ({})", producer.test, process);
}

}  // namespace cudaemu::analysis
