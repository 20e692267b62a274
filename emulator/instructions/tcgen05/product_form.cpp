#include "emulator/instructions/tcgen05/product_form.h"

#include <fmt/core.h>

namespace cudaemu::emulator {
namespace {

using Kind = ProductKind::Kind;
using ptx::Type;

constexpr Type kNoType = Type::Pred;

Type factorTypeOf(Kind kind, unsigned code) {
  using enum Type;
  switch (kind) {
    case Kind::Tf32: return code == 2 ? TF32 : kNoType;
    case Kind::F16: return code == 0 ? F16 : code == 1 ? BF16 : kNoType;
    case Kind::I8: return code == 0 ? U8 : code == 1 ? S8 : kNoType;
    case Kind::F8f6f4:
    case Kind::Mxf8f6f4: return std::array{E4M3, E5M2, kNoType, E2M3, E3M2, E2M1, kNoType, kNoType}[code];
    default: return code == 1 ? E2M1 : kNoType;
  }
}

Type sumTypeOf(Kind kind, unsigned code) {
  if (kind == Kind::I8) return code == 2 ? Type::S32 : kNoType;
  return code == 1 ? Type::F32 : code == 0 && kind != Kind::Tf32 ? Type::F16 : kNoType;
}

}  // namespace

ProductForm::ProductForm(const ProductKind& text, uint32_t descriptor)
    : ProductKind(text),
      m((descriptor >> 24 & 31) * 16),
      n((descriptor >> 17 & 63) * 8),
      selector(descriptor & 3),
      saysSparse((descriptor & 4) != 0),
      saysDepthOf96(packsPairs() && descriptor >> 31 != 0) {
  const auto field = [&](unsigned first, unsigned bits) { return descriptor >> first & ((1U << bits) - 1); };
  a = {factorTypeOf(kind, field(7, 3)), field(13, 1) != 0, field(15, 1) != 0, field(29, 2)};
  b = {factorTypeOf(kind, field(10, 3)), field(14, 1) != 0, field(16, 1) != 0, field(4, 2)};
  if (isScaled() && field(23, 1) == 0) scaleType = Type::UE4M3;
  rule.sum = isScaled() ? Type::F32 : sumTypeOf(kind, field(4, 2));
  rule.depth = (kind == Kind::Tf32 ? 8 : kind == Kind::F16 ? 16 : packsPairs() ? 64 : 32) * (isSparse ? 2 : 1);
  rule.group = packsPairs() ? rule.depth / 4 : 1;
  rule.saturates = field(3, 1) != 0;
}

Packing ProductForm::packingOf(const Side& side) const {
  const unsigned bits = ptx::bitsOf(side.type);
  return {bits, packsPairs() ? 32 : 128 / std::max(bits, 8U)};
}

/// PTX ISA 9.7.16.2.1.
bool ProductForm::hasValidShape() const {
  if (n == 0 || n > 256) return false;
  if (isWeightStationary) return (m == 32 || m == 64 || m == 128) && (n == 64 || n == 128 || (n == 256 && !isSparse));
  const unsigned step = (isPair ? 16 : 8) * (kind == Kind::I8 && (isPair || n > 32) ? 2 : 1);
  return n % step == 0 && (rows() == 128 || (rows() == 64 && (!isScaled() || (isPair && !isSparse))));
}

std::string ProductForm::whyInvalid() const {
  if (a.type == kNoType || b.type == kNoType || rule.sum == kNoType) return "names a type that its kind lacks";
  if (saysSparse != isSparse) return isSparse ? "says that A is dense" : "says that A is sparse";
  if (!hasValidShape()) return fmt::format("has the shape {} x {}", m, n);
  if (saysDepthOf96) return "says that K is 96, which needs sm_103a";
  if (rule.sum == Type::F16 && (a.type == Type::BF16 || b.type == Type::BF16)) return "sums bf16 products in f16";
  if (kind == Kind::I8 && (a.isNegated || b.isNegated)) return "negates integers";
  if ((a.isTransposed || b.isTransposed) && packsPairs()) return "transposes 4-bit elements";
  if (b.isTransposed && n / (isPair ? 2 : 1) % packingOf(b).perUnit != 0)
    return fmt::format("transposes B, whose {} columns do not fill units of 16 bytes", n);
  if (isScaled() && (a.firstScale % scales != 0 || b.firstScale % scales != 0))
    return "has a scale ID that is not aligned";
  if (scaleType == Type::UE4M3 && scales != 4) return "has scales of type ue4m3, which need blocks of 16";
  return {};
}

}  // namespace cudaemu::emulator
