// cuBLASLt's descriptors and its product. Its handle is cuBLAS's.

#include <fmt/core.h>
#include <library_types.h>

#include <algorithm>
#include <cstring>
#include <numbers>
#include <numeric>
#include <utility>

#include "ocelot_like/libraries/cublas/block_scales.h"
#include "ocelot_like/libraries/cublas/routines.h"
#include "ocelot_like/libraries/cublas/support.h"

namespace cudaemu::cublas::lt {

using namespace device;

namespace {

// clang-format off
enum Layout : uint8_t { kType, kOrder, kRows, kColumns, kLeading, kBatchCount, kStride, kPlaneOffset, kBatchMode };
enum Product : uint8_t {
  kComputeType, kScaleType, kPointerMode, kTransA, kTransB, kTransC, kFillMode, kEpilogue, kBias, kBiasStride = 10,
  kAux, kAuxLeading, kAuxStride, kScaleA = 17, kScaleB, kScaleC, kScaleD, kLargestD, kAuxType, kAuxScale, kLargestAux,
  kBiasType = 26, kScaleModeA = 31, kScaleModeB, kScaleModeC, kScaleModeD, kScaleModeAux, kOutScale, kOutScaleMode,
};
/// The bits of `cublasLtEpilogue_t`.
enum Epilogue : uint16_t {
  kRelu = 2, kAddBias = 4, kReluSlope = 8, kBiasGradient = 16, kGelu = 32, kGeluSlope = 64, kUsesAux = 128,
  kSumA = 256, kSumB = 512, kUsesBias = kAddBias | kBiasGradient | kSumA | kSumB,
};
// clang-format on

/// Each kind is its attributes' sizes, by number.
constexpr std::string_view kLayout = "448884884";
constexpr std::string_view kProduct = "444444448088888448888848814000044444848";
constexpr std::string_view kPreference = "4804044444008";
constexpr std::string_view kAlgorithm = "444444422";

constexpr std::array kEpilogues{
    CUBLASLT_EPILOGUE_DEFAULT,     CUBLASLT_EPILOGUE_RELU,          CUBLASLT_EPILOGUE_BIAS,
    CUBLASLT_EPILOGUE_RELU_BIAS,   CUBLASLT_EPILOGUE_GELU,          CUBLASLT_EPILOGUE_GELU_BIAS,
    CUBLASLT_EPILOGUE_RELU_AUX,    CUBLASLT_EPILOGUE_RELU_AUX_BIAS, CUBLASLT_EPILOGUE_DRELU,
    CUBLASLT_EPILOGUE_DRELU_BGRAD, CUBLASLT_EPILOGUE_GELU_AUX,      CUBLASLT_EPILOGUE_GELU_AUX_BIAS,
    CUBLASLT_EPILOGUE_DGELU,       CUBLASLT_EPILOGUE_DGELU_BGRAD,   CUBLASLT_EPILOGUE_BGRADA,
    CUBLASLT_EPILOGUE_BGRADB};

struct Descriptor {
  std::string_view kind;
  std::array<int64_t, kProduct.size()> values{};

