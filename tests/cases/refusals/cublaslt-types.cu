// The types, layouts, epilogues and alignments that cuBLASLt takes. `.` is success, `v` an invalid value and `n` not supported.
// expect: output api-misuse
// flags: -lcublasLt -lcuda
#include <cublasLt.h>

#include "probe.h"

static cudaDataType typeOf(char letter) {
  const cudaDataType types[] = {CUDA_R_16F, CUDA_R_16BF, CUDA_R_32F, CUDA_R_64F, CUDA_C_32F, CUDA_C_64F, CUDA_R_8I, CUDA_R_32I, CUDA_R_8F_E4M3, CUDA_R_8F_E5M2};
  return types[std::string("hbsdczij45").find(letter)];
}
static char letterOf(cublasStatus_t status) {
  if (cudaGetLastError(), cudaDeviceSynchronize() != cudaSuccess) return '!';
  return status == CUBLAS_STATUS_SUCCESS ? '.' : status == CUBLAS_STATUS_INVALID_VALUE ? 'v' : status == CUBLAS_STATUS_NOT_SUPPORTED ? 'n' : 'A' + status;
}
static cublasLtHandle_t lt;
static char* memory[8];

struct Product {
  std::string types;  // Of A, B, C, D and the scalars.
  int compute = CUBLAS_COMPUTE_32F;
  int transposes = 1, byRows = 0;  // A bit for each matrix.
  int m = 32, n = 32, k = 32, lda = 64, ldb = 64, ldc = 64, ldd = 64, a = 0, b = 0, c = 0, d = 0, stride = 4096, batches = 1, workspace = 0;
  int epilogue = CUBLASLT_EPILOGUE_DEFAULT, pointer = 0;
  char bias = 0;
  bool isInPlace = false, asksHeuristic = false;

  char run() const {
    cublasLtMatmulDescOpaque_t product;
    cublasLtMatmulDescInit(&product, (cublasComputeType_t)compute, typeOf(types[4]));
    const auto set = [&](int attribute, auto value) { cublasLtMatmulDescSetAttribute(&product, (cublasLtMatmulDescAttributes_t)attribute, &value, sizeof value); };
    set(CUBLASLT_MATMUL_DESC_TRANSA, transposes & 1), set(CUBLASLT_MATMUL_DESC_TRANSB, transposes >> 1), set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
    if (epilogue & (4 | 16 | 256 | 512)) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, memory[4]);
    if (epilogue & 128) set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, memory[5]), set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, int64_t{128});
    if (bias) set(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, typeOf(bias));
    if (pointer) set(pointer, memory[6]);
    cublasLtMatrixLayoutOpaque_t layouts[4];
    const int sizes[4][3] = {{m, k, lda}, {k, n, ldb}, {m, n, ldc}, {m, n, ldd}};
    for (int i = 0; i < 4; ++i) {
      const int flips = transposes >> i & 1, order = byRows >> i & 1;
      const int64_t step = stride;
      cublasLtMatrixLayoutInit(layouts + i, typeOf(types[i]), sizes[i][flips], sizes[i][!flips], sizes[i][2]);
      cublasLtMatrixLayoutSetAttribute(layouts + i, CUBLASLT_MATRIX_LAYOUT_ORDER, &order, 4);
      cublasLtMatrixLayoutSetAttribute(layouts + i, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batches, 4);
      if (batches > 1) cublasLtMatrixLayoutSetAttribute(layouts + i, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &step, 8);
    }
    if (asksHeuristic) {
      cublasLtMatmulPreferenceOpaque_t preference;
      cublasLtMatmulPreferenceInit(&preference);
      const size_t room = 32 << 20;
      cublasLtMatmulPreferenceSetAttribute(&preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &room, 8);
      cublasLtMatmulHeuristicResult_t result;
      int count = 0;
      const char letter = letterOf(cublasLtMatmulAlgoGetHeuristic(lt, &product, layouts, layouts + 1, layouts + 2, layouts + 3, &preference, 1, &result, &count));
      return letter == '.' && count == 0 ? '0' : letter;
    }
    alignas(16) const char scalar[16] = {1, 1, 1, 1, 1, 1, 1, 1};
    const auto at = [&](int i, int elements) { return memory[i] + elements * (strchr("i45", types[i]) ? 1 : strchr("hb", types[i]) ? 2 : strchr("sj", types[i]) ? 4 : types[i] == 'z' ? 16 : 8); };
    return letterOf(cublasLtMatmul(lt, &product, scalar, at(0, a), layouts, at(1, b), layouts + 1, scalar, isInPlace ? at(3, d) : at(2, c), layouts + 2, at(3, d), layouts + 3, nullptr,
                                   memory[7] + workspace, 32 << 20, 0));
  }
  template <class T, class V>
  Product with(T Product::*field, V value) const {
    Product changed = *this;
    changed.*field = value;
    return changed;
  }
};

