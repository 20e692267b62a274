#pragma once

#include "analysis/debug_info/types.h"

// What a module's source called things, and where they lie. A place in the code is a line of the PTX text, which the
// passes keep while they move instructions.

namespace cudaemu::ptx {
struct Module;
}  // namespace cudaemu::ptx

namespace cudaemu::analysis {

struct CodeRange {
  uint32_t begin = 0;
  uint32_t end = UINT32_MAX;

  bool contains(uint32_t ptxLine) const { return begin <= ptxLine && ptxLine < end; }
};

struct Location {
  enum class Kind : uint8_t {
    Constant,    ///< The value is `offset`.
    Register,    ///< The value is in the register `name`.
    AtRegister,  ///< The address is that register's value plus `offset`.
    AtSymbol,    ///< The address is that of the PTX variable `name`, plus `offset`.
  };

  Kind kind = Kind::Constant;
  std::string name{};
  uint64_t offset = 0;
  bool isIndirect = false;  ///< What lies at the address is only a pointer to the value.
  CodeRange range{};
};

struct Variable {
  std::string name;
  const Type* type;
  std::vector<Location> locations{};  ///< Outside their ranges it is optimised out.
  bool isParameter = false;
};

/// A function, an inlined call or a block.
struct Scope {
  const Scope* parent = nullptr;
  CodeRange range{};
  bool isFunction = false;
  std::string name{};
  const Type* result = nullptr;  ///< Null for `void`.
  uint32_t callFile = 0;
  uint32_t callLine = 0;
  std::vector<Variable> variables{};
  std::vector<const Scope*> children{};
};

struct DebugInfo {
  Types types;
  std::deque<Scope> scopes;
  std::map<uint32_t, const Scope*> functions;  ///< By their index in the module.
  std::vector<Variable> globals;
  std::map<std::string, const Type*, std::less<>> namedTypes;
  std::map<std::string, std::pair<const Type*, int64_t>, std::less<>> enumerators;
};

/// Reads the module's DWARF sections into `info`. It trusts nothing in them, and leaves out what is damaged.
void readDwarf(const ptx::Module& module, DebugInfo& info);

}  // namespace cudaemu::analysis