  int64_t operator[](size_t attribute) const { return values[attribute]; }
};

/// The memory of one that the library allocated. Others lie in the program's own.
struct Created : Object {
  cublasLtMatmulDescOpaque_t bytes{};  ///< The largest kind.
};

// A program may copy a descriptor, so all of it lies in its opaque bytes: a tag for its kind, then the values, packed.
using Tag = uint64_t;

Tag tagOf(std::string_view kind) { return 0x7565'6164'7563'0000 + kind.size(); }

size_t bytesOf(std::string_view kind) {
  return std::accumulate(kind.begin(), kind.end(), sizeof(Tag),
                         [](size_t sum, char size) { return sum + static_cast<size_t>(size - '0'); });
}

void store(void* address, const Descriptor& descriptor) {
  const Tag tag = tagOf(descriptor.kind);
  auto* next = static_cast<std::byte*>(mempcpy(address, &tag, sizeof tag));
  for (size_t n = 0; n < descriptor.kind.size(); ++n)
    next = static_cast<std::byte*>(mempcpy(next, &descriptor.values[n], static_cast<size_t>(descriptor.kind[n] - '0')));
}

Descriptor descriptorOf(const void* address, std::string_view kind) {
  const Tag tag = tagOf(kind);
  require(address != nullptr && std::memcmp(address, &tag, sizeof tag) == 0);
  Descriptor descriptor{kind};
  const auto* next = static_cast<const std::byte*>(address) + sizeof tag;
  for (size_t n = 0; n < kind.size(); next += kind[n++] - '0')
    std::memcpy(&descriptor.values[n], next, static_cast<size_t>(kind[n] - '0'));
  return descriptor;
}

Descriptor freshLayout(cudaDataType type, uint64_t rows, uint64_t columns, int64_t leading) {
  return {kLayout, {type, CUBLASLT_ORDER_COL, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading, 1}};
}

Descriptor freshProduct(cublasComputeType_t computeType, cudaDataType scaleType) {
  Descriptor product{kProduct, {computeType, scaleType, 0, 0, 0, 0, CUBLAS_FILL_MODE_FULL, CUBLASLT_EPILOGUE_DEFAULT}};
  product.values[kAuxType] = product.values[kBiasType] = -1;
  return product;
}

constexpr Descriptor kFreshPreference{kPreference,
                                      {0, 0, 0, CUBLASLT_REDUCTION_SCHEME_MASK, 0, 256, 256, 256, 256, 0, 0, 0, -1}};

Descriptor freshAlgorithm(int id) { return {kAlgorithm, {id, 0, 1}}; }

size_t sizeOf(const Descriptor& descriptor, int attribute) {
  const auto index = static_cast<size_t>(attribute);
  require(index < descriptor.kind.size() && descriptor.kind[index] != '0');
  return static_cast<size_t>(descriptor.kind[index] - '0');
}

/// GELU in its tanh form, and its slope.
std::pair<double, double> gelu(double x) {
  const double scale = std::sqrt(2 / std::numbers::pi);
  const double t = std::tanh(scale * (x + 0.044715 * x * x * x));
  return {x * (1 + t) / 2, (1 + t) / 2 + x * (1 - t * t) * scale * (1 + 3 * 0.044715 * x * x) / 2};
}

/// All that a worker needs to know of a product beyond its arguments. A matrix stored by rows is its own transpose.
struct Matmul {
  void operator()(Problem& p) const {
    const Problem::Matrix sums = multiply(p);
    const auto scale = [&](const char* name) { return p[name] == nullptr ? 1 : p.scalar(name).real(); };
    const Number alpha = scaleMode != 0 ? p.scalar("alpha") : p.scalar("alpha") * scale("aScale") * scale("bScale");
    const Number beta = p.scalar("beta") * scale("cScale");
    const double dScale = scale("dScale");
    double largest = 0;
    const Problem::Matrix c = p.matrix("C");
    const Problem::Matrix d = p.matrix("D");
    const Problem::Matrix bias = p.matrix("bias");
    const Problem::Matrix aux = p.matrix("aux");
    for (int column = 0; column < n; ++column) {
      for (int row = 0; row < m; ++row) {
        Number value = alpha * sums(row, column) + beta * (isByRows[0] ? c(column, row) : c(row, column));
        if ((epilogue & kAddBias) != 0) value += bias(row);
        if (epilogue > 1 && !d.type.isComplex()) value = activate(value.real(), aux, row, column);
        if (!quantises) isByRows[1] ? d.set(column, row, value * dScale) : d.set(row, column, value * dScale);
        sums.set(row, column, value);
        largest = std::max(largest, std::abs(value.real()));
      }
    }
    if (quantises) BlockScales(scaleMode, m, n).quantise(d, p.matrix("dOutScale"), sums, dScale);
    if (p["amax"] != nullptr) p.matrix("amax").set(0, 0, largest);
    if ((epilogue & kBiasGradient) != 0) sumRows(bias, sums, false, m, n);
    if ((epilogue & kSumA) != 0) sumRows(bias, p.matrix("A"), operations[0] != 'N', m, k);
    if ((epilogue & kSumB) != 0) sumRows(bias, p.matrix("B"), operations[1] == 'N', n, k);
  }

  Problem::Matrix multiply(Problem& p) const {
    const Problem::Matrix sums = p.scratch(m, n);
    const Problem::Matrix one = p.scratch(1, 1);
    one.set(0, 0, 1);
    const void* zero = p.scratch(1, 1).base;
    if (scaleMode == 0) {
      gemm({&operations[0], &operations[1], &m, &n, &k, one.base, p["A"], p["lda"], p["B"], p["ldb"], zero, sums.base,
            &m});
    } else if (k != 0) {
      const Problem::Matrix a = p.scratch(k, m);
      const Problem::Matrix b = p.scratch(k, n);
      BlockScales(scaleMode, k, m).dequantise(a, p.matrix("A"), !isTransposed(0), p.matrix("aScale"));
      BlockScales(scaleMode, k, n).dequantise(b, p.matrix("B"), isTransposed(1), p.matrix("bScale"));
      gemm({"T", "N", &m, &n, &k, one.base, a.base, &k, b.base, &k, zero, sums.base, &m});
    }
    return sums;
  }

  bool isTransposed(size_t side) const { return operations[side] == 'T' || operations[side] == 'C'; }

  /// ReLU keeps a bit for each element, and GELU its input.
  double activate(double x, const Problem::Matrix& aux, int row, int column) const {
    const auto mask = [&] { return static_cast<int>(aux(row / 8, column).real()); };
    if ((epilogue & kReluSlope) != 0) return (mask() >> row % 8 & 1) != 0 ? x : 0;
    if ((epilogue & kGeluSlope) != 0) return x * gelu(aux(row, column).real()).second;
    if ((epilogue & kUsesAux) != 0 && (epilogue & kRelu) != 0)
      aux.set(row / 8, column, (row % 8 == 0 ? 0 : mask()) | (x > 0 ? 1 << row % 8 : 0));
    if ((epilogue & kUsesAux) != 0 && (epilogue & kGelu) != 0) aux.set(row, column, x);
    return (epilogue & kRelu) != 0 ? std::max(x, 0.0) : (epilogue & kGelu) != 0 ? gelu(x).first : x;
  }

  static void sumRows(const Problem::Matrix& to, const Problem::Matrix& from, bool isTransposed, int rows,
                      int columns) {
    for (int row = 0; row < rows; ++row) {
      Number sum;
      for (int column = 0; column < columns; ++column) sum += isTransposed ? from(column, row) : from(row, column);
      to.set(row, 0, sum);
    }
  }

  Fortran gemm;
  int m, n, k;
  int64_t epilogue;
  std::array<char, 2> operations;
  std::array<bool, 2> isByRows;  ///< C and D.
  int64_t scaleMode;             ///< Of A and B. Unless it is 0, they have scales by blocks.
  bool quantises;                ///< D gets such scales too.
};

int narrowed(int64_t size) {
  require(size >= 0);
  if (size > INT32_MAX) giveUp("cuBLASLt is given a size beyond 32 bits, which is not supported");
  return static_cast<int>(size);
}

/// Nothing unless the program has named one.
std::optional<Element> typeIn(const Descriptor& product, Product attribute) {
  const auto type = static_cast<int>(product[attribute]);
  return type == -1 ? std::nullopt : std::optional(Element::of(type));
}

void shapeEpilogue(Call& c, const Descriptor& product, const Matmul& matmul) {
  const Element output = c.at("D").stored;
  const Element usual = output.letter == 'i' ? c.scale : output;
  const int64_t epilogue = matmul.epilogue;
  if ((epilogue & kUsesBias) != 0) {
    c.at("bias").stored = biasTypeOf(c);
    c.array("bias", (epilogue & kSumB) != 0 ? matmul.n : matmul.m, 1, 0,
            (epilogue & kAddBias) != 0 ? Use::Read : Use::Written)
        .stride = product[kBiasStride];
  }
  if ((epilogue & kUsesAux) == 0) return;
  const int perByte = (epilogue & (kRelu | kReluSlope)) != 0 ? 8 : 1;
  require(product[kAuxLeading] != 0, cudaErrorNotSupported, "its epilogue needs an auxiliary matrix");
  require(product[kAuxLeading] >= matmul.m && product[kAuxLeading] % (perByte == 8 ? 128 : 8) == 0);
  c.at("aux").stored = perByte == 8 ? Element{'u'} : typeIn(product, kAuxType).value_or(usual);
  c.array("aux", (matmul.m + perByte - 1) / perByte, matmul.n, product[kAuxLeading] / perByte,
          (epilogue & (kReluSlope | kGeluSlope)) != 0 ? Use::Read : Use::Written)
      .stride = product[kAuxStride] / perByte;
}

/// Of A and B.
int64_t scaleModeOf(const Descriptor& product) {
  for (const Product mode : {kScaleModeA, kScaleModeB, kOutScaleMode}) {
    if (product[mode] > CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0)
      giveUp("cuBLASLt's scales for each row, for blocks of 128 and for each problem of a batch are not supported");
  }
  const int64_t mode = product[kScaleModeA];
  require(product[kScaleModeB] == mode && (product[kOutScaleMode] == 0 || product[kOutScaleMode] == mode),
          cudaErrorNotSupported, "its matrices have different scale modes");
  return mode;
}

void shapeScales(Call& c, const Matmul& matmul) {
  for (const char* name : {"aScale", "bScale", "cScale", "dScale"}) c.array(name, c.at(name).value == 0 ? 0 : 1, 1, 1);
  if (matmul.scaleMode == 0) return;
  BlockScales(matmul.scaleMode, matmul.k, matmul.m).shape(c, "aScale", Use::Read);
  BlockScales(matmul.scaleMode, matmul.k, matmul.n).shape(c, "bScale", Use::Read);
  if (!matmul.quantises) return;
  if (matmul.isByRows[1]) giveUp("cuBLASLt's block scales for a result that is stored by rows are not supported");
  BlockScales(matmul.scaleMode, matmul.m, matmul.n).shape(c, "dOutScale", Use::Written);
}

/// Counts an FP4 matrix in bytes. Gives whether it is one.
bool packPairs(Descriptor& layout) {
  if (layout[kType] != CUDA_R_4F_E2M1) return false;
  const Layout along = layout[kOrder] == CUBLASLT_ORDER_ROW ? kColumns : kRows;
  for (const Layout size : {along, kLeading, kStride}) {
    require(layout[size] % 2 == 0, cudaErrorNotSupported, "the columns of an FP4 matrix must be aligned to 16 bytes");
    layout.values[size] /= 2;
  }
  layout.values[kType] = CUDA_R_8I;
  return true;
}

constexpr auto kMatmulParameters = [] {
  using namespace parameters;
  constexpr Parameter dOutScale{"dOutScale", Parameter::Kind::Array};
  return std::array{transa, transb,  alpha,  beta,      A,      typeOf(A), lda,       strideA,   B,         typeOf(B),
                    ldb,    strideB, C,      typeOf(C), ldc,    strideC,   D,         typeOf(D), ldd,       strideD,
                    bias,   aux,     aScale, bScale,    cScale, dScale,    dOutScale, amax,      batchCount};
}();

/// `pointers` are alpha, beta and the four matrices. Fails if the descriptors do not fit together.
std::pair<Call, Matmul> prepare(void* handle, void* description, std::array<void*, 4> layoutHandles,
                                std::array<const void*, 6> pointers = {}) {
  BlasHandle::of(handle);
  const Descriptor product = descriptorOf(description, kProduct);
  std::vector<Descriptor> layouts;
  std::vector<int64_t> values{product[kTransA], product[kTransB]};
  for (const void* scalar : {pointers[0], pointers[1]}) values.push_back(reinterpret_cast<int64_t>(scalar));
  std::array<std::array<int, 2>, 4> sizes{};  // In elements, after the operation.
  std::array<bool, 4> isFp4{};
  for (size_t n = 0; n < 4; ++n) {
    Descriptor& layout = layouts.emplace_back(descriptorOf(layoutHandles[n], kLayout));
    sizes[n] = {narrowed(layout[kRows]), narrowed(layout[kColumns])};
    if (n < 2 && product[kTransA + n] != 0) std::swap(sizes[n][0], sizes[n][1]);
    isFp4[n] = packPairs(layout);
    if (layout[kOrder] > CUBLASLT_ORDER_ROW || layout[kPlaneOffset] != 0)
      giveUp("cuBLASLt's tiled and planar layouts are not supported");
    values.insert(values.end(), {reinterpret_cast<int64_t>(pointers[n + 2]), layout[kType], narrowed(layout[kLeading]),
                                 layout[kStride]});
    require(layout[kBatchCount] == layouts[0][kBatchCount]);
  }
  for (const Product option : {kTransC, kAuxScale, kLargestAux, kScaleModeC, kScaleModeD, kScaleModeAux}) {
    if (product[option] != 0) giveUp(fmt::format("attribute {} of a cublasLtMatmulDesc is not supported", int{option}));
  }
  if (product[kPointerMode] > CUBLASLT_POINTER_MODE_DEVICE)
    giveUp("cuBLASLt's vectors of alpha and beta are not supported");
  require(product[kFillMode] == CUBLAS_FILL_MODE_FULL, cudaErrorNotSupported);
  values.insert(values.end(), {product[kBias], product[kAux], product[kScaleA], product[kScaleB], product[kScaleC],
                               product[kScaleD], product[kOutScale], product[kLargestD], layouts[0][kBatchCount]});
  std::array<Value, kMatmulParameters.size()> passed{};
  std::ranges::transform(values, passed.begin(), [](int64_t bits) { return Value{bits}; });
  Call c(kMatmulParameters, passed, "s");
  c.scalarsAreOnDevice = product[kPointerMode] == CUBLASLT_POINTER_MODE_DEVICE;
  const int64_t scaleMode = scaleModeOf(product);
  if (scaleMode != 0) c.element = {'d'};  // An element times its scale may be too large for a float.

  for (size_t n = 0; n < 4; ++n) {
    const bool isByRows = layouts[n][kOrder] == CUBLASLT_ORDER_ROW;
    const int64_t height = layouts[n][isByRows ? kColumns : kRows];
    const int64_t width = layouts[n][isByRows ? kRows : kColumns];
    // With a leading dimension of 0, one column of C stands for all.
    Argument& matrix = n == 2 && layouts[n][kLeading] == 0 ? c.array("C", height, std::min<int64_t>(width, 1), 0)
                                                           : c.matrix(std::string_view("ABCD").substr(n, 1), height,
                                                                      width, n == 3 ? Use::Written : Use::Read);
    matrix.isList = layouts[n][kBatchMode] == 1;
    if (n < 3) matrix.scaledBy(n == 2 ? "beta" : "alpha");
    if (isFp4[n]) matrix.stored = kFp4Pair;
    if (isFp4[n] || (scaleMode != 0 && n != 2)) matrix.working = matrix.stored;
  }
  const auto [m, n] = sizes[3];
  if (sizes[0][0] != m || sizes[1][1] != n || sizes[0][1] != sizes[1][0] || sizes[2] != sizes[3]) {
    c.refuse("D", fmt::format("is given shapes that do not fit: {}x{} times {}x{} plus {}x{} into {}x{}", sizes[0][0],
                              sizes[0][1], sizes[1][0], sizes[1][1], sizes[2][0], sizes[2][1], m, n));
  }
  c.scale = Element::of(static_cast<int>(product[kScaleType]));
  c.array("amax", product[kLargestD] == 0 ? 0 : 1, 1, 1, Use::Written);
  if (product[kLargestD] != 0 && c["batchCount"] > 1) giveUp("cuBLASLt's largest value of a batch is not supported");
  // OpenBLAS has 'R' for a conjugate without a transposition.
  const auto operation = [&](size_t side) {
    return (layouts[side][kOrder] == CUBLASLT_ORDER_ROW ? "TNR" : "NTC")[product[kTransA + side]];
  };
  const Matmul matmul{c.fortran("gemm"),
                      m,
                      n,
                      sizes[0][1],
                      product[kEpilogue],
                      {operation(0), operation(1)},
                      {layouts[2][kOrder] == CUBLASLT_ORDER_ROW, layouts[3][kOrder] == CUBLASLT_ORDER_ROW},
                      scaleMode,
                      product[kOutScaleMode] != 0};
  require(std::ranges::count(kEpilogues, matmul.epilogue) != 0);
  require(matmul.isByRows[0] == matmul.isByRows[1], cudaErrorInvalidValue, "C and D must be stored in the same order");
  requireSupportedMatmul(
      c, {static_cast<int>(product[kComputeType]), matmul.isTransposed(0), matmul.isTransposed(1), matmul.isByRows[1],
          matmul.epilogue, (matmul.epilogue & kUsesBias) != 0 ? typeIn(product, kBiasType) : std::nullopt, scaleMode,
          matmul.quantises});
  shapeScales(c, matmul);
  shapeEpilogue(c, product, matmul);
  return {std::move(c), matmul};
}

template <class Opaque>
void create(Opaque** descriptor, const Descriptor& fresh) {
  require(descriptor != nullptr);
  const auto memory = std::make_shared<Created>();
  store(&memory->bytes, fresh);
  memory->publishAs(*descriptor = reinterpret_cast<Opaque*>(&memory->bytes));
}

void initialise(void* descriptor, size_t size, const Descriptor& fresh) {
  require(descriptor != nullptr);
  require(size >= bytesOf(fresh.kind), cudaErrorMemoryAllocation);
  store(descriptor, fresh);
}

void destroy(std::string_view kind, void* descriptor) {
  if (descriptor == nullptr) return;
  descriptorOf(descriptor, kind);
  explicit_bzero(descriptor, sizeof(Tag));
  if (const auto memory = tryFind<Created>(descriptor)) memory->retire();
}

void writeAttribute(std::string_view kind, void* descriptor, int attribute, const void* value, size_t size) {
  Descriptor changed = descriptorOf(descriptor, kind);
  require(size == sizeOf(changed, attribute) && value != nullptr);
  std::memcpy(&changed.values.data()[attribute], value, size);
  store(descriptor, changed);
}

void readAttribute(std::string_view kind, const void* descriptor, int attribute, void* value, size_t size,
                   size_t* written) {
  const Descriptor kept = descriptorOf(descriptor, kind);
  const size_t needed = sizeOf(kept, attribute);
  require(size == 0 ? written != nullptr : size == needed && value != nullptr);
  setIfAsked(written, needed);
  if (size != 0) std::memcpy(value, &kept.values.data()[attribute], size);
}

/// Any algorithm will do, and none needs a workspace.
cublasLtMatmulHeuristicResult_t resultFor(const cublasLtMatmulAlgo_t& algorithm) {
  return {algorithm, 0, CUBLAS_STATUS_SUCCESS, 1, {}};
}

}  // namespace
}  // namespace cudaemu::cublas::lt

using namespace cudaemu::cublas;
using namespace cudaemu::device;

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  return call([&] { lt::create(layout, lt::freshLayout(type, rows, columns, leading)); });
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t size, cudaDataType type,
                                                 uint64_t rows, uint64_t columns, int64_t leading) {
  return call([&] { lt::initialise(layout, size, lt::freshLayout(type, rows, columns, leading)); });
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* product, cublasComputeType_t computeType,
                                        cudaDataType scaleType) {
  return call([&] { lt::create(product, lt::freshProduct(computeType, scaleType)); });
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t product, size_t size,
                                               cublasComputeType_t computeType, cudaDataType scaleType) {
  return call([&] { lt::initialise(product, size, lt::freshProduct(computeType, scaleType)); });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return call([&] { lt::create(preference, lt::kFreshPreference); });
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t preference, size_t size) {
  return call([&] { lt::initialise(preference, size, lt::kFreshPreference); });
}

