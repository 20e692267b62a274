// The scalar and SIMD video instructions (PTX ISA 9.7.18). Since Maxwell a GPU runs most of them as sequences of other
// instructions, so programs seldom lean on them, and one handler serves each group.
//
// The sequences that ptxas 13 makes of the scalar ones depart from the manual in places. These follow the GPU.

#include "emulator/instructions/families.h"
#include "emulator/instructions/lanewise.h"

namespace cudaemu::emulator {
namespace {

using ptx::Opcode;

/// A byte, half or word of a register, or of two that are joined.
struct Field {
  uint32_t position = 0;
  uint32_t bits = 32;
  bool isSigned = false;

  int64_t read(uint64_t from) const {
    const uint64_t top = from >> position << (64 - bits);
    return isSigned ? static_cast<int64_t>(top) >> (64 - bits) : static_cast<int64_t>(top >> (64 - bits));
  }
  int64_t clamp(int64_t value) const {
    const int64_t span = int64_t{1} << bits;
    return isSigned ? std::clamp(value, -span / 2, span / 2 - 1) : std::clamp<int64_t>(value, 0, span - 1);
  }
  uint32_t merge(int64_t value, uint32_t into) const {
    const uint32_t mask = ~0U >> (32 - bits) << position;
    return (into & ~mask) | (static_cast<uint32_t>(value) << position & mask);
  }
};

enum class Primary : uint8_t { Add, Subtract, Average, Distance, Min, Max, Compare, Left, Right };
enum class Secondary : uint8_t { Add, Min, Max, Merge };

/// One element of a result.
struct Element {
  Field a;
  Field b;
  Field result;
};

struct Video {
  Primary primary = Primary::Add;
  Secondary secondary = Secondary::Merge;
  uint8_t accepted = 0;  ///< For a comparison: bit 0 for less, 1 for equal and 2 for greater.
  bool saturates = false;
  bool wraps = false;
  bool isScalar = false;
  unsigned count = 0;
  std::array<Element, 4> elements{};

  int64_t compute(int64_t a, int64_t b) const {
    const int64_t shift = wraps ? b & 31 : std::clamp<int64_t>(b, 0, 32);
    switch (primary) {
      case Primary::Add: return a + b;
      case Primary::Subtract: return a - b;
      case Primary::Average: return (a + b + (a + b >= 0 ? 1 : 0)) >> 1;
      case Primary::Distance: return std::abs(a - b);
      case Primary::Min: return std::min(a, b);
      case Primary::Max: return std::max(a, b);
      case Primary::Compare: return accepted >> (a < b ? 0 : a == b ? 1 : 2) & 1;
      case Primary::Left: return Field{0, saturates ? 34U : 64U, true}.read(static_cast<uint64_t>(a) << shift);
      default: return a >> shift;
    }
  }

  int64_t finishScalar(int64_t value, const Element& element) const {
    const Field& result = element.result;
    const bool isSum = primary == Primary::Add || primary == Primary::Subtract;
    const bool isShift = primary >= Primary::Left;
    if (saturates && isShift) {
      value = Field{0, 32, result.isSigned}.clamp(value);
    } else if (saturates && result.bits < 32) {  // A negative value is taken for a large one.
      value = result.clamp(value < 0 ? INT64_MAX : value);
    } else if (saturates) {
      value = result.isSigned ? result.clamp(value) : std::max<int64_t>(value, 0);
    }
    if (isSum || (isShift && saturates)) value = static_cast<int32_t>(value);
    return result.bits == 16 ? value >> result.position : value;  // `.h1` keeps the upper half where it is.
  }

