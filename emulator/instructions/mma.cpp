// `mma`, `mma.sp`, `ldmatrix`, `stmatrix` and `movmatrix` (PTX ISA 9.7.14.5 and 9.7.14.6).

#include <charconv>

#include "emulator/execution/operands.h"
#include "emulator/execution/scattered_access.h"
#include "emulator/host/per_thread.h"
#include "emulator/instructions/families.h"
#include "emulator/instructions/matrix_definedness.h"
#include "emulator/instructions/tcgen05/tcgen05.h"
#include "emulator/program/image.h"

namespace cudaemu::emulator {
namespace {

using ptx::Opcode;
using ptx::Type;

/// Accumulator `n` of a product in f64: a chain of `fma` in the order of k. Each group of four lanes is a vector.
template <class Fused>
void accumulate(const MatrixProduct& product, const Warp& warp, size_t n, PerLane<double>& result, Fused fused) {
  std::array<simd::FourDoubles, 8> rows;
  const auto* addends = warp.lanes<simd::FourDoubles>(product.c[n]);
#pragma GCC unroll 8
  for (size_t g = 0; g < rows.size(); ++g) rows[g] = addends[g];
  for (size_t k = 0; k < 4 * product.b.size(); ++k) {
    const double* a = warp.lanes<double>(product.a[k / 4 * product.how.halves + n / 2]) + k % 4;
    const double* b = warp.lanes<double>(product.b[k / 4]) + n % 2 * 4 + k % 4;
    const simd::FourDoubles columns{b[0], b[8], b[16], b[24]};
#pragma GCC unroll 8
    for (size_t g = 0; g < rows.size(); ++g) rows[g] = fused(a[4 * g], columns, rows[g]);
  }
#pragma GCC unroll 8
  for (size_t g = 0; g < rows.size(); ++g) reinterpret_cast<simd::FourDoubles*>(result.data())[g] = rows[g];
}

[[gnu::noinline, gnu::cold]] void accumulateNans(const MatrixProduct& product, const Warp& warp, size_t n,
                                                 PerLane<double>& result) {
  accumulate(product, warp, n, result, [](double a, simd::FourDoubles b, simd::FourDoubles c) {
    for (int t = 0; t < 4; ++t) c[t] = fusedWithGpuNan(a, b[t], c[t]);
    return c;
  });
}

/// The CPU's `fma` differs from a GPU's only in which NaN it passes on.
[[gnu::flatten]] void multiplyDoubles(const MatrixProduct& product, Warp& warp) {
  std::array<PerLane<double>, 4> sums;
  for (size_t n = 0; n < product.c.size(); ++n) {
    accumulate(product, warp, n, sums[n],
               [](double a, simd::FourDoubles b, simd::FourDoubles c) { return simd::fused(a, b, c); });
    simd::FourDoubles total{};  // It is a NaN if any sum is, and seldom otherwise.
    for (size_t g = 0; g < 8; ++g) total += reinterpret_cast<const simd::FourDoubles*>(sums[n].data())[g];
    if (isNan(total[0] + total[1] + (total[2] + total[3]))) accumulateNans(product, warp, n, sums[n]);
  }
  for (size_t n = 0; n < product.d.size(); ++n) {
    writeLanes<double>(warp, product.d[n], [&](double* lanes) {
      for (size_t half = 0; half < 2; ++half)
        copyLanes(lanes + half * kWarpSize / 2, reinterpret_cast<const Register*>(&sums[n]) + half);
    });
  }
}

std::array<const Register*, 8> registersIn(const Warp& warp, const std::vector<Slot>& slots) {
  std::array<const Register*, 8> found;
  for (size_t n = 0; n < slots.size(); ++n) found[n] = registerIn(warp, slots[n]);
  return found;
}

[[gnu::noinline]] void followProduct(const MatrixProduct& product, const Site& site, Warp& warp) {
  const auto& [a, b, c, d] = product.registers;
  const bool isSparse = product.metadata.has_value();
  FollowedProduct{product.how,
                  {registersIn(warp, product.a).data(), undefinedIn(warp, a)},
                  {registersIn(warp, product.b).data(), undefinedIn(warp, b)},
                  c,
                  d,
                  isSparse ? registerIn(warp, *product.metadata) : nullptr,
                  isSparse ? &site.instruction->operands[4] : nullptr,
                  product.selector}
      .follow(warp);
}

/// A factor of an earlier product, still unpacked. In a tile of a GEMM, each meets several others.
template <class Factor>
class Remembered {
 public:
  const Factor& recall(const Multiplication& how, std::span<const Register* const> registers) {
    simd::Words differences{};
    for (size_t n = 0; n < registers.size(); ++n) {
      for (unsigned lane = 0; lane < kWarpSize; lane += simd::kWidth)
        differences |= simd::load(&(*registers[n])[lane]) ^ simd::load(&words_[n][lane]);
    }
    if (!simd::kIsPortable && factor_ && how == how_ && simd::toMask(differences != 0) == 0) return *factor_;
    std::array<const Register*, 8> copies;
    for (size_t n = 0; n < registers.size(); ++n) {
      copyLanes(&words_[n], registers[n]);
      copies[n] = &words_[n];
    }
    how_ = how;
    return factor_.emplace(how_, copies.data());
  }

