// Device `printf`. The arguments lie in a buffer, each at its natural alignment; the host's C library formats them.

#include <algorithm>
#include <cstdio>
#include <utility>

#include "emulator/execution/grid.h"
#include "emulator/instructions/builtins/builtins.h"

namespace cudaemu::emulator {
namespace {

/// Widths and precisions stop here, so that a wild one cannot exhaust memory.
constexpr int kWidest = 1 << 20;

class Formatter {
 public:
  Formatter(const BuiltinCall& call, unsigned lane, std::string_view format)
      : call_(call), lane_(lane), rest_(format), cursor_(call.argument<uint64_t>(1, lane)) {}

  /// Returns how many arguments it took, which is what a GPU's `printf` returns.
  int appendTo(std::string& text) {
    while (!rest_.empty() && call_.warp.alive() != 0) {
      text += takePrefix(rest_.find('%'));
      if (!rest_.empty()) text += convert();
    }
    return taken_;
  }

 private:
  std::string_view takePrefix(size_t size) {
    const std::string_view prefix = rest_.substr(0, size);
    rest_.remove_prefix(prefix.size());
    return prefix;
  }
  std::string_view takeAny(std::string_view characters) { return takePrefix(rest_.find_first_not_of(characters)); }
  bool accept(char character) { return rest_.starts_with(character) && !takePrefix(1).empty(); }

  template <class T>
  T next() {
    T value{};
    cursor_ = roundUp(cursor_, sizeof value) + sizeof value;
    call_.load(lane_, cursor_ - sizeof value, &value, sizeof value);
    ++taken_;
    return value;
  }

  int takeCount() {
    if (accept('*')) return std::clamp(next<int>(), -kWidest, kWidest);
    int count = 0;
    for (const char digit : takeAny("0123456789")) count = std::min(count * 10 + (digit - '0'), kWidest);
    return count;
  }

  std::string convert() {
    const std::string_view whole = rest_;
    takePrefix(1);
    const std::string flags(takeAny("-+ #0"));
    const int width = takeCount();
    const int precision = accept('.') ? takeCount() : -1;
    const std::string_view size = takeAny("hlzjtL");
    const char letter = rest_.empty() ? '\0' : takePrefix(1)[0];
    const auto print = [&](std::string_view length, auto value) {
      const std::string pattern = '%' + flags + "*.*" + std::string(length) + letter;
      std::string text(static_cast<size_t>(std::snprintf(nullptr, 0, pattern.c_str(), width, precision, value)), '\0');
      std::snprintf(text.data(), text.size() + 1, pattern.c_str(), width, precision, value);
      return text;
    };
    const auto isOneOf = [&](std::string_view letters) { return letters.find(letter) != std::string_view::npos; };
    if (letter == '%') return "%";
    if (letter == 'c') return print("", next<int>());
    if (letter == 'p') return print("", next<void*>());
    if (isOneOf("fFeEgGaA")) return print("", next<double>());
    if (isOneOf("diouxX"))
      return size.empty() || size[0] == 'h' ? print(size.substr(0, size == "hh" ? 2 : 1), next<int>())
                                            : print("ll", next<long long>());
    if (letter != 's') return std::string(whole.substr(0, whole.size() - rest_.size()));
    const auto address = next<uint64_t>();
    const auto text = address == 0
                          ? "(null)"
                          : call_.loadString(lane_, address, precision < 0 ? SIZE_MAX : static_cast<size_t>(precision));
    return print("", text.value_or("").c_str());
  }

  const BuiltinCall& call_;
  unsigned lane_;
  std::string_view rest_;
  uint64_t cursor_;
  int taken_ = 0;
};

}  // namespace

void printFormatted(BuiltinCall& call) {
  std::string text;
  std::optional<std::string> format;
  uint64_t formatAddress = 0;
  for (const unsigned lane : LanesOf{call.lanes}) {
    const auto address = call.argument<uint64_t>(0, lane);
    if (address == 0) {
      call.setResult(lane, static_cast<uint64_t>(-1));
      continue;
    }
    if (std::exchange(formatAddress, address) != address || inWindow(address, kLocalWindow))
      format = call.loadString(lane, address);
    if (!format) return;
    call.setResult(lane, static_cast<uint64_t>(Formatter(call, lane, *format).appendTo(text)));
    if (call.warp.alive() == 0) return;
  }
  call.warp.block.grid.print(text);
}

}  // namespace cudaemu::emulator
