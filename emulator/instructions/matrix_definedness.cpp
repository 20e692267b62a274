// Which elements of a product meet an undefined factor is itself a product, of matrices of zeros and ones. So the
// tensor core works it out, and its layouts and its sparsity are written only once.

#include "emulator/instructions/matrix_definedness.h"

#include <algorithm>

namespace cudaemu::emulator {
namespace {

using ptx::Type;

/// Ones in the place of some of a factor's elements.
class Flags {
 public:
  template <class BitsOf>
  Flags(unsigned count, unsigned width, BitsOf bitsOf) {
    const uint64_t field = lowBitsOf(width);
    for (unsigned n = 0; n < count; ++n) {
      inputs_[n] = &registers_[n];
      for (unsigned lane = 0; lane < kWarpSize; ++lane) {
        const uint32_t bits = bitsOf(n, lane);
        registers_[n][lane] = 0;
        for (unsigned at = 0; bits != 0 && at < 32; at += width)
          registers_[n][lane] |= (bits >> at & field) != 0 ? 1U << at : 0;
      }
    }
  }
  Flags(const Flags&) = delete;
  Flags& operator=(const Flags&) = delete;

  TensorCore::Inputs inputs() const { return inputs_.data(); }

 private:
  std::array<Register, size_t{2} * TensorCore::kMostBlocks> registers_;
  std::array<const Register*, size_t{2} * TensorCore::kMostBlocks> inputs_{};
};

/// An f64 has the place of a tf32.
uint32_t wordOf(const FollowedFactor& factor, unsigned n, unsigned lane) {
  const WideBits bits = factor.undefined.empty() ? 0 : factor.undefined[n][lane].bits;
  return static_cast<uint32_t>(bits | bits >> 32);
}

/// For each element of the result, how many of its terms have an undefined element of A, or else of B.
TensorCore::Accumulators countSpoiltTerms(const FollowedProduct& product, bool ofA) {
  const Multiplication& how = product.how;
  const unsigned width = std::min(ptx::bitsOf(how.a), 32U);
  const Type type = width == 32   ? Type::U32
                    : width == 16 ? Type::U16
                    : width == 8  ? Type::U8
                    : width == 4  ? Type::U4
                                  : Type::B1;
  const Multiplication counting{type, type, Type::S32, Type::S32, how.halves, how.blocks};
  // A zero cancels any integer, but not a NaN.
  const bool cancels = how.d == Type::S32 && !how.xors;
  const auto flagsOf = [&](const FollowedFactor& factor, unsigned count, bool isSuspect) {
    return Flags(count, width, [&](unsigned n, unsigned lane) {
      return wordOf(factor, n, lane) | (isSuspect ? 0 : cancels ? (*factor.values[n])[lane] : ~0U);
    });
  };
  const Flags a = flagsOf(product.a, how.halves * how.blocks / (product.metadata != nullptr ? 2 : 1), ofA);
  const Flags b = flagsOf(product.b, how.blocks, !ofA);
  const std::array zeros{&kZeros, &kZeros, &kZeros, &kZeros};
  TensorCore::Accumulators counts{};
  TensorCore(counting, a.inputs(), product.metadata, product.selector)
      .multiply({counting, b.inputs()}, zeros.data(), counts);
  return counts;
}

/// Something undefined that the four lanes of `group` hold, in every `step`th register from `first`.
const Undefined& culpritIn(std::span<const UndefinedLanes> registers, size_t first, size_t step, unsigned group) {
  static constexpr Undefined kNothing{};
  for (size_t n = first; n < registers.size(); n += step) {
    for (unsigned lane = 4 * group; lane < 4 * group + 4; ++lane) {
      if (registers[n][lane].bits != 0) return registers[n][lane];
    }
  }
  return kNothing;
}

/// Undefined metadata spoils the registers of A whose elements it places.
UndefinedFragment withMetadata(const FollowedProduct& product, const UndefinedLanes& metadata) {
  UndefinedFragment a(product.a.undefined.begin(), product.a.undefined.end());
  a.resize(product.how.blocks);
  for (unsigned n = 0; n < a.size(); ++n) {
    const MetadataField field = metadataFieldOf(product.how, product.selector, n);
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      const Undefined own = metadata[lane / 4 * 4 + field.holder].field(field.first, field.count);
      a[n][lane].merge(own, own.bits == 0 ? 0 : ~0U);
    }
  }
  return a;
}

}  // namespace