 private:
  Multiplication how_{};
  std::array<Register, 8> words_{};
  std::optional<Factor> factor_;
};

/// A worker's latest factors, by the slot that each came from.
template <class Factor>
const Factor& unpacked(const Multiplication& how, const std::vector<Slot>& slots, const Warp& warp) {
  constexpr size_t kKept = 7;  // A prime, as fragments lie some power of two apart.
  auto& remembered = perThread<std::array<Remembered<Factor>, kKept>>();
  return remembered[slots[0].offset() / sizeof(Register) % kKept].recall(
      how, {registersIn(warp, slots).data(), slots.size()});
}

/// Volta's shape, in which each of four pairs of quads has a product of its own. An H100 runs it on its ordinary units.
struct QuadPairProduct {
  MatrixProduct operands;
  bool isAByColumn;
  bool isBByRow;

  static float half(const Warp& warp, const std::vector<Slot>& slots, unsigned lane, unsigned n) {
    return kF16.widen(wordIn(warp, slots[n / 2], lane) >> n % 2 * 16);
  }

  /// The lane that holds the element of A in row `index`, or of B in that column, and which of its halves that is.
  static std::pair<unsigned, unsigned> holderOf(bool isAcross, unsigned pair, unsigned index, unsigned k) {
    const unsigned quad = index / 4 * 16 + pair * 4;
    return isAcross ? std::pair(quad + k, index % 4) : std::pair(quad + index % 4, k);
  }

  static float factor(const Warp& warp, const std::vector<Slot>& slots, bool isAcross, unsigned pair, unsigned index,
                      unsigned k) {
    const auto [lane, n] = holderOf(isAcross, pair, index, k);
    return half(warp, slots, lane, n);
  }

  /// The row and the column of a lane's nth result.
  std::pair<unsigned, unsigned> placeOf(unsigned lane, unsigned n) const {
    const bool givesF16 = operands.how.d == Type::F16;
    return {lane / 16 * 4 + (givesF16 ? lane % 4 : (lane & 1) + (n & 2)), givesF16 ? n : (n & 5) + (lane & 2)};
  }

  [[gnu::noinline]] void follow(Warp& warp) const {
    const auto& [a, b, c, d] = operands.registers;
    const auto halfIn = [&](std::span<const ptx::Operand> registers, std::pair<unsigned, unsigned> holder) {
      return warp.undefined->get(registers[holder.second / 2], holder.first).field(holder.second % 2 * 16, 16);
    };
    const bool givesF16 = operands.how.d == Type::F16;
    UndefinedFragment results(d.size());
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      for (unsigned n = 0; n < 8; ++n) {
        Undefined& result = results[givesF16 ? n / 2 : n][lane];
        const auto add = [&](const Undefined& term) {
          if (term.bits != 0) result.merge(term, givesF16 ? WideBits{0xffff} << n % 2 * 16 : kAllBits);
        };
        const auto [row, column] = placeOf(lane, n);
        add(operands.how.c == Type::F16 ? halfIn(c, {lane / 4 * 4 + row % 4, column})
                                        : warp.undefined->get(c[n], lane));
        for (unsigned k = 0; k < 4; ++k) {
          add(halfIn(a, holderOf(isAByColumn, lane / 4 % 4, row, k)));
          add(halfIn(b, holderOf(isBByRow, lane / 4 % 4, column, k)));
        }
        result.origin.isComputed = result.origin.isMultiplied = true;
      }
    }
    for (size_t n = 0; n < d.size(); ++n) warp.undefined->set(d[n], results[n]);
  }