  [[gnu::noinline]] uint32_t operator()(uint32_t a, uint32_t b, uint32_t c) const {
    const uint64_t both = uint64_t{b} << 32 | a;
    for (const Element& element : std::span(elements.data(), count)) {
      int64_t value = compute(element.a.read(both), element.b.read(both));
      if (isScalar) value = finishScalar(value, element);
      if (saturates && !isScalar) value = element.result.clamp(value);
      const bool isLess = element.result.isSigned ? value < static_cast<int32_t>(c) : static_cast<uint64_t>(value) < c;
      switch (secondary) {
        case Secondary::Add: c += static_cast<uint32_t>(value); break;
        case Secondary::Min: c = isLess ? static_cast<uint32_t>(value) : c; break;
        case Secondary::Max: c = isLess ? c : static_cast<uint32_t>(value); break;
        default: c = element.result.merge(value, c);
      }
    }
    return c;
  }
};

/// The digits of an operand's selector, or `otherwise`. The last is for the lowest element.
std::string_view digitsOf(const ptx::Operand& operand, std::string_view otherwise) {
  return operand.selector[0] == 0 ? otherwise : std::string_view(&operand.selector[1]);
}

Field scalarField(const ptx::Operand& operand, uint32_t origin, bool isSigned) {
  const uint32_t bits = operand.selector[0] == 0 ? 32 : operand.selector[0] == 'b' ? 8 : 16;
  const uint32_t position = static_cast<uint32_t>(digitsOf(operand, "0")[0] - '0') * bits;
  if (position >= 32) Decoder::unsupported("a selector is out of range");
  return {origin + position, bits, isSigned};
}

/// `signs` holds those of the result and the two sources.
void addPackedElements(Decoder& d, Video& video, unsigned count, std::array<bool, 3> signs) {
  const uint32_t bits = 32 / count;
  const std::string_view low = count == 2 ? "10" : "3210";
  const std::string_view a = digitsOf(d.operand(1), low);
  const std::string_view b = digitsOf(d.operand(2), count == 2 ? "32" : "7654");
  const auto field = [&](std::string_view digits, unsigned n, bool isSigned) {
    const uint32_t position = digits.size() == count ? static_cast<uint32_t>(digits[count - 1 - n] - '0') * bits : 64;
    if (position >= 64) Decoder::unsupported("a selector is out of range");
    return Field{position, bits, isSigned};
  };
  for (unsigned n = 0; n < count; ++n) {
    if (digitsOf(d.operand(0), low).find(static_cast<char>('0' + n)) != std::string_view::npos)
      video.elements[video.count++] = {field(a, n, signs[1]), field(b, n, signs[2]), {n * bits, bits, signs[0]}};
  }
}

struct MultiplyAdd {
  Field a;
  Field b;
  Field result;
  bool negatesProduct;
  bool negatesAddend;
  bool plusOne;
  bool saturates;
  unsigned shift;

  [[gnu::noinline]] uint32_t operator()(uint32_t x, uint32_t y, uint32_t z) const {
    // A whole word counts as signed, whatever its type.
    const auto read = [](Field field, uint32_t word) {
      return field.bits == 32 ? static_cast<int32_t>(word) : field.read(word);
    };
    const int64_t product = read(a, x) * read(b, y);
    const int64_t addend = static_cast<int32_t>(z);
    const int64_t sum = (negatesProduct ? -product : product) + (negatesAddend ? -addend : addend) + (plusOne ? 1 : 0);
    const int64_t scaled = result.isSigned ? sum >> shift : static_cast<int64_t>(static_cast<uint64_t>(sum) >> shift);
    return static_cast<uint32_t>(saturates ? result.clamp(scaled) : scaled);
  }
};

void decodeMultiplyAdd(Decoder& d) {
  d.type(0);
  const Field a = scalarField(d.operand(1), 0, ptx::isSigned(d.type(1)));
  const Field b = scalarField(d.operand(2), 0, ptx::isSigned(d.type(2)));
  const bool negatesProduct = d.operand(1).negated != d.operand(2).negated;
  const bool negatesAddend = d.operand(3).negated;
  const Field result{0, 32, a.isSigned || b.isSigned || negatesProduct || negatesAddend};
  const unsigned shift = d.take("shr7") ? 7 : d.take("shr15") ? 15 : 0;
  define(d, MultiplyAdd{a, b, result, negatesProduct, negatesAddend, d.take("po"), d.take("sat"), shift});
}

}  // namespace

void decodeVideo(Decoder& d) {
  if (d.opcode() == Opcode::Vmad) return decodeMultiplyAdd(d);
  std::string_view name = ptx::factsOf(d.opcode()).spellings;
  const unsigned count = name.ends_with('2') ? 2 : name.ends_with('4') ? 4 : 1;
  if (count > 1) name.remove_suffix(1);
  constexpr std::array<std::string_view, 9> kNames{"vadd", "vsub", "vavrg", "vabsdiff", "vmin",
                                                   "vmax", "vset", "vshl",  "vshr"};
  Video video{.primary = static_cast<Primary>(std::ranges::find(kNames, name) - kNames.begin())};
  const bool compares = video.primary == Primary::Compare;
  if (compares) video.accepted = static_cast<uint8_t>(1 + d.requireOneOf({"lt", "eq", "le", "gt", "ne", "ge"}));
  if (video.primary >= Primary::Left) video.wraps = d.requireOneOf({"clamp", "wrap"}) == 1;
  video.saturates = d.take("sat");
  video.isScalar = count == 1;
  video.secondary = static_cast<Secondary>(d.takeOneOf({"add", "min", "max"}).value_or(3));
  const size_t first = compares ? 0 : 1;
  const std::array signs{ptx::isSigned(d.type(0)), ptx::isSigned(d.type(first)), ptx::isSigned(d.type(first + 1))};
  if (count > 1) {
    addPackedElements(d, video, count, signs);
  } else {
    video.elements[video.count++] = {scalarField(d.operand(1), 0, signs[1]), scalarField(d.operand(2), 32, signs[2]),
                                     scalarField(d.operand(0), 0, signs[0])};
  }
  emitLanewise(d, destinationAs<uint32_t>(d), video, sourceAs<uint32_t>(d, 1), sourceAs<uint32_t>(d, 2),
               d.operandCount() > 3 ? sourceAs<uint32_t>(d, 3) : d.constant(0, Width::Word));
}

}  // namespace cudaemu::emulator
