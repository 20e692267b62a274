#include "emulator/memory/combine.h"

#include <atomic>
#include <utility>

#include "emulator/common/narrow_floats.h"

namespace cudaemu::emulator {
namespace {

using Operator = Combination::Operator;
using ptx::Type;

uint32_t combineHalves(Operator how, NarrowFormat format, uint32_t a, uint32_t b) {
  const float x = format.widen(a);
  const float y = format.widen(b);
  if (how == Operator::Add) return format.narrow(x + y);
  if (x == y) return (how == Operator::Min ? a | b : a & b) & 0xffff;
  return format.narrow(std::isnan(y) || (how == Operator::Min ? x < y : x > y) ? x : y);
}

uint64_t combineFloats(Operator how, Type type, uint64_t a, uint64_t b, bool isGlobal) {
  if (type == Type::F64) {
    // On an H100, global memory passes a NaN on without quieting it.
    if (isGlobal && std::isnan(std::bit_cast<double>(b))) return b;
    if (std::isnan(std::bit_cast<double>(a))) return isGlobal ? a : a | uint64_t{1} << 51;
    return std::bit_cast<uint64_t>(std::bit_cast<double>(a) + std::bit_cast<double>(b));
  }
  const auto x = static_cast<uint32_t>(a);
  const auto y = static_cast<uint32_t>(b);
  if (type == Type::F32)
    return std::bit_cast<uint32_t>(addAtomically(std::bit_cast<float>(x), std::bit_cast<float>(y), isGlobal));
  const NarrowFormat format = type == Type::F16 || type == Type::F16x2 ? kF16 : kBf16;
  return combineHalves(how, format, x, y) | combineHalves(how, format, x >> 16, y >> 16) << 16;
}

template <class T>
T combine(const Combination& with, T a, T b, T c, bool isGlobal) {
  if (with.isFloat) return static_cast<T>(combineFloats(with.how, with.type, a, b, isGlobal));
  using Signed = std::make_signed_t<T>;
  const bool isLess = with.isSigned ? static_cast<Signed>(a) < static_cast<Signed>(b) : a < b;
  switch (with.how) {
    case Operator::Add: return a + b;
    case Operator::And: return a & b;
    case Operator::Or: return a | b;
    case Operator::Xor: return a ^ b;
    case Operator::Exch: return b;
    case Operator::Cas: return a == b ? c : a;
    case Operator::Inc: return a >= b ? 0 : a + 1;
    case Operator::Dec: return a == 0 || a > b ? b : a - 1;
    case Operator::Min: return isLess ? a : b;
    default: return isLess ? b : a;
  }
}

template <class T>
T update(const Combination& with, std::byte* bytes, uint64_t b, uint64_t c, bool isGlobal) {
  T& plain = *reinterpret_cast<T*>(bytes);
  const auto updated = [&](T old) { return combine(with, old, static_cast<T>(b), static_cast<T>(c), isGlobal); };
  if (!isGlobal) return std::exchange(plain, updated(plain));
  const std::atomic_ref<T> cell(plain);
  T seen = cell.load(std::memory_order_relaxed);
  while (!cell.compare_exchange_weak(seen, updated(seen))) {
  }
  return seen;
}

}  // namespace

bool Combination::exists(Operator how, Type type) {
  switch (type) {
    case Type::F32:
    case Type::F64: return how == Operator::Add;
    case Type::F16:
    case Type::F16x2:
    case Type::BF16:
    case Type::BF16x2: return how == Operator::Add || how == Operator::Min || how == Operator::Max;
    case Type::B16: return how == Operator::Cas;
    case Type::B32:
    case Type::U32:
    case Type::S32:
    case Type::B64:
    case Type::U64:
    case Type::S64: return true;
    default: return false;
  }
}

uint64_t Combination::apply(std::byte* cell, uint64_t b, uint64_t c, bool isGlobal) const {
  if (size == 4) return update<uint32_t>(*this, cell, b, c, isGlobal);
  return size == 8 ? update<uint64_t>(*this, cell, b, c, isGlobal) : update<uint16_t>(*this, cell, b, c, isGlobal);
}

}  // namespace cudaemu::emulator
