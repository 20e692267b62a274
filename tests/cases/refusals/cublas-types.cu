// The types and alignments that cuBLAS takes. In a row, `.` is success, `v` an invalid value and `n` not supported.
// The complaints that NVIDIA's library prints are left out of the recording.
// expect: output api-misuse
// flags: -lcublas -lcuda
#include <cublas_v2.h>

#include "probe.h"

static const std::pair<char, cudaDataType> kTypes[] = {{'h', CUDA_R_16F}, {'b', CUDA_R_16BF}, {'s', CUDA_R_32F}, {'d', CUDA_R_64F}, {'c', CUDA_C_32F}, {'z', CUDA_C_64F},
                                                       {'i', CUDA_R_8I},  {'k', CUDA_C_8I},   {'u', CUDA_R_8U},  {'j', CUDA_R_32I}};
static char letterOf(cublasStatus_t status) {
  cudaGetLastError();
  return status == CUBLAS_STATUS_SUCCESS ? '.' : status == CUBLAS_STATUS_INVALID_VALUE ? 'v' : status == CUBLAS_STATUS_NOT_SUPPORTED ? 'n' : 'A' + status;
}
// Lists the words of `count` types that succeed, and says how often each other status came.
static void accepted(const std::string& label, int count, std::function<cublasStatus_t(const cudaDataType*)> call) {
  int total = 1, refused[128]{};
  for (int n = 0; n < count; ++n) total *= std::size(kTypes);
  printf("%s:", label.c_str());
  for (int number = 0; number < total; ++number) {
    cudaDataType types[4];
    char word[5]{};
    for (int n = count - 1, rest = number; n >= 0; --n, rest /= std::size(kTypes)) std::tie(word[n], types[n]) = kTypes[rest % std::size(kTypes)];
    const char letter = letterOf(call(types));
    if (letter == '.') printf(" %s", word);
    ++refused[(int)letter];
  }
  for (int letter = 'A'; letter < 128; ++letter)
    if (refused[letter]) printf("; %c %d", letter, refused[letter]);
  printf("\n");
}
#define ACCEPTED(label, count, ...) accepted(label, count, [&](const cudaDataType* t) { return __VA_ARGS__; })
#define ASK(...) printf("%s: %c\n", #__VA_ARGS__, letterOf(__VA_ARGS__))

