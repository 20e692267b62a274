#include "analysis/common/names.h"

#include <algorithm>
#include <array>
#include <boost/core/demangle.hpp>
#include <charconv>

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

}  // namespace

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

}  // namespace cudaemu::analysis
