#include "ocelot_like/libraries/cublas/block_scales.h"

#include <cstring>

#include "emulator/common/narrow_floats.h"
#include "emulator/common/ue8m0.h"
#include "ocelot_like/libraries/cublas/handles.h"

namespace cudaemu::cublas {

using emulator::kE2m1;
using emulator::kE4m3;
using emulator::Rounding;

BlockScales::BlockScales(int64_t mode, int inner, int outer)
    : isOfFp4_(mode == CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3), inner_(inner), outer_(outer) {}

void BlockScales::shape(Call& c, std::string_view name, Use use) const {
  Argument& scales = c.array(name, bytes(), 1, bytes(), use);
  scales.stored = scales.working = {'u'};
  scales.stride = bytes();
}

/// A tile has four scales for each of 128 lines, in 32 rows of 16 bytes.
int64_t BlockScales::placeOf(int inner, int outer) const {
  const int64_t block = inner / blockLength();
  const int64_t line = outer % 128;
  return (outer / 128 * tilesAcross() + block / 4) * 512 + line % 32 * 16 + line / 32 * 4 + block % 4;
}

double BlockScales::valueOf(double code) const {
  const auto bits = static_cast<uint32_t>(code);
  return isOfFp4_ ? kE4m3.widen(bits & 0x7f) : emulator::widenUe8m0(bits);
}

void BlockScales::dequantise(const Matrix& to, const Matrix& values, bool isInnerByRows, const Matrix& scales) const {
  for (int outer = 0; outer < outer_; ++outer) {
    for (int inner = 0; inner < inner_; ++inner) {
      const Number value = isOfFp4_
                               ? kE2m1.widen(static_cast<uint32_t>(values(inner / 2, outer).real()) >> inner % 2 * 4)
                           : isInnerByRows ? values(outer, inner)
                                           : values(inner, outer);
      to.set(inner, outer, value * valueOf(scales(placeOf(inner, outer)).real()));
    }
  }
}

void BlockScales::quantise(const Matrix& values, const Matrix& scales, const Matrix& from, double factor) const {
  std::memset(scales.base, 0, static_cast<size_t>(bytes()));
  for (int outer = 0; outer < outer_; ++outer) {
    const auto at = [&](int inner) { return static_cast<float>(from(inner, outer).real() * factor); };
    for (int first = 0; first < inner_; first += blockLength()) {
      const int end = std::min(first + blockLength(), inner_);
      float largest = 0;
      for (int inner = first; inner < end; ++inner) largest = std::max(largest, std::abs(at(inner)));
      const uint32_t code =
          isOfFp4_ ? kE4m3.narrow(largest / 6, Rounding::Nearest, true)
                   : emulator::narrowToUe8m0(largest / (values.type.letter == '4' ? 448 : 57344), true, true);
      scales.set(placeOf(first, outer), 0, code);
      const float reciprocal = valueOf(code) == 0 ? 0 : 1 / static_cast<float>(valueOf(code));
      const auto fp4At = [&](int inner) { return kE2m1.narrow(at(inner) * reciprocal, Rounding::Nearest, true); };
      for (int inner = first; inner < end; inner += isOfFp4_ ? 2 : 1) {
        isOfFp4_ ? values.set(inner / 2, outer, fp4At(inner) | fp4At(inner + 1) << 4)
                 : values.set(inner, outer, at(inner) * reciprocal);
      }
    }
  }
}

}  // namespace cudaemu::cublas
