#pragma once

#include "ocelot_like/libraries/common/call.h"

namespace cudaemu::cublas {

/// In a call, an FP4 matrix has half as many rows, of bytes that hold two elements each.
inline constexpr libraries::Element kFp4Pair{'u'};

/// cuBLASLt's scales for each 16 elements of FP4 or each 32 of FP8 (cuBLAS 3.1.4.4). The blocks run along a matrix's
/// *inner* dimension, which is K for A and B, and M for D.
class BlockScales {
 public:
  using Matrix = libraries::Problem::Matrix;

  /// `mode` is one of those two `cublasLtMatmulMatrixScale_t`.
  BlockScales(int64_t mode, int inner, int outer);

  /// Gives the call's array of scales its type and its size.
  void shape(libraries::Call& c, std::string_view name, libraries::Use use) const;
  /// Multiplies `values` out, into a matrix whose columns run along the inner dimension.
  void dequantise(const Matrix& to, const Matrix& values, bool isInnerByRows, const Matrix& scales) const;
  /// The reverse, of `from` times `factor`.
  void quantise(const Matrix& values, const Matrix& scales, const Matrix& from, double factor) const;

 private:
  int blockLength() const { return isOfFp4_ ? 16 : 32; }
  int64_t tilesAcross() const { return (inner_ + int64_t{4} * blockLength() - 1) / (int64_t{4} * blockLength()); }
  int64_t bytes() const { return (outer_ + int64_t{127}) / 128 * tilesAcross() * 512; }
  /// Of the scale of an element.
  int64_t placeOf(int inner, int outer) const;
  double valueOf(double code) const;

  bool isOfFp4_;
  int inner_;
  int outer_;
};

}  // namespace cudaemu::cublas
