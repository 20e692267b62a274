#pragma once

#include "ocelot_like/libraries/common/factorisations.h"
#include "ocelot_like/libraries/cublas/handles.h"

namespace cudaemu::cublas {

// They are in routines.cpp and extensions.cpp.
Describe axpy, scal, copy, dot, reduce, rot, rotg, rotmg, gemv, symv, trmv, ger;
Describe gemm, groupedGemm, symm, syrk, syrkx, trmm, trsm, geam, dgmm, pack;
Describe batchedGetrf, invert, gels;

namespace families {

using namespace parameters;

// clang-format off
inline constexpr Family kAxpy{axpy, n, alpha, x, incx, y, incy};
inline constexpr Family kAxpyEx{axpy, n, alpha, typeOf(alpha), x, typeOf(x), incx, y, typeOf(y), incy, executionType};
inline constexpr Family kScal{scal, n, alpha, x, incx};
inline constexpr Family kRealScal{scal, n, real(alpha), x, incx};
inline constexpr Family kScalEx{scal, n, alpha, typeOf(alpha), x, typeOf(x), incx, executionType};
inline constexpr Family kCopy{copy, n, x, incx, y, incy};
inline constexpr Family kCopyEx{copy, n, x, typeOf(x), incx, y, typeOf(y), incy};
inline constexpr Family kDot{dot, n, x, incx, y, incy, result};
inline constexpr Family kDotEx{dot, n, x, typeOf(x), incx, y, typeOf(y), incy, result, typeOf(result), executionType};
inline constexpr Family kReduce{reduce, n, x, incx, real(result)};
inline constexpr Family kReduceEx{reduce, n, x, typeOf(x), incx, real(result), typeOf(result), executionType};
inline constexpr Family kIndexEx{reduce, n, x, typeOf(x), incx, result};
inline constexpr Family kRot{rot, n, x, incx, y, incy, real(c), s};
inline constexpr Family kRealRot{rot, n, x, incx, y, incy, real(c), real(s)};
inline constexpr Family kRotEx{rot, n, x, typeOf(x), incx, y, typeOf(y), incy, real(c), s, typeOf(c, s), executionType};
inline constexpr Family kRotm{rot, n, x, incx, y, incy, param};
inline constexpr Family kRotmEx{rot, n, x, typeOf(x), incx, y, typeOf(y), incy, param, typeOf(param), executionType};
inline constexpr Family kRotg{rotg, a, b, real(c), s};
inline constexpr Family kRotgEx{rotg, a, b, typeOf(a, b), real(c), s, typeOf(c, s), executionType};
inline constexpr Family kRotmg{rotmg, d1, d2, x1, y1, param};
inline constexpr Family kRotmgEx{rotmg, d1, typeOf(d1), d2, typeOf(d2), x1, typeOf(x1), y1, typeOf(y1), param,
    typeOf(param), executionType};
inline constexpr Family kGemv{gemv, trans, m, n, alpha, A, lda, x, incx, beta, y, incy};
inline constexpr Family kGemvBatched{gemv, trans, m, n, alpha, A, lda, x, incx, beta, y, incy, batchCount};
inline constexpr Family kGemvStridedBatched{gemv, trans, m, n, alpha, A, lda, strideA, x, incx, stridex, beta, y,
    incy, stridey, batchCount};
inline constexpr Family kGbmv{gemv, trans, m, n, kl, ku, alpha, A, lda, x, incx, beta, y, incy};
inline constexpr Family kSymv{symv, uplo, n, alpha, A, lda, x, incx, beta, y, incy};
inline constexpr Family kSbmv{symv, uplo, n, k, alpha, A, lda, x, incx, beta, y, incy};
inline constexpr Family kSpmv{symv, uplo, n, alpha, AP, x, incx, beta, y, incy};
inline constexpr Family kTrmv{trmv, uplo, trans, diag, n, A, lda, x, incx};
inline constexpr Family kTbmv{trmv, uplo, trans, diag, n, k, A, lda, x, incx};
inline constexpr Family kTpmv{trmv, uplo, trans, diag, n, AP, x, incx};
inline constexpr Family kGer{ger, m, n, alpha, x, incx, y, incy, A, lda};
inline constexpr Family kSyr{ger, uplo, n, alpha, x, incx, A, lda};
inline constexpr Family kHer{ger, uplo, n, real(alpha), x, incx, A, lda};
inline constexpr Family kSpr{ger, uplo, n, real(alpha), x, incx, AP};
inline constexpr Family kSyr2{ger, uplo, n, alpha, x, incx, y, incy, A, lda};
inline constexpr Family kSpr2{ger, uplo, n, alpha, x, incx, y, incy, AP};
inline constexpr Family kGemm{gemm, transa, transb, m, n, k, alpha, A, lda, B, ldb, beta, C, ldc};
inline constexpr Family kGemmBatched{gemm, transa, transb, m, n, k, alpha, A, lda, B, ldb, beta, C, ldc, batchCount};
inline constexpr Family kGemmStridedBatched{gemm, transa, transb, m, n, k, alpha, A, lda, strideA, B, ldb, strideB,
    beta, C, ldc, strideC, batchCount};
inline constexpr Family kGemmGroupedBatched{groupedGemm, transa, transb, m, n, k, alpha, A, lda, B, ldb, beta, C, ldc,
    groupCount, batchCount};
inline constexpr Family kSingleGemmEx{gemm, transa, transb, m, n, k, alpha, A, typeOf(A), lda, B, typeOf(B), ldb,
    beta, C, typeOf(C), ldc};
inline constexpr Family kGemmEx{gemm, transa, transb, m, n, k, alpha, A, typeOf(A), lda, B, typeOf(B), ldb, beta, C,
    typeOf(C), ldc, computeType, algo};
inline constexpr Family kGemmBatchedEx{gemm, transa, transb, m, n, k, alpha, A, typeOf(A), lda, B, typeOf(B), ldb,
    beta, C, typeOf(C), ldc, batchCount, computeType, algo};
inline constexpr Family kGemmStridedBatchedEx{gemm, transa, transb, m, n, k, alpha, A, typeOf(A), lda, strideA, B,
    typeOf(B), ldb, strideB, beta, C, typeOf(C), ldc, strideC, batchCount, computeType, algo};
inline constexpr Family kGemmGroupedBatchedEx{groupedGemm, transa, transb, m, n, k, alpha, A, typeOf(A), lda, B,
    typeOf(B), ldb, beta, C, typeOf(C), ldc, groupCount, batchCount, computeType};
inline constexpr Family kSymm{symm, side, uplo, m, n, alpha, A, lda, B, ldb, beta, C, ldc};
inline constexpr Family kSyrk{syrk, uplo, trans, n, k, alpha, A, lda, beta, C, ldc};
inline constexpr Family kSyrkEx{syrk, uplo, trans, n, k, alpha, A, typeOf(A), lda, beta, C, typeOf(C), ldc};
inline constexpr Family kHerk{syrk, uplo, trans, n, k, real(alpha), A, lda, real(beta), C, ldc};
inline constexpr Family kHerkEx{syrk, uplo, trans, n, k, real(alpha), A, typeOf(A), lda, real(beta), C, typeOf(C), ldc};
inline constexpr Family kSyr2k{syrk, uplo, trans, n, k, alpha, A, lda, B, ldb, beta, C, ldc};
inline constexpr Family kHer2k{syrk, uplo, trans, n, k, alpha, A, lda, B, ldb, real(beta), C, ldc};
inline constexpr Family kSyrkx{syrkx, uplo, trans, n, k, alpha, A, lda, B, ldb, beta, C, ldc};
inline constexpr Family kHerkx{syrkx, uplo, trans, n, k, alpha, A, lda, B, ldb, real(beta), C, ldc};
inline constexpr Family kTrmm{trmm, side, uplo, trans, diag, m, n, alpha, A, lda, B, ldb, C, ldc};
inline constexpr Family kTrsm{trsm, side, uplo, trans, diag, m, n, alpha, A, lda, B, ldb};
inline constexpr Family kTrsmBatched{trsm, side, uplo, trans, diag, m, n, alpha, A, lda, B, ldb, batchCount};
inline constexpr Family kGeam{geam, transa, transb, m, n, alpha, A, lda, beta, B, ldb, C, ldc};
inline constexpr Family kDgmm{dgmm, side, m, n, A, lda, x, incx, C, ldc};
inline constexpr Family kTpttr{pack, uplo, n, AP, A, lda};
inline constexpr Family kTrttp{pack, uplo, n, A, lda, AP};
inline constexpr Family kGetrfBatched{batchedGetrf, n, A, lda, pivots, info, batchCount};
inline constexpr Family kGetrsBatched{getrs, trans, n, nrhs, A, lda, pivots, B, ldb, hostInfo, batchCount};
inline constexpr Family kGetriBatched{invert, n, A, lda, pivots, C, ldc, info, batchCount};
inline constexpr Family kMatinvBatched{invert, n, A, lda, C, ldc, info, batchCount};
inline constexpr Family kGeqrfBatched{geqrf, m, n, A, lda, tau, hostInfo, batchCount};
inline constexpr Family kGelsBatched{gels, trans, m, n, nrhs, A, lda, C, ldc, hostInfo, info, batchCount};
// clang-format on

}  // namespace families
}  // namespace cudaemu::cublas