  bool run(const Op& /*op*/, Warp& warp) const {
    if (warp.holdsUndefined) follow(warp);
    const bool givesF16 = operands.how.d == Type::F16;
    std::array<Register, 8> results{};
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      const unsigned pair = lane / 4 % 4;
      for (unsigned n = 0; n < 8; ++n) {
        const unsigned row = placeOf(lane, n).first;
        const unsigned column = placeOf(lane, n).second;
        const float c = operands.how.c == Type::F16 ? half(warp, operands.c, lane / 4 * 4 + row % 4, column)
                                                    : warp.lanes<float>(operands.c[n])[lane];
        const auto product = [&](unsigned k) {  // It is exact.
          return factor(warp, operands.a, isAByColumn, pair, row, k) *
                 factor(warp, operands.b, isBByRow, pair, column, k);
        };
        const float sum = givesF16 ? c + (product(0) + product(1)) + (product(2) + product(3))
                                   : 0.0F + product(0) + product(1) + product(2) + product(3) + c;
        results[givesF16 ? n / 2 : n][lane] |= givesF16 ? kF16.narrow(sum) << n % 2 * 16 : toBits(withGpuNan(sum));
      }
    }
    for (size_t n = 0; n < operands.d.size(); ++n) writeRegister(warp, operands.d[n], results[n]);
    return true;
  }
};

void decodeMma(Decoder& d) {
  const bool isSparse = d.takeOneOf({"sp", "sp::ordered_metadata"}).has_value();
  const MatrixShape shape = takeShape(d);
  const bool isAByColumn = d.requireOneOf({"row", "col"}) == 1;
  const bool isBByRow = d.requireOneOf({"row", "col"}) == 0;
  const Type lane = d.type(0) == Type::F64 ? Type::F64 : Type::B32;
  MatrixProduct product{
      {d.type(1), d.type(2), d.type(3), d.type(0)},
      sourcesOf(d, d.operand(1), lane),
      sourcesOf(d, d.operand(2), lane),
      sourcesOf(d, d.operand(3), d.type(3) == Type::F32 ? Type::F32 : lane),
      destinationsOf(d, d.operand(0), lane),
      {d.operand(1).members(), d.operand(2).members(), d.operand(3).members(), d.operand(0).members()}};
  if (shape.k == 4 && d.type(1) == Type::F16) {
    const auto count = [](Type type) { return type == Type::F16 ? 4U : 8U; };
    if (product.a.size() != 2 || product.b.size() != 2 || product.c.size() != count(d.type(3)) ||
        product.d.size() != count(d.type(0)) || product.c.size() > product.d.size())
      Decoder::unsupported("its operands do not fit its shape");
    return emitDetailed(d, QuadPairProduct{std::move(product), isAByColumn, isBByRow});
  }
  if (isAByColumn || isBByRow || shape.n != 8 || (shape.m != 8 && shape.m != 16))
    Decoder::unsupported("its shape is not modelled");
  const bool isNarrowFloat = ptx::isFloat(d.type(1)) && ptx::bitsOf(d.type(1)) <= 8;
  if (isNarrowFloat && shape.m == 16 && d.kernel().image().module().architecture() >= 120)
    return emitNarrowProduct(d, std::move(product), shape.k, isSparse);
  d.take("kind::f8f6f4");  // Before sm_120 it has only the types of 8 bits, which need no kind.
  product.how = takeMultiplication(d, d.type(1), d.type(2), d.type(3), d.type(0), shape.k);
  product.how.halves = shape.m / 8;
  if (isSparse) {
    product.metadata = sourceAs<uint32_t>(d, 4);
    product.selector = selectorOf(d, 5, product.how);
  }
  emitProduct(d, std::move(product));
}

/// `ldmatrix` and `stmatrix`. Each lane gives the address of a row of 16 bytes, and each eight rows are a register.
struct MatrixMove {
  AddressOperand address;
  std::vector<Slot> registers;
  AccessKind kind;
  bool transposes;

