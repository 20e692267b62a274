#pragma once

#include "ocelot_like/libraries/common/factorisations.h"
#include "ocelot_like/libraries/cusolver/handles.h"

namespace cudaemu::cusolver {

// They are in factors.cpp and spectra.cpp.
Describe potrf, potrs, invertTriangle, sytrf, sytrs, orgqr, ormqr, syevd, gesvd, gesvdj, gesvda, geev;

/// Makes a finding, and fails, unless that integer is in the range.
void requireWithin(const Call& c, std::string_view name, int64_t least, int64_t most);

namespace families {

using namespace parameters;

// clang-format off
inline constexpr Parameter S{"S", Array, true}, W{"W", Array, true}, U{"U", Array}, V{"V", Array}, VT{"VT", Array},
    lambda{"W", Array}, VL{"VL", Array}, VR{"VR", Array}, work{"work", Array}, meig{"meig", Array},
    residual{"residual", Array};
inline constexpr Parameter ldu{"ldu", Leading}, ldv{"ldv", Leading}, ldvt{"ldvt", Leading}, ldvl{"ldvl", Leading},
    ldvr{"ldvr", Leading};
inline constexpr Parameter strideS{"strideS", Stride}, strideU{"strideU", Stride}, strideV{"strideV", Stride};
inline constexpr Parameter jobz{"jobz", Other}, jobu{"jobu", Other}, jobvt{"jobvt", Other}, jobvl{"jobvl", Other},
    jobvr{"jobvr", Other}, itype{"itype", Other}, range{"range", Other}, vl{"vl", Other}, vu{"vu", Other},
    il{"il", Other}, iu{"iu", Other}, econ{"econ", Other}, rank{"rank", Other}, lwork{"lwork", Other},
    params{"params", Other}, unused{"unused", Other};

/// How the routines with an X end. The host's workspace is not used.
#define X_WORK executionType, work, lwork, unused, unused, info
#define TYPED(array) typeOf(array), array

inline constexpr Family kGetrf{getrf, m, n, A, lda, work, pivots, info};
inline constexpr Family kXgetrf{getrf, params, m, n, TYPED(A), lda, pivots, X_WORK};
inline constexpr Family kGetrs{getrs, trans, n, nrhs, A, lda, pivots, B, ldb, info};
inline constexpr Family kXgetrs{getrs, params, trans, n, nrhs, TYPED(A), lda, pivots, TYPED(B), ldb, info};
inline constexpr Family kPotrf{potrf, uplo, n, A, lda, work, lwork, info};
inline constexpr Family kPotrfBatched{potrf, uplo, n, A, lda, info, batchCount};
inline constexpr Family kXpotrf{potrf, params, uplo, n, TYPED(A), lda, X_WORK};
inline constexpr Family kPotrs{potrs, uplo, n, nrhs, A, lda, B, ldb, info};
inline constexpr Family kPotrsBatched{potrs, uplo, n, nrhs, A, lda, B, ldb, info, batchCount};
inline constexpr Family kXpotrs{potrs, params, uplo, n, nrhs, TYPED(A), lda, TYPED(B), ldb, info};
inline constexpr Family kPotri{invertTriangle, uplo, n, A, lda, work, lwork, info};
inline constexpr Family kXtrtri{invertTriangle, uplo, diag, n, TYPED(A), lda, work, lwork, unused, unused, info};
inline constexpr Family kSytrf{sytrf, uplo, n, A, lda, pivots, work, lwork, info};
inline constexpr Family kXsytrs{sytrs, uplo, n, nrhs, TYPED(A), lda, pivots, TYPED(B), ldb, work, lwork, unused, unused,
    info};
inline constexpr Family kGeqrf{geqrf, m, n, A, lda, tau, work, lwork, info};
inline constexpr Family kXgeqrf{geqrf, params, m, n, TYPED(A), lda, TYPED(tau), X_WORK};
inline constexpr Family kOrgqr{orgqr, m, n, k, A, lda, tau, work, lwork, info};
inline constexpr Family kOrmqr{ormqr, side, trans, m, n, k, A, lda, tau, C, ldc, work, lwork, info};
inline constexpr Family kSyevd{syevd, jobz, uplo, n, A, lda, W, work, lwork, info};
inline constexpr Family kSyevj{syevd, jobz, uplo, n, A, lda, W, work, lwork, info, params};
inline constexpr Family kSyevjBatched{syevd, jobz, uplo, n, A, lda, W, work, lwork, info, params, batchCount};
inline constexpr Family kSyevdx{syevd, jobz, range, uplo, n, A, lda, vl, vu, il, iu, meig, W, work, lwork, info};
inline constexpr Family kXsyevd{syevd, params, jobz, uplo, n, TYPED(A), lda, TYPED(W), X_WORK};
inline constexpr Family kXsyevBatched{syevd, params, jobz, uplo, n, TYPED(A), lda, TYPED(W), X_WORK, batchCount};
inline constexpr Family kXsyevdx{syevd, params, jobz, range, uplo, n, TYPED(A), lda, vl, vu, il, iu, meig, TYPED(W),
    X_WORK};
inline constexpr Family kSygvd{syevd, itype, jobz, uplo, n, A, lda, B, ldb, W, work, lwork, info};
inline constexpr Family kSygvj{syevd, itype, jobz, uplo, n, A, lda, B, ldb, W, work, lwork, info, params};
inline constexpr Family kSygvdx{syevd, itype, jobz, range, uplo, n, A, lda, B, ldb, vl, vu, il, iu, meig, W, work, lwork,
    info};
inline constexpr Family kGesvd{gesvd, jobu, jobvt, m, n, A, lda, S, U, ldu, VT, ldvt, work, lwork, unused, info};
inline constexpr Family kXgesvd{gesvd, params, jobu, jobvt, m, n, TYPED(A), lda, TYPED(S), TYPED(U), ldu, TYPED(VT), ldvt,
    X_WORK};
inline constexpr Family kGesvdj{gesvdj, jobz, econ, m, n, A, lda, S, U, ldu, V, ldv, work, lwork, info, params};
inline constexpr Family kGesvdjBatched{gesvdj, jobz, m, n, A, lda, S, U, ldu, V, ldv, work, lwork, info, params,
    batchCount};
inline constexpr Family kXgesvdp{gesvdj, params, jobz, econ, m, n, TYPED(A), lda, TYPED(S), TYPED(U), ldu, TYPED(V), ldv,
    X_WORK, residual};
inline constexpr Family kGesvdaStridedBatched{gesvda, jobz, rank, m, n, A, lda, strideA, S, strideS, U, ldu, strideU, V,
    ldv, strideV, work, lwork, info, residual, batchCount};
inline constexpr Family kXgeev{geev, params, jobvl, jobvr, n, TYPED(A), lda, TYPED(lambda), TYPED(VL), ldvl, TYPED(VR),
    ldvr, X_WORK};
// clang-format on

#undef X_WORK
#undef TYPED

}  // namespace families
}  // namespace cudaemu::cusolver
