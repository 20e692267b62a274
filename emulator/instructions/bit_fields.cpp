// Bit fields, byte permutes and look-up logic (PTX ISA 9.7.1, 9.7.8 and 9.7.9).

#include "emulator/instructions/families.h"
#include "emulator/instructions/lanewise.h"

namespace cudaemu::emulator {
namespace {

using ptx::Opcode;

template <class T>
constexpr uint32_t kBits = 8 * sizeof(T);

/// The low `count` bits, however large `count` is.
template <class T>
T lowMask(uint32_t count) {
  return count < kBits<T> ? ~(~T{0} << T{count % kBits<T>}) : ~T{0};
}

/// An H100 takes a position or length modulo 256 only in the 32-bit forms.
template <class T>
uint32_t fieldOperand(uint32_t value) {
  return sizeof(T) == 4 ? value & 0xff : value < 0xff ? value : 0xff;
}

template <class T>
void decodeExtract(Decoder& d) {
  define(d, [extends = ptx::isSigned(d.type()) ? T{1} : T{0}](T a, uint32_t b, uint32_t c) {
    const uint32_t position = fieldOperand<T>(b);
    const uint32_t length = fieldOperand<T>(c);
    const uint32_t end = position + length < kBits<T> ? position + length : kBits<T>;
    const T field = position < end ? lowMask<T>(end - position) : 0;
    const T sign = length == 0 ? 0 : a >> T{(end - 1) % kBits<T>} & extends;
    return (a >> T{position % kBits<T>} & field) | ((0 - sign) & ~field);
  });
}

template <class T>
T insert(T field, T base, uint32_t c, uint32_t d) {
  const uint32_t position = fieldOperand<T>(c);
  const T mask = lowMask<T>(position + fieldOperand<T>(d)) & ~lowMask<T>(position);
  return (base & ~mask) | (field << T{position % kBits<T>} & mask);
}

template <class T>
void decodeFind(Decoder& d) {
  define(d, [isSigned = ptx::isSigned(d.type()), givesShift = d.take("shiftamt")](T a) {
    if (isSigned && a >> (kBits<T> - 1) != 0) a = ~a;
    const auto zeros = static_cast<uint32_t>(std::countl_zero(a));
    return a == 0 ? ~0U : givesShift ? zeros : kBits<T> - 1 - zeros;
  });
}

uint32_t reverse(uint32_t a) {
  a = (a & 0x55555555) << 1 | (a >> 1 & 0x55555555);
  a = (a & 0x33333333) << 2 | (a >> 2 & 0x33333333);
  return __builtin_bswap32((a & 0x0f0f0f0f) << 4 | (a >> 4 & 0x0f0f0f0f));
}

[[gnu::noinline]] uint32_t findNthSet(uint32_t mask, uint32_t base, int32_t offset) {
  if (offset == 0) return base < 32 && hasLane(mask, base) ? base : ~0U;
  const int32_t direction = offset > 0 ? 1 : -1;
  for (uint32_t position = base; position < 32; position += static_cast<uint32_t>(direction)) {
    if (hasLane(mask, position)) offset -= direction;
    if (offset == 0) return position;
  }
  return ~0U;
}

/// What `.clamp` or `.wrap` leaves of a count, as a mask for it.
uint32_t takeCountMask(Decoder& d) { return d.requireOneOf({"clamp", "wrap"}) == 0 ? ~0U : 31; }

void decodeExtend(Decoder& d) {
  define(d, [extends = ptx::isSigned(d.type()) ? ~0U : 0, countMask = takeCountMask(d)](uint32_t a, uint32_t b) {
    const auto kept = lowMask<uint32_t>(b & countMask);
    const uint32_t sign = (kept ^ kept >> 1) & extends;
    return ((a & kept) ^ sign) - sign;
  });
}

void decodeMask(Decoder& d) {
  define(d, [countMask = takeCountMask(d)](uint32_t start, uint32_t width) {
    return (start & countMask) < 32 ? lowMask<uint32_t>(width & countMask) << start % 32 : 0;
  });
}

uint32_t permute(uint32_t a, uint32_t b, uint32_t selectors) {
  uint32_t result = 0;
  for (unsigned n = 0; n < 4; ++n) {
    const uint32_t selector = selectors >> 4 * n;
    const uint32_t byte = ((selector & 4) != 0 ? b : a) >> 8 * (selector & 3) & 0xff;
    result |= ((selector & 8) != 0 ? (byte >> 7) * 0xff : byte) << 8 * n;
  }
  return result;
}

void decodePermute(Decoder& d) {
  Slot selectors = sourceAs<uint32_t>(d, 3);
  if (const auto mode = d.takeOneOf({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"})) {
    // Each mode is four ordinary selectors, among which the operand's low two bits choose.
    constexpr std::array<uint64_t, 6> kModes{0x6543'5432'4321'3210, 0x0123'7012'6701'5670, 0x3333'2222'1111'0000,
                                             0x3333'3222'3211'3210, 0x3210'2210'1110'0000, 0x3232'1010'3232'1010};
    selectors =
        step(d, [all = kModes[*mode]](uint32_t c) { return static_cast<uint32_t>(all >> c % 4 * 16); }, selectors);
  }
  emitLanewise(
      d, destinationAs<uint32_t>(d), [](uint32_t a, uint32_t b, uint32_t c) { return permute(a, b, c); },
      sourceAs<uint32_t>(d, 1), sourceAs<uint32_t>(d, 2), selectors);
}

void decodeLookUp(Decoder& d) {
  std::array<uint32_t, 8> rows{};
  for (unsigned n = 0; n < rows.size(); ++n) rows[n] = (d.integer(4) >> n & 1) != 0 ? ~0U : 0;
  const auto meaning = [rows](uint32_t a, uint32_t b, uint32_t c) {
    const auto choose = [](uint32_t by, uint32_t clear, uint32_t set) { return clear ^ ((clear ^ set) & by); };
    return choose(a, choose(b, choose(c, rows[0], rows[1]), choose(c, rows[2], rows[3])),
                  choose(b, choose(c, rows[4], rows[5]), choose(c, rows[6], rows[7])));
  };
  const std::optional<unsigned> isOr = d.takeOneOf({"and", "or"});
  const auto results = d.elements(0, isOr ? 2 : 1);
  const Slot result = d.destination(results[0], ptx::Type::B32);
  emitLanewise(d, result, meaning, sourceAs<uint32_t>(d, 1), sourceAs<uint32_t>(d, 2), sourceAs<uint32_t>(d, 3));
  if (!isOr) return;
  emitLanewise(
      d, d.destination(results[1], ptx::Type::Pred),
      [isOr = *isOr != 0](uint32_t a, bool q) { return isOr ? a != 0 || q : a != 0 && q; }, result,
      sourceAs<bool>(d, 5));
}

}  // namespace

void decodeBitField(Decoder& d) {
  const ptx::Type type = d.type();
  switch (d.opcode()) {
    case Opcode::Bfe: return withLane(type, [&]<class T>() { decodeExtract<T>(d); });
    case Opcode::Bfi:
      return withLane(
          type, [&]<class T>() { define(d, [](T a, T b, uint32_t at, uint32_t n) { return insert(a, b, at, n); }); });
    case Opcode::Bfind: return withLane(type, [&]<class T>() { decodeFind<T>(d); });
    case Opcode::Brev:
      if (ptx::bitsOf(type) == 32) return define(d, [](uint32_t a) { return reverse(a); });
      return define(d, [](uint64_t a) {
        return uint64_t{reverse(static_cast<uint32_t>(a))} << 32 | reverse(static_cast<uint32_t>(a >> 32));
      });
    case Opcode::Fns: return define(d, [](uint32_t a, uint32_t b, int32_t c) { return findNthSet(a, b, c); });
    case Opcode::Szext: return decodeExtend(d);
    case Opcode::Bmsk: return decodeMask(d);
    case Opcode::Prmt: return decodePermute(d);
    case Opcode::Lop3: return decodeLookUp(d);
    default: Decoder::unsupported();
  }
}

}  // namespace cudaemu::emulator
