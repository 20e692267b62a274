#pragma once

#include "ocelot_like/cublas/routine.h"

// The parameters are cuBLAS's, with any element type and enumerations as `int`.

namespace cudaemu::cublas {

using In = const void*;
using Out = void*;

Status create(void** handle);
Status destroy(void* handle);
Status getVersion(void* handle, int* version);
Status setStream(void* handle, cudaStream_t stream);
Status getStream(void* handle, cudaStream_t* stream);
Status setMode(void* handle, int mode);
Status getMode(void* handle, int* mode);
Status setWorkspace(void* handle, Out workspace, size_t size);
Status transferMatrix(Int rows, Int columns, Int size, In from, Int fromLeading, Out to, Int toLeading,
                      cudaStream_t stream);
Status transferVector(Int n, Int size, In from, Int fromStep, Out to, Int toStep, cudaStream_t stream);
Status axpy(void* handle, Int n, In alpha, In x, Int incx, Out y, Int incy);
Status scal(void* handle, Int n, In alpha, Out x, Int incx);
Status copyOrSwap(void* handle, Int n, Out x, Int incx, Out y, Int incy);
Status dot(void* handle, Int n, In x, Int incx, In y, Int incy, Out result);
Status reduce(void* handle, Int n, In x, Int incx, Out result);
Status gemv(void* handle, int trans, Int m, Int n, In alpha, In a, Int lda, In x, Int incx, In beta, Out y, Int incy);
Status symv(void* handle, int uplo, Int n, In alpha, In a, Int lda, In x, Int incx, In beta, Out y, Int incy);
Status trmv(void* handle, int uplo, int trans, int diag, Int n, In a, Int lda, Out x, Int incx);
Status ger(void* handle, Int m, Int n, In alpha, In x, Int incx, In y, Int incy, Out a, Int lda);
Status symm(void* handle, int side, int uplo, Int m, Int n, In alpha, In a, Int lda, In b, Int ldb, In beta, Out c,
            Int ldc);
Status syrk(void* handle, int uplo, int trans, Int n, Int k, In alpha, In a, Int lda, In beta, Out c, Int ldc);
Status trsm(void* handle, int side, int uplo, int trans, int diag, Int m, Int n, In alpha, In a, Int lda, Out b,
            Int ldb);
Status gemmStridedBatched(void* handle, int transa, int transb, Int m, Int n, Int k, In alpha, In a, Int lda,
                          int64_t strideA, In b, Int ldb, int64_t strideB, In beta, Out c, Int ldc, int64_t strideC,
                          Int count);
Status gemm(void* handle, int transa, int transb, Int m, Int n, Int k, In alpha, In a, Int lda, In b, Int ldb, In beta,
            Out c, Int ldc);
Status gemmBatched(void* handle, int transa, int transb, Int m, Int n, Int k, In alpha, In as, Int lda, In bs, Int ldb,
                   In beta, In cs, Int ldc, Int count);
Status gemmStridedBatchedEx(void* handle, int transa, int transb, Int m, Int n, Int k, In alpha, In a, int typeA,
                            Int lda, int64_t strideA, In b, int typeB, Int ldb, int64_t strideB, In beta, Out c,
                            int typeC, Int ldc, int64_t strideC, Int count, int computeType);
Status gemmEx(void* handle, int transa, int transb, Int m, Int n, Int k, In alpha, In a, int typeA, Int lda, In b,
              int typeB, Int ldb, In beta, Out c, int typeC, Int ldc, int computeType);
Status geam(void* handle, int transa, int transb, Int m, Int n, In alpha, In a, Int lda, In beta, In b, Int ldb, Out c,
            Int ldc);

}  // namespace cudaemu::cublas