#define DESCRIPTOR(Name, Attribute, kind)                                                                              \
  cublasStatus_t Name##Destroy(Name##_t descriptor) {                                                                  \
    return call([&] { lt::destroy(kind, descriptor); });                                                               \
  }                                                                                                                    \
  cublasStatus_t Name##SetAttribute(Name##_t descriptor, Attribute which, const void* value, size_t size) {            \
    return call([&] { lt::writeAttribute(kind, descriptor, which, value, size); });                                    \
  }                                                                                                                    \
  cublasStatus_t Name##GetAttribute(Name##_t descriptor, Attribute which, void* value, size_t size, size_t* written) { \
    return call([&] { lt::readAttribute(kind, descriptor, which, value, size, written); });                            \
  }
DESCRIPTOR(cublasLtMatrixLayout, cublasLtMatrixLayoutAttribute_t, lt::kLayout)
DESCRIPTOR(cublasLtMatmulDesc, cublasLtMatmulDescAttributes_t, lt::kProduct)
DESCRIPTOR(cublasLtMatmulPreference, cublasLtMatmulPreferenceAttributes_t, lt::kPreference)
#undef DESCRIPTOR

cublasStatus_t cublasLtMatmulAlgoInit(cublasLtHandle_t handle, cublasComputeType_t /*computeType*/,
                                      cudaDataType_t /*scaleType*/, cudaDataType_t /*a*/, cudaDataType_t /*b*/,
                                      cudaDataType_t /*c*/, cudaDataType_t /*d*/, int id,
                                      cublasLtMatmulAlgo_t* algorithm) {
  return call([&] {
    BlasHandle::of(handle);
    lt::store(&(at(algorithm) = {}), lt::freshAlgorithm(id));
  });
}