int main() {
  cublasHandle_t h;
  cublasCreate(&h);
  char *a = zeroed(1 << 16), *b = zeroed(1 << 16), *c = zeroed(1 << 16);
  alignas(16) char zero[64]{}, result[64]{}, other[64]{};
  const auto N = CUBLAS_OP_N, T = CUBLAS_OP_T;
  for (const int compute : {64, 65, 68, 69, 74, 75, 77, 78, 70, 71, 72, 73}) {
    printf("GemmEx %d:", compute);
    for (const auto& in : kTypes) {
      printf(" %c ", in.first);
      for (const auto& out : kTypes) putchar(letterOf(cublasGemmEx(h, T, N, 16, 16, 16, zero, a, in.second, 16, b, in.second, 16, zero, c, out.second, 16, (cublasComputeType_t)compute, CUBLAS_GEMM_DEFAULT)));
    }
    printf("\n");
  }
  for (const auto compute : {CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32I}) {
    ACCEPTED("GemmEx, all of A B C", 3, cublasGemmEx(h, T, N, 16, 16, 16, zero, a, t[0], 16, b, t[1], 16, zero, c, t[2], 16, compute, CUBLAS_GEMM_DEFAULT));
    ACCEPTED("GemmStridedBatchedEx", 2, cublasGemmStridedBatchedEx(h, T, N, 16, 16, 16, zero, a, t[0], 16, 256, b, t[0], 16, 256, zero, c, t[1], 16, 256, 2, compute, CUBLAS_GEMM_DEFAULT));
  }
  ACCEPTED("SgemmEx", 2, cublasSgemmEx(h, T, N, 16, 16, 16, (float*)zero, a, t[0], 16, b, t[0], 16, (float*)zero, c, t[1], 16));
  ACCEPTED("CgemmEx", 2, cublasCgemmEx(h, T, N, 16, 16, 16, (cuComplex*)zero, a, t[0], 16, b, t[0], 16, (cuComplex*)zero, c, t[1], 16));
  ACCEPTED("AxpyEx", 4, cublasAxpyEx(h, 4, zero, t[0], a, t[1], 1, c, t[2], 1, t[3]));
  ACCEPTED("ScalEx", 3, cublasScalEx(h, 4, zero, t[0], c, t[1], 1, t[2]));
  ACCEPTED("DotEx", 4, cublasDotEx(h, 4, a, t[0], 1, b, t[1], 1, result, t[2], t[3]));
  ACCEPTED("DotcEx", 3, cublasDotcEx(h, 4, a, t[0], 1, b, t[0], 1, result, t[1], t[2]));
  ACCEPTED("Nrm2Ex", 3, cublasNrm2Ex(h, 4, a, t[0], 1, result, t[1], t[2]));
  ACCEPTED("AsumEx", 3, cublasAsumEx(h, 4, a, t[0], 1, result, t[1], t[2]));
  ACCEPTED("IamaxEx", 1, cublasIamaxEx(h, 4, a, t[0], 1, (int*)result));
  ACCEPTED("CopyEx", 2, cublasCopyEx(h, 4, a, t[0], 1, c, t[1], 1));
  ACCEPTED("SwapEx", 2, cublasSwapEx(h, 4, b, t[0], 1, c, t[1], 1));
  ACCEPTED("RotEx", 4, cublasRotEx(h, 4, b, t[0], 1, c, t[1], 1, zero, zero, t[2], t[3]));
  ACCEPTED("RotmEx", 4, cublasRotmEx(h, 4, b, t[0], 1, c, t[1], 1, zero, t[2], t[3]));
  ACCEPTED("RotgEx", 3, cublasRotgEx(h, result, result + 16, t[0], other, other + 16, t[1], t[2]));
  ACCEPTED("GemmEx of nothing", 1, cublasGemmEx(h, T, N, 0, 16, 16, zero, a, t[0], 16, b, t[0], 16, zero, c, t[0], 16, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));

  // 8-bit integers. Each group is for NN, NT, TN and TT.
  struct Shape { int m = 16, n = 16, k = 16, lda = 32, ldb = 32, ldc = 32, a = 0, b = 0, c = 0; };
  const std::pair<const char*, int Shape::*> fields[] = {{"m", &Shape::m}, {"n", &Shape::n}, {"k", &Shape::k}, {"lda", &Shape::lda}, {"ldb", &Shape::ldb}, {"ldc", &Shape::ldc}, {"A", &Shape::a}, {"B", &Shape::b}};
  for (const bool isInteger : {true, false}) {
    const int integer = 1;
    const float real = 1;
    for (const auto& [name, field] : fields) {
      printf("int8 into %s, %s plus 1, 2, 4:", isInteger ? "int32" : "f32", name);
      for (const int more : {1, 2, 4}) {
        Shape s;
        s.*field += more;
        putchar(' ');
        for (int op = 0; op < 4; ++op)
          putchar(letterOf(cublasGemmEx(h, op & 2 ? T : N, op & 1 ? T : N, s.m, s.n, s.k, isInteger ? (void*)&integer : (void*)&real, a + s.a, CUDA_R_8I, s.lda, b + s.b, CUDA_R_8I, s.ldb, zero, c,
                                        isInteger ? CUDA_R_32I : CUDA_R_32F, s.ldc, isInteger ? CUBLAS_COMPUTE_32I : CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT)));
      }
      printf("\n");
    }
  }
  float *x = (float*)a, *y = (float*)c, one = 1;
  for (const int algorithm : {-2, -1, 0, 23, 24, 98, 99, 115, 116, 999})
    printf("algorithm %d: %c\n", algorithm, letterOf(cublasGemmEx(h, N, N, 8, 8, 8, &one, a, CUDA_R_32F, 8, b, CUDA_R_32F, 8, zero, c, CUDA_R_32F, 8, CUBLAS_COMPUTE_32F, (cublasGemmAlgo_t)algorithm)));
  ASK(cublasGemmEx(h, T, N, 16, 16, 16, zero, a, CUDA_R_16F, 16, b, CUDA_R_16F, 16, zero, c, CUDA_R_8F_E4M3, 16, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  ASK(cublasSgemv(h, N, 4, 4, &one, x, 3, x, 1, &one, y, 1));
  ASK(cublasSger(h, 4, 4, &one, x, 0, x, 1, y, 4));
  ASK(cublasSgemm(h, N, N, 4, 4, 4, nullptr, x, 4, x, 4, &one, y, 4));
  ASK(cublasSgemm(h, N, N, 4, 4, 4, &one, x, 4, x, 4, &one, nullptr, 4));
  ASK(cublasSgeam(h, T, N, 4, 4, &one, y, 4, &one, x, 4, y, 4));
  ASK(cublasSetSmCountTarget(h, -1));
  ASK(cublasSetPointerMode(h, (cublasPointerMode_t)2));
  ASK(cublasSetMathMode(h, (cublasMath_t)64));
  ASK(cublasSetVector(4, 4, zero, 0, x, 1));
  show("afterwards", cudaDeviceSynchronize());
}
