#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

namespace cudaemu::analysis {

/// A C++ type. Chains of `target` are short and end; a struct from damaged data may hold itself.
struct Type {
  enum class Kind : uint8_t { Void, Bool, Signed, Unsigned, Float, Enum, Pointer, Reference, Array, Struct, Alias };

  struct Member {
    std::string name;  ///< Empty for an anonymous union.
    const Type* type;
    uint64_t offset = 0;
    uint8_t bitOffset = 0;  ///< From the least significant bit.
    uint8_t bitSize = 0;    ///< 0 unless it is a bit field.
    bool isBase = false;
  };

  Kind kind = Kind::Void;
  std::string name{};  ///< For an alias, a typedef's name or a qualifier.
  uint64_t size = 0;
  const Type* target = nullptr;
  uint64_t count = 0;  ///< An array's elements.
  bool isQualifier = false;
  unsigned depth = 0;  ///< The length of its chain of targets.
  std::vector<Member> members{};
  std::vector<std::pair<std::string, int64_t>> enumerators{};

  /// Without typedefs and qualifiers.
  const Type& bare() const;
  bool isInteger() const { return kind == Kind::Bool || isSigned() || kind == Kind::Unsigned; }
  bool isSigned() const { return kind == Kind::Signed || kind == Kind::Enum; }
  bool isScalar() const { return isInteger() || kind == Kind::Float || kind == Kind::Pointer; }
  /// As C writes it: "const float *", "int [2][64]".
  std::string spelling(const std::string& declarator = {}) const;
};

/// Makes types and keeps them.
class Types {
 public:
  Types() = default;
  Types(const Types&) = delete;
  Types& operator=(const Types&) = delete;

  /// Gives `void` for a type that is nested too deeply.
  Type& add(Type type);
  const Type& integer(uint64_t size, bool isSigned);
  const Type& boolean() { return *builtIn("bool"); }
  /// A fundamental type, one of <cstdint> or one of CUDA's vectors, such as `float4`. Null for any other name.
  const Type* builtIn(std::string_view name);
  const Type& pointerTo(const Type& target);
  const Type& arrayOf(const Type& element, uint64_t count);

 private:
  const Type* makeBuiltIn(std::string_view name);

  std::deque<Type> all_;
  std::array<const Type*, 10> integers_{};
  std::map<std::string, const Type*, std::less<>> builtIn_;
  std::map<const Type*, const Type*> pointers_;
  std::map<std::pair<const Type*, uint64_t>, const Type*> arrays_;
};

}  // namespace cudaemu::analysis
