#include "ocelot_like/libraries/nccl/request.h"

#include <fmt/core.h>

#include <array>
#include <cstring>

#include "emulator/common/narrow_floats.h"

namespace cudaemu::nccl {
namespace {

/// A float that computes as an f32.
template <class Code, emulator::NarrowFormat Format>
struct Narrow {
  Narrow() = default;
  explicit Narrow(float value)
      : code(static_cast<Code>(Format.narrow(value, emulator::Rounding::Nearest, sizeof(Code) == 1))) {}
  operator float() const { return Format.widen(code); }

  Code code = 0;
};

template <class Visit>
void withElement(int type, Visit visit) {
  using namespace emulator;
  [&]<class... Types>(int n) {
    ((n-- == 0 ? visit(Types{}) : void()), ...);
  }.template operator()<int8_t, uint8_t, int32_t, uint32_t, int64_t, uint64_t, Narrow<uint16_t, kF16>, float, double,
                        Narrow<uint16_t, kBf16>, Narrow<uint8_t, kE4m3>, Narrow<uint8_t, kE5m2>>(type);
}

/// Integers wrap.
template <class T>
auto widened(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(value);
  } else {
    return +value;
  }
}

template <class T>
T elementAt(const std::byte* bytes, uint64_t n) {
  T value;
  std::memcpy(&value, bytes + n * sizeof value, sizeof value);
  return value;
}

template <class T>
T combined(int reduction, T a, T b) {
  if (reduction == kProduct) return static_cast<T>(widened(a) * widened(b));
  if (reduction != kMax && reduction != kMin) return static_cast<T>(widened(a) + widened(b));
  return (reduction == kMax ? b > a : b < a) || std::isnan(static_cast<double>(+a)) ? b : a;
}

}  // namespace

const Pattern& Request::pattern() const {
  using enum Pattern::Arrival;
  static constexpr std::array<Pattern, 12> kPatterns{{
      {"ncclAllReduce", false, false, false, Combined},
      {"ncclReduce", false, true, false, Combined},
      {"ncclReduceScatter", false, false, true, Combined},
      {"ncclBroadcast", true, false, false, Whole},
      {"ncclAllGather", false, false, false, ByRank},
      {"ncclGather", false, true, false, ByRank},
      {"ncclScatter", true, false, true, Whole},
      {"ncclAlltoAll", false, false, true, ByRank},
      {"ncclSend", true, false, false, Whole},
      {"ncclRecv", true, false, false, Whole},
      {"ncclCommInitRank", false, false, false, ByRank},
      {"ncclCommSplit", false, false, false, ByRank},
  }};
  return kPatterns.at(static_cast<size_t>(verb));
}

uint64_t Request::partBytes() const {
  uint64_t bytes = 0;
  withElement(type, [&](auto element) { bytes = count * sizeof element; });
  return bytes;
}

bool Request::agreesWith(Request other) const {
  if (isPointToPoint() && other.isPointToPoint()) other.verb = verb;
  return *this == other;
}

std::string Request::describe() const {
  constexpr std::array kTypeNames{"Int8",    "Uint8",   "Int32",   "Uint32",   "Int64",      "Uint64",
                                  "Float16", "Float32", "Float64", "Bfloat16", "Float8e4m3", "Float8e5m2"};
  constexpr std::array kReductionNames{"ncclSum", "ncclProd", "ncclMax", "ncclMin", "ncclAvg", "a scaled sum"};
  const Pattern& own = pattern();
  if (verb == Verb::Join) return fmt::format("{} for {} ranks", own.name, root);
  if (verb == Verb::Split) return own.name;
  std::string text = fmt::format("{} of {} nccl{}", own.name, count, kTypeNames.at(static_cast<size_t>(type)));
  if (own.arrival == Pattern::Arrival::Combined)
    text += fmt::format(" with {}", kReductionNames.at(static_cast<size_t>(reduction)));
  if (verb == Verb::Send || (!own.onlyRootSends && !own.onlyRootReceives)) return text;
  return fmt::format("{} {} rank {}", text, own.onlyRootSends ? "from" : "to", root);
}

void prescale(const Request& request, int ranks, const std::byte* scalar, std::span<std::byte> part) {
  withElement(request.type, [&]<class T>(T /*zero*/) {
    if (request.reduction < (std::is_integral_v<T> ? kFirstCustom : kAverage)) return;
    const T factor = request.reduction == kAverage ? static_cast<T>(static_cast<decltype(+T{})>(1.0 / ranks))
                                                   : elementAt<T>(scalar, 0);
    for (T& value : std::span(reinterpret_cast<T*>(part.data()), request.count))
      value = combined(kProduct, value, factor);
  });
}

void combine(const Request& request, std::span<const std::byte* const> parts, std::byte* result) {
  withElement(request.type, [&]<class T>(T /*zero*/) {
    for (uint64_t n = 0; n < request.count; ++n) {
      T total = elementAt<T>(parts[0], n);
      for (const std::byte* part : parts.subspan(1)) total = combined(request.reduction, total, elementAt<T>(part, n));
      if constexpr (std::is_integral_v<T>) {
        if (request.reduction == kAverage) total = static_cast<T>(total / static_cast<decltype(+total)>(parts.size()));
      }
      std::memcpy(result + n * sizeof total, &total, sizeof total);
    }
  });
}

}  // namespace cudaemu::nccl