UndefinedFragment undefinedIn(const Warp& warp, std::span<const ptx::Operand> registers) {
  UndefinedFragment fragment;
  const auto isUndefined = [&](const ptx::Operand& operand) { return warp.undefined->lanesOf(operand) != 0; };
  if (!warp.holdsUndefined || std::ranges::none_of(registers, isUndefined)) return fragment;
  fragment.reserve(registers.size());
  for (const ptx::Operand& operand : registers) fragment.push_back(warp.undefined->get(operand));
  return fragment;
}

UndefinedFragment undefinedInRows(std::span<const Gap> gaps, bool transposes) {
  UndefinedFragment matrices(gaps.empty() ? 0 : 4);
  for (const Gap& gap : gaps) matrices[gap.lane / 8][gap.lane % 8 * 4 + gap.at / 4] = gap.value;
  for (size_t n = 0; transposes && n < matrices.size(); ++n) matrices[n] = transposed(matrices[n]);
  return matrices;
}

UndefinedLanes transposed(const UndefinedLanes& matrix) {
  UndefinedLanes result{};
  for (unsigned n = 0; n < 64; ++n) {
    const unsigned from = n % 8 * 8 + n / 8;
    const Undefined& word = matrix[from / 2];
    result[n / 2].merge(word, (word.bits >> from % 2 * 16 & 0xffff) << n % 2 * 16);
  }
  return result;
}

void FollowedProduct::follow(Warp& warp) const {
  UndefinedValues& values = *warp.undefined;
  if (metadataOperand != nullptr && values.lanesOf(*metadataOperand) != 0) {
    const UndefinedFragment spoilt = withMetadata(*this, values.get(*metadataOperand));
    return FollowedProduct{how, {a.values, spoilt}, b, c, d, metadata, nullptr, selector}.follow(warp);
  }
  const UndefinedFragment addends = undefinedIn(warp, c);
  if (addends.empty() && a.undefined.empty() && b.undefined.empty()) {
    for (const ptx::Operand& result : d) values.define(result);
    return;
  }
  const TensorCore::Accumulators fromA =
      a.undefined.empty() ? TensorCore::Accumulators{} : countSpoiltTerms(*this, true);
  const TensorCore::Accumulators fromB =
      b.undefined.empty() ? TensorCore::Accumulators{} : countSpoiltTerms(*this, false);
  UndefinedFragment results(d.size());
  for (unsigned n = 0; n < 2 * how.halves; ++n) {
    const WideBits half = WideBits{0xffff} << n % 2 * 16;
    const WideBits own = how.d == Type::F16 ? half : kAllBits;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      Undefined& result = results[how.d == Type::F16 ? n / 2 : n][lane];
      if (!addends.empty()) {
        const Undefined& addend = addends[how.c == Type::F16 ? n / 2 : n][lane];
        if ((addend.bits & (how.c == Type::F16 ? half : kAllBits)) != 0) result.merge(addend, own);
      }
      if (fromA[n][lane] != 0) result.merge(culpritIn(a.undefined, n / 2, how.halves, lane / 4), own);
      if (fromB[n][lane] != 0) result.merge(culpritIn(b.undefined, 0, 1, lane % 4 * 2 + n % 2), own);
      result.origin.isComputed = result.origin.isMultiplied = true;
    }
  }
  for (size_t n = 0; n < d.size(); ++n) values.set(d[n], results[n]);
}

}  // namespace cudaemu::emulator