  [[gnu::noinline]] void followStore(const Site& site, Warp& warp, const PerLane<uint64_t>& addresses) const {
    const UndefinedFragment matrices = undefinedIn(warp, site.instruction->operands[1].members());
    for (size_t n = 0; n < matrices.size(); ++n) {
      const UndefinedLanes words = transposes ? transposed(matrices[n]) : matrices[n];
      for (unsigned lane = 0; lane < kWarpSize; ++lane)
        warp.undefined->deposit(site, lane, addresses[8 * n + lane / 4] + uint64_t{lane % 4} * 4, words[lane]);
    }
  }

  [[gnu::noinline]] void followLoad(const Site& site, Warp& warp, std::span<const Gap> gaps) const {
    const UndefinedFragment matrices = undefinedInRows(gaps, transposes);
    for (size_t n = 0; n < registers.size(); ++n)
      warp.undefined->set(site.instruction->operands[0].members()[n], matrices[n]);
  }

  bool run(const Op& op, Warp& warp) const {
    const ScatteredAccess access{{op.site, kind, address.space, 16, 16}};
    const Mask lanes = warp.active & kAllLanes >> (kWarpSize - 8 * registers.size());
    const PerLane<uint64_t> addresses = addressesIn(warp, address);
    std::array<Register, 4> matrices;
    for (Register& matrix : matrices) copyLanes(&matrix, &kZeros);
    auto* rows = reinterpret_cast<std::array<std::byte, 16>*>(matrices.data());
    if (kind == AccessKind::Store) {
      for (size_t n = 0; n < registers.size(); ++n)
        matrices[n] = transposes ? transposed(*registerIn(warp, registers[n])) : *registerIn(warp, registers[n]);
      const bool goesOn = access.make(warp, lanes, addresses.data(),
                                      [&](unsigned lane, std::byte* bytes) { std::memcpy(bytes, &rows[lane], 16); });
      if (warp.holdsUndefined) followStore(*op.site, warp, addresses);
      return goesOn;
    }
    const bool goesOn = access.make(warp, lanes, addresses.data(), [&](unsigned lane, const std::byte* bytes) {
      std::memcpy(&rows[lane], bytes, 16);
    });
    for (size_t n = 0; n < registers.size(); ++n) {
      if (transposes) matrices[n] = transposed(matrices[n]);
      writeRegister(warp, registers[n], matrices[n]);
    }
    if (const std::vector<Gap> gaps = takeGaps(warp); !gaps.empty()) followLoad(*op.site, warp, gaps);
    return goesOn;
  }
};

const Op* moveTransposed(const Op& op, Warp& warp) {
  const std::vector<ptx::Operand>& operands = op.site->instruction->operands;
  if (warp.holdsUndefined) warp.undefined->set(operands[0], transposed(warp.undefined->get(operands[1])));
  writeRegister(warp, op.slots[0], transposed(*registerIn(warp, op.slots[1])));
  return op.next();
}

void decodeMatrixMove(Decoder& d) {
  if (!d.take("m8n8")) return decodeByteMatrixMove(d);
  if (d.type() != Type::B16) Decoder::unsupported("its type is not modelled");
  const bool transposes = d.take("trans");
  if (d.opcode() == Opcode::Movmatrix) {
    d.emitWithOperands(moveTransposed, Type::B32, std::array{Type::B32});
    return;
  }
  const bool loads = d.opcode() == Opcode::Ldmatrix;
  d.elements(loads ? 0 : 1, size_t{1} << d.requireOneOf({"x1", "x2", "x4"}));
  emitDetailed(d, MatrixMove{d.address(d.operand(loads ? 1 : 0), d.takeSpace()),
                             loads ? destinationsOf(d, d.operand(0), Type::B32) : sourcesOf(d, d.operand(1), Type::B32),
                             loads ? AccessKind::Load : AccessKind::Store, transposes});
}

}  // namespace

MatrixShape takeShape(Decoder& d) {
  for (const std::string& modifier : d.site().mnemonic().modifiers) {
    MatrixShape shape;
    const char* at = modifier.c_str();
    const auto read = [&](char letter, unsigned& number) {
      if (*at == letter) at = std::from_chars(at + 1, modifier.c_str() + modifier.size(), number).ptr;
      return number != 0 && number <= 256;
    };
    if (read('m', shape.m) && read('n', shape.n) && read('k', shape.k) && *at == 0 && d.take(modifier)) return shape;
  }
  Decoder::unsupported("it has no shape");
}