int main() {
  cublasLtCreate(&lt);
  for (char*& each : memory) each = zeroed(&each == memory + 7 ? 33 << 20 : 1 << 18);
  const std::string all = "hbsdczij45";
  for (const auto [compute, scale] : {std::pair{64, 'h'}, {65, 'h'}, {68, 's'}, {69, 's'}, {70, 'd'}, {70, 'z'}, {72, 's'}, {72, 'j'}}) {
    printf("compute %d, scalars %c:", compute, scale);
    for (const char in : all) {
      printf(" %c ", in);
      for (const char out : all) putchar(Product{{in, in, out, out, scale}, compute}.run());
    }
    printf("\n");
  }
  for (const char* factors : {"44", "45", "54", "55", "hh", "ss", "hb", "4h", "hs"}) {
    printf("%s, each C and D:", factors);
    for (const char c : std::string("hbs45")) {
      printf(" %c ", c);
      for (const char d : std::string("hbs45")) putchar(Product{std::string(factors) + c + d + 's'}.run());
    }
    printf("\n");
  }
  const Product kinds[] = {{"hhhhh", 64}, {"hhhhs"}, {"bbsss"}, {"sssss", 77}, {"ddddd", 70}, {"ccccc"}, {"iisss"},
                           {"iijjj", 72}, {"iiiis", 72}, {"44bbs"}, {"44sss"}, {"45b5s"}};
  for (const Product& each : kinds) {
    const Product kind = each.with(&Product::asksHeuristic, each.types[0] == '4');  // FP8 is only asked about.
    const auto row = [&](const char* label, int Product::*field, std::vector<int> values, const Product& base) {
      printf(" %s ", label);
      for (const int value : values) putchar(base.with(field, value).run());
    };
    const auto begin = [&](const char* what) { printf("%s %d, %s:", kind.types.c_str(), kind.compute, what); };
    begin("layouts");
    for (int transposes = 0; transposes < 4; ++transposes)
      row(transposes == 0 ? "NN" : transposes == 1 ? "TN" : transposes == 2 ? "NT" : "TT", &Product::byRows, {0, 1, 2, 3, 4, 8, 12, 13, 14, 15}, kind.with(&Product::transposes, transposes));
    printf("\n"), begin("plus 1, 2, 4, 8");
    const std::pair<const char*, int Product::*> fields[] = {{"m", &Product::m}, {"n", &Product::n}, {"k", &Product::k}, {"lda", &Product::lda}, {"ldb", &Product::ldb}, {"ldc", &Product::ldc},
                                                             {"ldd", &Product::ldd}, {"A", &Product::a}, {"B", &Product::b}};
    for (const auto& [name, field] : fields)  // A GPU faults on a misaligned result of integers.
      if (kind.compute != 72 || field != &Product::ldd) row(name, field, {kind.*field + 1, kind.*field + 2, kind.*field + 4, kind.*field + 8}, kind);
    if (kind.types[0] != 'i') row("C and D", &Product::d, {1, 2, 4, 8}, kind.with(&Product::isInPlace, kind.types[2] == kind.types[3]));
    row("TT", &Product::n, {33}, kind.with(&Product::transposes, 3));
    row("stride", &Product::stride, {4097, 4098, 4100, 4104}, kind.with(&Product::batches, 2));
    printf("\n"), begin("epilogues");
    const std::vector<int> epilogues{2, 4, 6, 32, 36, 130, 134, 136, 152, 160, 164, 192, 208, 256, 512};
    for (int transposes = 0; transposes < 3; ++transposes) row(transposes == 0 ? "NN" : transposes == 1 ? "TN" : "NT", &Product::epilogue, epilogues, kind.with(&Product::transposes, transposes));
    row("by rows", &Product::epilogue, {2, 4, 32}, kind.with(&Product::byRows, 15).with(&Product::transposes, 2));
    printf("\n"), begin("options"), printf(" bias ");
    for (const char bias : std::string("hbsdj4")) putchar(kind.with(&Product::epilogue, 4).with(&Product::bias, bias).run());
    row("pointers", &Product::pointer, {17, 18, 19, 20, 21, 8}, kind);
    row("workspace", &Product::workspace, {4, 16, 128}, kind);
    row("in place", &Product::ldc, {64, 128}, kind.with(&Product::isInPlace, true));
    row("scalars", &Product::pointer, {0}, kind.with(&Product::types, kind.types.substr(0, 4) + (kind.types[4] == 'd' ? 's' : 'd')));
    row("relu and bias", &Product::pointer, {8}, kind.with(&Product::epilogue, 2));
    const Product asking = kind.with(&Product::asksHeuristic, true);
    row("heuristic", &Product::transposes, {0, 1, 2, 3}, asking), row("", &Product::k, {36, 48}, asking), row("", &Product::lda, {65, 68, 8}, asking), row("", &Product::pointer, {17, 20, 8}, asking);
    printf("\n");
  }
  show("afterwards", cudaDeviceSynchronize());
}
