// A word of the tables has one letter of `Element` for each type. They were recorded on a Hopper GPU. What only
// Blackwell has is from cuBLAS's manual.

#include "ocelot_like/libraries/cublas/support.h"

#include <fmt/core.h>
#include <library_types.h>

#include <algorithm>

#include "ocelot_like/device/state.h"
#include "ocelot_like/libraries/cublas/block_scales.h"

namespace cudaemu::cublas {
namespace {

using device::require;

constexpr const char* kNoSuchTypes = "cuBLAS has no such routine for these types";

/// The routine's types in the order of its parameters, the execution type among them.
constexpr std::pair<std::string_view, std::string_view> kRoutineTypes[] = {
    {"axpy", "shhs sbbs ssss dddd cccc zzzz"},
    {"scal", "shs sbs sss ddd ccc zzz"},
    {"dot", "hhhs bbbs ssss dddd cccc zzzz"},
    {"dotc", "hhhs bbbs ssss dddd cccc zzzz"},
    {"nrm2", "hhs bbs sss ddd css zdd"},
    {"asum", "hss bss sss ddd csc zdz"},
    {"amax", "h b s d c z"},
    {"amin", "h b s d c z"},
    {"copy", "hh bb ss dd cc zz"},
    {"swap", "hh bb ss dd cc zz"},
    {"rot", "hhhs bbbs ssss dddd ccsc cccc zzdz zzzz"},
    {"rotm", "hhhs bbbs ssss dddd"},
    {"rotg", "hhs bbs sss ddd"},
    {"syrk", "cc kc"},
    {"herk", "cc kc"},
};

enum class Precision : uint8_t { None, Half, Single, Double, Integer };

struct ProductKind {
  Precision precision;
  std::string_view types;  ///< Of A, B, C and D.
  char scale;
  /// In bytes: of the start, the leading dimension and the stride of A and B.
  int64_t alignment = 1;
  /// Only cuBLASLt has it, and mostly only with A transposed and B not. The alignment holds for C and D, and for all
  /// columns.
  bool isNarrow = false;
};

constexpr ProductKind kProductKinds[] = {
    {Precision::Half, "hhhh", 'h'},
    {Precision::Single, "hhhh hhss bbbb bbss ssss iiss", 's'},
    {Precision::Single, "cccc kkcc", 'c'},
    {Precision::Double, "dddd", 'd'},
    {Precision::Double, "zzzz", 'z'},
    {Precision::Integer, "iijj", 'j', 4},
    {Precision::Integer, "iiii", 's', 4, true},
    {Precision::Single,
     "44hh 44bb 44ss 44h4 44b4 45hh 45bb 45ss 45h4 45b4 45h5 45b5 54hh 54bb 54ss 54h4 54b4 54h5 54b5", 's', 16, true},
    {Precision::Single, "uuhh uubb uuss uuhu uubu", 's', 16, true},  // FP4
};

/// Old programs pass a `cudaDataType`.
Precision precisionOf(int computeType) {
  switch (computeType) {
    case CUDA_R_16F:
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC: return Precision::Half;
    case CUDA_R_32F:
    case CUDA_C_32F:
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
    case CUBLAS_COMPUTE_32F_FAST_16F:
    case CUBLAS_COMPUTE_32F_FAST_16BF:
    case CUBLAS_COMPUTE_32F_FAST_TF32:
    case CUBLAS_COMPUTE_32F_EMULATED_16BFX9: return Precision::Single;
    case CUDA_R_64F:
    case CUDA_C_64F:
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC:
    case CUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT: return Precision::Double;
    case CUDA_R_32I:
    case CUBLAS_COMPUTE_32I:
    case CUBLAS_COMPUTE_32I_PEDANTIC: return Precision::Integer;
    default: return Precision::None;
  }
}

char letterOf(const Call& c, std::string_view array) { return c.at(array).stored.letter; }
bool isFp8(char letter) { return letter == '4' || letter == '5'; }
bool isFp8OrFp4(char letter) { return isFp8(letter) || letter == kFp4Pair.letter; }

/// All words of a list are equally long, so no match spans two.
bool lists(std::string_view words, std::string_view word) { return words.find(word) != std::string_view::npos; }

const ProductKind& kindOf(int computeType, const std::string& types) {
  const ProductKind* kind = std::ranges::find_if(kProductKinds, [&](const ProductKind& each) {
    return each.precision == precisionOf(computeType) && lists(each.types, types);
  });
  require(kind != std::end(kProductKinds), cudaErrorNotSupported, kNoSuchTypes);
  return *kind;
}

const ProductKind& gemmKindOf(const Call& c) {
  const char a = letterOf(c, "A");
  const char result = letterOf(c, "C");
  const bool namesArithmetic = c.has("computeType");
  require(!namesArithmetic || a != letterOf(c, "B") || (!isFp8(a) && !isFp8(result)), cudaErrorInvalidValue,
          "only cuBLASLt takes FP8");
  const ProductKind& kind =
      kindOf(namesArithmetic ? c["computeType"] : CUDA_R_32F, {a, letterOf(c, "B"), result, result});
  require(!kind.isNarrow && (namesArithmetic || kind.scale == c.scale.letter), cudaErrorNotSupported, kNoSuchTypes);
  return kind;
}

void requireAligned(const Call& c, std::string_view name, const ProductKind& kind) {
  const Argument& matrix = c.at(name);
  const bool isBatch = c.has("batchCount") && c["batchCount"] > 1;
  const bool isVector = !kind.isNarrow && (matrix.columns == 1 || matrix.leading == 1);
  const int64_t counts =
      (isVector ? 0 : matrix.leading) | (isBatch ? matrix.stride : 0) | (kind.isNarrow ? matrix.rows : 0);
  if ((counts * matrix.stored.bytes() | (matrix.isList ? 0 : matrix.value)) % kind.alignment == 0) return;
  device::fail(cudaErrorNotSupported,
               fmt::format("with these types, the columns of {} must be aligned to {} bytes", name, kind.alignment));
}

/// 8-bit integers that are both transposed are read and written four at a time.
void requireWholeWords(const Call& c) {
  const Argument& result = c.at("C");
  require((result.rows | result.columns | result.leading | c.at("A").rows) % 4 == 0, cudaErrorNotSupported,
          "with 8-bit integers that are both transposed, all sizes must be multiples of 4");
}

bool hasEpilogue(const Call& c, const MatmulTraits& traits) {
  const int64_t epilogue = traits.epilogue;
  const auto isOneOf = [&](auto... choices) { return ((epilogue == choices) || ...); };
  if (epilogue == CUBLASLT_EPILOGUE_DEFAULT) return true;
  if (c.element.isComplex() || letterOf(c, "D") == 'j') return false;
  if (traits.isDByRows) return isOneOf(CUBLASLT_EPILOGUE_RELU, CUBLASLT_EPILOGUE_GELU);
  const bool hasWideFactors = c.at("A").stored.bytes() > 1;
  if (epilogue == CUBLASLT_EPILOGUE_BGRADA) return hasWideFactors && !traits.isATransposed;
  if (epilogue == CUBLASLT_EPILOGUE_BGRADB) return hasWideFactors && traits.isBTransposed;
  if (isFp8OrFp4(letterOf(c, "D"))) {
    return !isOneOf(CUBLASLT_EPILOGUE_DRELU, CUBLASLT_EPILOGUE_DRELU_BGRAD, CUBLASLT_EPILOGUE_DGELU,
                    CUBLASLT_EPILOGUE_DGELU_BGRAD);
  }
  return !isFp8(letterOf(c, "A")) || letterOf(c, "D") != 's' ||
         !isOneOf(CUBLASLT_EPILOGUE_DRELU_BGRAD, CUBLASLT_EPILOGUE_GELU_AUX_BIAS, CUBLASLT_EPILOGUE_DGELU_BGRAD);
}

void requireSupportedBlockScales(const Call& c, const MatmulTraits& traits) {
  const bool hasFp4 = c.at("A").stored == kFp4Pair;
  if (!hasFp4 && traits.scaleMode == 0) return;
  require(device::gpu().architecture() >= 100, cudaErrorNotSupported,
          "FP4 and block scales need a Blackwell; run with --device b200 or rtx5090");
  require(traits.scaleMode ==
                  (hasFp4 ? CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3 : CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0) &&
              isFp8OrFp4(letterOf(c, "A")),
          cudaErrorNotSupported, "FP4 needs the scale mode VEC16_UE4M3, and only FP8 can have VEC32_UE8M0");
  require(traits.hasScalesForD == isFp8OrFp4(letterOf(c, "D")), cudaErrorNotSupported,
          "D needs a D_OUT scale mode if it is FP8 or FP4, and may have none otherwise");
  require(c.at("cScale").value == 0 && (hasFp4 || c.at("dScale").value == 0), cudaErrorInvalidValue,
          "beside block scales, only an FP4 result can have a single scale");
  require(!c.at("A").isList && !c.at("B").isList && !c.at("D").isList, cudaErrorNotSupported,
          "a batch of pointers cannot have block scales");
}

}  // namespace

void requireSupportedTypes(const Call& c) {
  std::string word;
  for (const Argument& argument : c.arguments) {
    if (argument.kind == Argument::Kind::DataType || argument.name == "executionType")
      word += Element::of(static_cast<int>(argument.value)).letter;
  }
  for (const auto& [stem, words] : kRoutineTypes)
    require(stem != c.stem || lists(words, word), cudaErrorNotSupported, kNoSuchTypes);
}

void chooseArithmetic(Call& c) { c.scale = {gemmKindOf(c).scale}; }

void requireSupportedGemm(Call& c) {
  const int algorithm = c.has("algo") ? c["algo"] : CUBLAS_GEMM_DEFAULT;
  require((algorithm >= CUBLAS_GEMM_DEFAULT && algorithm <= CUBLAS_GEMM_ALGO23) || algorithm == CUBLAS_GEMM_AUTOTUNE ||
              (algorithm >= CUBLAS_GEMM_DEFAULT_TENSOR_OP && algorithm <= CUBLAS_GEMM_ALGO15_TENSOR_OP),
          cudaErrorInvalidValue, "there is no such algorithm");
  const ProductKind& kind = gemmKindOf(c);
  c.scale = {kind.scale};
  if (kind.alignment == 1 || c.at("C").isEmpty()) return;
  for (const char* name : {"A", "B"}) requireAligned(c, name, kind);
  if (c["transa"] != CUBLAS_OP_N && c["transb"] != CUBLAS_OP_N) requireWholeWords(c);
}

Element biasTypeOf(const Call& c) {
  if (isFp8OrFp4(letterOf(c, "A"))) return {letterOf(c, "C") == 'h' ? 'h' : 'b'};
  return letterOf(c, "D") == 'i' ? c.scale : c.at("D").stored;
}

void requireSupportedMatmul(const Call& c, const MatmulTraits& traits) {
  const std::string types{letterOf(c, "A"), letterOf(c, "B"), letterOf(c, "C"), letterOf(c, "D")};
  const bool isNarrowFloat = isFp8OrFp4(types[0]);
  const std::string usual = isNarrowFloat ? types : std::string{types[0], types[0], types[3], types[3]};
  const ProductKind& kind = kindOf(traits.computeType, usual);
  require(types == usual, cudaErrorInvalidValue, "A and B must have one type, and so must C and D");
  require(c.scale.letter == kind.scale, cudaErrorInvalidValue, "the scale type does not fit the other types");
  require(!isNarrowFloat || (traits.computeType != CUBLAS_COMPUTE_32F_PEDANTIC && device::gpu().architecture() >= 89),
          cudaErrorNotSupported, kNoSuchTypes);
  require(isNarrowFloat || (c.at("aScale").value | c.at("bScale").value | c.at("cScale").value) == 0,
          cudaErrorInvalidValue, "only FP8 and FP4 matrices can have scales");
  requireSupportedBlockScales(c, traits);
  require(isFp8OrFp4(types[3]) || (c.at("dScale").value | c.at("amax").value) == 0, cudaErrorInvalidValue,
          "only an FP8 or FP4 result can have a scale or a largest value");
  require(traits.biasType.value_or(biasTypeOf(c)) == biasTypeOf(c),
          isNarrowFloat ? cudaErrorNotSupported : cudaErrorInvalidValue, "the bias type does not fit the other types");
  const bool takesAnyLayout = !kind.isNarrow || (isFp8(types[0]) && device::gpu().architecture() == 100);
  require(takesAnyLayout || (traits.isATransposed && !traits.isBTransposed), cudaErrorNotSupported,
          "with these types, A must be transposed and B must not");
  for (const char* name : {"A", "B", "C", "D"}) {
    if (kind.isNarrow || *name < 'C') requireAligned(c, name, kind);
  }
  if (kind.alignment == 4 && traits.isATransposed && traits.isBTransposed) requireWholeWords(c);
  require(hasEpilogue(c, traits), cudaErrorNotSupported, "these types and layouts cannot have that epilogue");
}

}  // namespace cudaemu::cublas
