#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace cudaemu::ptx {

enum class TypeClass : uint8_t { Predicate, Bits, Unsigned, Signed, Float, Opaque };

// X(enumerator, spelling, bits, class)
// clang-format off
#define CUDAEMU_PTX_TYPES(X) \
  X(Pred, "pred", 1, Predicate) X(B1, "b1", 1, Bits) X(B8, "b8", 8, Bits) X(B16, "b16", 16, Bits) \
  X(B32, "b32", 32, Bits) X(B64, "b64", 64, Bits) X(B128, "b128", 128, Bits) X(U2, "u2", 2, Unsigned) \
  X(U4, "u4", 4, Unsigned) X(U8, "u8", 8, Unsigned) X(U16, "u16", 16, Unsigned) X(U32, "u32", 32, Unsigned) \
  X(U64, "u64", 64, Unsigned) X(U16x2, "u16x2", 32, Unsigned) X(S2, "s2", 2, Signed) X(S4, "s4", 4, Signed) \
  X(S8, "s8", 8, Signed) X(S16, "s16", 16, Signed) X(S32, "s32", 32, Signed) X(S64, "s64", 64, Signed) \
  X(S16x2, "s16x2", 32, Signed) X(F16, "f16", 16, Float) X(F16x2, "f16x2", 32, Float) X(BF16, "bf16", 16, Float) \
  X(BF16x2, "bf16x2", 32, Float) X(TF32, "tf32", 32, Float) X(F32, "f32", 32, Float) \
  X(F32x2, "f32x2", 64, Float) X(F64, "f64", 64, Float) X(E4M3, "e4m3", 8, Float) \
  X(E5M2, "e5m2", 8, Float) X(E4M3x2, "e4m3x2", 16, Float) X(E5M2x2, "e5m2x2", 16, Float) \
  X(E2M1, "e2m1", 4, Float) X(E2M3, "e2m3", 6, Float) X(E3M2, "e3m2", 6, Float) X(UE4M3, "ue4m3", 8, Float) \
  X(UE8M0, "ue8m0", 8, Float) X(E2M1x2, "e2m1x2", 8, Float) X(E2M3x2, "e2m3x2", 16, Float) \
  X(E3M2x2, "e3m2x2", 16, Float) X(UE8M0x2, "ue8m0x2", 16, Float) \
  X(TexRef, "texref", 64, Opaque) X(SamplerRef, "samplerref", 64, Opaque) X(SurfRef, "surfref", 64, Opaque)
// clang-format on

enum class Type : uint8_t {
#define X(name, spelling, bits, typeClass) name,
  CUDAEMU_PTX_TYPES(X)
#undef X
};

std::optional<Type> typeNamed(std::string_view name);
std::string_view nameOf(Type type);
unsigned bitsOf(Type type);
TypeClass classOf(Type type);
inline unsigned bytesOf(Type type) { return (bitsOf(type) + 7) / 8; }
/// Whether it is two values of half its size (PTX ISA 5.2.5).
bool isPacked(Type type);
inline bool isFloat(Type type) { return classOf(type) == TypeClass::Float; }
inline bool isSigned(Type type) { return classOf(type) == TypeClass::Signed; }

/// State spaces (PTX ISA 5.1). `Shared` is `.shared::cta`.
enum class Space : uint8_t { Generic, Global, Shared, SharedCluster, Local, Const, Param, Tex };

std::optional<Space> spaceNamed(std::string_view name);
std::string_view nameOf(Space space);

/// The `.sem` qualifier of a memory operation or fence (PTX ISA 8.4).
enum class Ordering : uint8_t { Weak, Volatile, Relaxed, Acquire, Release, AcqRel, Sc };

std::optional<Ordering> orderingNamed(std::string_view name);

/// Each scope includes those before it (PTX ISA 8.5).
enum class Scope : uint8_t { Cta, Cluster, Gpu, Sys };

std::optional<Scope> scopeNamed(std::string_view name);

}  // namespace cudaemu::ptx
