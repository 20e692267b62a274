#include "analysis/common/names.h"

#include <algorithm>
#include <array>
#include <boost/core/demangle.hpp>
#include <cctype>
#include <charconv>

#include "analysis/common/long_symbols.h"
#include "analysis/common/python_files.h"

namespace cudaemu::analysis {
namespace {

/// The last position before `end` that holds `wanted` outside all brackets.
size_t findOutside(std::string_view text, char wanted, size_t end) {
  int depth = 0;
  while (end-- > 0) {
    const char c = text[end];
    if (c == ')' || c == '>' || c == '}') ++depth;
    if (c == '(' || c == '<' || c == '{') --depth;
    if (c == wanted && depth == 0) return end;
  }
  return std::string_view::npos;
}

/// Drops the arguments of templates, the innermost first, until the name can be read. Thrust's run to thousands of
/// bytes.
std::string shortened(std::string name) {
  constexpr size_t kReadable = 160;
  for (int kept = 2; kept >= 0 && name.size() > kReadable; --kept) {
    std::string shorter;
    int depth = 0;
    for (const char c : name) {
      if (c == '>' && depth > 0) --depth;
      if (depth <= kept) shorter += c;
      if (c == '<' && depth++ == kept) shorter += "...";
    }
    name = std::move(shorter);
  }
  return name;
}

/// With -rdc, a static symbol comes after `__nv_static_N_`, N characters for its file, and `_`.
std::string_view withoutFilePrefix(std::string_view symbol) {
  constexpr std::string_view kPrefix = "__nv_static_";
  if (!symbol.starts_with(kPrefix)) return symbol;
  uint16_t length = 0;
  const auto [end, error] = std::from_chars(symbol.data() + kPrefix.size(), symbol.data() + symbol.size(), length);
  const size_t own = static_cast<size_t>(end - symbol.data()) + length + 2;
  return error == std::errc() && own < symbol.size() ? symbol.substr(own) : symbol;
}

/// nvcc puts static functions and variables in a namespace that is named by a hash of the file's path.
std::string withoutFileNamespace(std::string name) {
  for (size_t at = 0; (at = name.find("_INTERNAL_", at)) != std::string::npos;) {
    const size_t end = name.find_first_of(" :<>(),", at);
    const bool startsWord = at == 0 || std::string_view(" <(&").find(name[at - 1]) != std::string_view::npos;
    if (startsWord && end != std::string::npos && name.compare(end, 2, "::") == 0)
      name.erase(at, end + 2 - at);
    else
      ++at;
  }
  return name;
}

bool isInWord(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

/// For a symbol that `demangle` has left as it was.
std::string plainNameOf(std::string_view symbol) {
  const std::string name = withoutFileNamespace(demangleFully(std::string(symbol)));
  if (name == symbol) return name;
  return name.ends_with(')') || name.ends_with(" const") ? functionName(name) : variableName(name);
}

/// The length of the template arguments that start a text, if a call or a member follows them. Otherwise 0.
size_t lengthOfArguments(std::string_view text) {
  for (size_t at = 0, depth = 0; at < text.size(); ++at) {
    if (text[at] == '<') ++depth;
    if (text[at] != '>' || --depth != 0) continue;
    const std::string_view next = text.substr(at + 1);
    return next.starts_with('(') || next.starts_with("::") ? at + 1 : 0;
  }
  return 0;
}

}  // namespace

std::string withShortNames(std::string_view text) {
  constexpr size_t kLongestArguments = 40;
  std::string shorter;
  while (!text.empty()) {
    const std::string_view word(text.begin(), std::ranges::find_if_not(text, isInWord));
    shorter += word.empty() ? std::string{text[0]} : word.starts_with("_Z") ? plainNameOf(word) : std::string(word);
    text.remove_prefix(std::max<size_t>(word.size(), 1));
    const size_t arguments = !word.empty() && text.starts_with('<') ? lengthOfArguments(text) : 0;
    if (arguments <= kLongestArguments) continue;
    shorter += "<...>";
    text.remove_prefix(arguments);
  }
  return shorter;
}

std::string demangle(const std::string& symbol) {
  const std::string own(withoutFilePrefix(symbol));
  return own.starts_with("_Z") ? withoutFileNamespace(boost::core::demangle(own.c_str())) : own;
}

std::string functionName(const std::string& symbol) {
  std::string name = demangle(symbol);
  name.resize(std::min(name.size(), findOutside(name, '(', name.size())));
  for (size_t tag = 0; (tag = name.find("[abi:")) != std::string::npos;)
    name.erase(tag, std::min(name.find(']', tag), name.size()) + 1 - tag);
  return shortened(name.ends_with('>') ? name.substr(findOutside(name, ' ', name.size()) + 1) : name);
}

std::string variableName(const std::string& symbol) {
  const std::string name = demangle(symbol);
  return name.substr(findOutside(name, ':', name.size()) + 1);
}

bool isSystemFile(std::string_view path) {
  constexpr std::array kMarks{
      "/bin/../include/", "/bin/..//include/", "/targets/x86_64-linux/include/", "/usr/include/",   "/include/c++/",
      "/include/crt/",    "/include/cccl/",    "/include/cooperative_groups",    "/usr/local/cuda", "/nvidia/cu13/",
      "cudafe1.stub.c"};
  return isPythonLibrary(path) ||
         std::ranges::any_of(kMarks, [&](std::string_view mark) { return path.find(mark) != std::string_view::npos; });
}

bool isLibraryFile(std::string_view path) {
  constexpr std::array kMarks{"/include/cutlass/", "/include/cute/", "/cub/cub/", "/thrust/thrust/",
                              "/libcudacxx/include/"};
  return isSystemFile(path) ||
         std::ranges::any_of(kMarks, [&](std::string_view mark) { return path.find(mark) != std::string_view::npos; });
}

}  // namespace cudaemu::analysis