cublasStatus_t cublasLtMatmulAlgoConfigSetAttribute(cublasLtMatmulAlgo_t* algorithm,
                                                    cublasLtMatmulAlgoConfigAttributes_t which, const void* value,
                                                    size_t size) {
  return call([&] {
    require(which != CUBLASLT_ALGO_CONFIG_ID);
    lt::writeAttribute(lt::kAlgorithm, algorithm, which, value, size);
  });
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t* algorithm,
                                                    cublasLtMatmulAlgoConfigAttributes_t which, void* value,
                                                    size_t size, size_t* written) {
  return call([&] { lt::readAttribute(lt::kAlgorithm, algorithm, which, value, size, written); });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t product,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results, int* count) {
  return call([&] {
    at(count) = 0;
    lt::descriptorOf(preference, lt::kPreference);
    require(wanted > 0);
    lt::prepare(handle, product, {a, b, c, d});
    at(results) = lt::resultFor({});
    lt::store(&results->algo, lt::freshAlgorithm(0));
    *count = 1;
  });
}

cublasStatus_t cublasLtMatmulAlgoCheck(cublasLtHandle_t handle, cublasLtMatmulDesc_t product, cublasLtMatrixLayout_t a,
                                       cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                       const cublasLtMatmulAlgo_t* algorithm, cublasLtMatmulHeuristicResult_t* result) {
  return call([&] {
    require(algorithm != nullptr);
    lt::prepare(handle, product, {a, b, c, d});
    at(result) = lt::resultFor(at(result).algo);
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t product, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t aLayout, const void* b, cublasLtMatrixLayout_t bLayout,
                              const void* beta, const void* c, cublasLtMatrixLayout_t cLayout, void* d,
                              cublasLtMatrixLayout_t dLayout, const cublasLtMatmulAlgo_t* /*algorithm*/,
                              void* workspace, size_t workspaceSize, cudaStream_t stream) {
  return call([&] {
    require(reinterpret_cast<uintptr_t>(workspace) % 256 == 0 && (workspace != nullptr || workspaceSize == 0),
            cudaErrorInvalidValue, "the workspace must be aligned to 256 bytes, and not null");
    const lt::Descriptor settings = lt::descriptorOf(product, lt::kProduct);
    require(settings[lt::kBias] == 0 || (settings[lt::kEpilogue] & lt::kUsesBias) != 0, cudaErrorInvalidValue,
            "it has a bias, and its epilogue uses none");
    auto [routine, solve] =
        lt::prepare(handle, product, {aLayout, bLayout, cLayout == nullptr ? dLayout : cLayout, dLayout},
                    {alpha, beta, a, b, c, d});
    const Argument& added = routine.at("C");
    require(c != d || (added.leading == routine.at("D").leading && added.stored == routine.at("D").stored),
            cudaErrorInvalidValue, "C and D are one matrix with two layouts");
    for (const char* name : {"aScale", "bScale", "dOutScale"}) {
      const Argument& scales = routine.at(name);
      require(solve.scaleMode == 0 || scales.isEmpty() || (scales.value != 0 && scales.value % 16 == 0),
              cudaErrorInvalidValue, "block scales must be given, and be aligned to 16 bytes");
    }
    routine.stream = stream;
    routine.queue(solve);
  });
}
