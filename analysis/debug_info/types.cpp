#include "analysis/debug_info/types.h"

#include <algorithm>
#include <bit>

namespace cudaemu::analysis {
namespace {

using Kind = Type::Kind;

constexpr unsigned kDeepestType = 64;

struct Fundamental {
  std::string_view names;  ///< Each between bars.
  Kind kind;
  uint64_t size;
};

constexpr std::array<Fundamental, 14> kFundamentals{{
    {"|void|", Kind::Void, 0},
    {"|bool|", Kind::Bool, 1},
    {"|char|signed char|int8_t|", Kind::Signed, 1},
    {"|unsigned char|uchar|uint8_t|", Kind::Unsigned, 1},
    {"|short|short int|int16_t|", Kind::Signed, 2},
    {"|unsigned short|unsigned short int|ushort|uint16_t|", Kind::Unsigned, 2},
    {"|int|signed|signed int|int32_t|", Kind::Signed, 4},
    {"|unsigned int|unsigned|uint|uint32_t|", Kind::Unsigned, 4},
    {"|long|long int|long long|long long int|longlong|int64_t|ptrdiff_t|intptr_t|", Kind::Signed, 8},
    {"|unsigned long|unsigned long int|unsigned long long|unsigned long long int|ulong|ulonglong|uint64_t|size_t|"
     "uintptr_t|",
     Kind::Unsigned, 8},
    {"|__half|half|", Kind::Float, 2},
    {"|__nv_bfloat16|nv_bfloat16|", Kind::Float, 2},
    {"|float|", Kind::Float, 4},
    {"|double|", Kind::Float, 8},
}};

}  // namespace

const Type& Type::bare() const {
  const Type* type = this;
  while (type->kind == Kind::Alias) type = type->target;
  return *type;
}

std::string Type::spelling(const std::string& declarator) const {
  const std::string spaced = declarator.empty() ? "" : ' ' + declarator;
  if (kind == Kind::Pointer || kind == Kind::Reference) {
    const std::string inner = (kind == Kind::Pointer ? '*' : '&') + declarator;
    return target->spelling(target->kind == Kind::Array ? '(' + inner + ')' : inner);
  }
  if (kind == Kind::Array) return target->spelling(declarator + '[' + (count == 0 ? "" : std::to_string(count)) + ']');
  if (!isQualifier) return (name.empty() ? "struct {...}" : name) + spaced;
  return target->kind == Kind::Pointer ? target->spelling(' ' + name + spaced)
                                       : name + ' ' + target->spelling(declarator);
}

Type& Types::add(Type type) {
  type.depth = type.target == nullptr ? 0 : type.target->depth + 1;
  return all_.emplace_back(type.depth > kDeepestType ? Type{.name = "void"} : std::move(type));
}

const Type& Types::integer(uint64_t size, bool isSigned) {
  static constexpr std::array kNames{"unsigned char", "char", "unsigned short", "short",
                                     "unsigned int",  "int",  "unsigned long",  "long"};
  const size_t index =
      2 * static_cast<size_t>(std::bit_width(std::clamp<uint64_t>(size, 1, 8) - 1)) + (isSigned ? 1 : 0);
  if (integers_[index] == nullptr) integers_[index] = builtIn(kNames[index]);
  return *integers_[index];
}

const Type* Types::builtIn(std::string_view name) {
  if (const auto known = builtIn_.find(name); known != builtIn_.end()) return known->second;
  const Type* type = makeBuiltIn(name);
  return type == nullptr ? nullptr : builtIn_[std::string(name)] = type;
}

const Type* Types::makeBuiltIn(std::string_view name) {
  if (name.empty() || name.find('|') != std::string_view::npos) return nullptr;
  for (const Fundamental& each : kFundamentals) {
    if (each.names.find('|' + std::string(name) + '|') != std::string_view::npos)
      return &add({each.kind, std::string(name), each.size});
  }
  const auto lanes = static_cast<uint64_t>(name.back() - '0');
  if (lanes < 1 || lanes > 4 || name.size() > std::string_view("ulonglong4").size()) return nullptr;
  const Type* element = builtIn(name == "dim3" ? "unsigned int" : name.substr(0, name.size() - 1));
  if (element == nullptr || !element->isScalar()) return nullptr;
  Type& vector = add({Kind::Struct, std::string(name), element->size * lanes});
  for (uint64_t n = 0; n < lanes; ++n)
    vector.members.push_back({std::string(1, "xyzw"[n]), element, n * element->size});
  return &vector;
}

const Type& Types::pointerTo(const Type& target) {
  const Type*& pointer = pointers_[&target];
  if (pointer == nullptr) pointer = &add({.kind = Kind::Pointer, .size = 8, .target = &target});
  return *pointer;
}

const Type& Types::arrayOf(const Type& element, uint64_t count) {
  const Type*& array = arrays_[{&element, count}];
  uint64_t size = 0;
  if (__builtin_mul_overflow(element.size, count, &size)) size = UINT64_MAX;
  if (array == nullptr) array = &add({.kind = Kind::Array, .size = size, .target = &element, .count = count});
  return *array;
}

}  // namespace cudaemu::analysis