Multiplication takeMultiplication(Decoder& decoder, Type a, Type b, Type c, Type d, unsigned k) {
  const auto isFactor = [&](Type type) {
    if (d == Type::S32) return !ptx::isFloat(type) && ptx::bitsOf(type) <= 8;
    if (d == Type::F64) return type == Type::F64;
    return type == Type::F16 || type == Type::BF16 || type == Type::TF32 || type == Type::E4M3 || type == Type::E5M2;
  };
  const auto isFloatSum = [](Type type) { return type == Type::F16 || type == Type::F32; };
  const bool sumsFit = d == Type::S32 || d == Type::F64 ? c == d : isFloatSum(c) && isFloatSum(d);
  if (!isFactor(a) || !isFactor(b) || ptx::bitsOf(a) != ptx::bitsOf(b) || !sumsFit)
    Decoder::unsupported("its types are not modelled");
  Multiplication how{.a = a, .b = b, .c = c, .d = d, .blocks = k * std::min(ptx::bitsOf(a), 32U) / 128};
  if (how.blocks == 0 || how.blocks > TensorCore::kMostBlocks) Decoder::unsupported("its shape is not modelled");
  how.saturates = d == Type::S32 && decoder.take("satfinite");
  if (a == Type::B1 && decoder.take("popc")) how.xors = decoder.requireOneOf({"and", "xor"}) == 1;
  return how;
}

unsigned selectorOf(Decoder& d, size_t operand, const Multiplication& how) {
  const uint64_t choices = (ptx::bitsOf(how.a) >= 16 ? 8 : 4) / how.blocks;
  if (d.integer(operand) >= choices || how.blocks % 2 != 0 || how.halves != 2 || how.d == Type::F64)
    Decoder::unsupported("its sparsity selector does not fit its shape");
  return static_cast<unsigned>(d.integer(operand));
}

bool MatrixProduct::run(const Op& op, Warp& warp) const {
  if (warp.holdsUndefined) followProduct(*this, *op.site, warp);
  if (how.d == Type::F64) {
    multiplyDoubles(*this, warp);
    return true;
  }
  TensorCore::Accumulators results;
  const auto multiply = [&](const TensorCore& core) {
    core.multiply(unpacked<TensorCore::Columns>(how, b, warp), registersIn(warp, c).data(), results);
  };
  metadata ? multiply({how, registersIn(warp, a).data(), registerIn(warp, *metadata), selector})
           : multiply(unpacked<TensorCore>(how, a, warp));
  for (size_t n = 0; n < d.size(); ++n) writeRegister(warp, d[n], results[n]);
  return true;
}

bool MatrixProduct::fitsItsShape() const {
  return a.size() == how.halves * how.blocks / (metadata ? 2 : 1) && b.size() == how.blocks &&
         c.size() == how.accumulators(how.c) && d.size() == how.accumulators(how.d);
}

void emitProduct(Decoder& d, MatrixProduct product) {
  const Multiplication& how = product.how;
  if (!product.fitsItsShape() || (how.halves == 1 && how.d != Type::S32 && how.d != Type::F64))
    Decoder::unsupported("its operands do not fit its shape");
  const Rounding rounding = how.d == Type::F64 ? takeRounding(d).value_or(Rounding::Nearest) : Rounding::Nearest;
  inFloatMode(d, {rounding}, [&] { emitDetailed(d, std::move(product)); });
}

void decodeMatrix(Decoder& d) {
  if (d.instruction().hasEffect(ptx::kTensorMemory)) return decodeTcgen05(d, addDots);
  emitConvergence(d);
  switch (d.opcode()) {
    case Opcode::Mma: return decodeMma(d);
    case Opcode::Ldmatrix:
    case Opcode::Stmatrix:
    case Opcode::Movmatrix: return decodeMatrixMove(d);
    case Opcode::WmmaLoad:
    case Opcode::WmmaMma:
    case Opcode::WmmaStore: return decodeWmma(d);
    default: return decodeWgmma(d);
  }
}

}  // namespace cudaemu::emulator
