#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ptx/isa/semantics.h"

namespace cudaemu::ptx {

enum class Opcode : uint8_t {
#define X(name, ...) name,
#include "ptx/isa/instructions.def"
#undef X
};

enum class Family : uint8_t {
  Arithmetic,
  Logic,
  Compare,
  Convert,
  Move,
  Memory,
  Stack,
  Async,
  Texture,
  Control,
  Synchronise,
  Collective,
  Matrix,
  Video,
};

inline constexpr unsigned kReads = 1;       ///< Reads memory.
inline constexpr unsigned kWrites = 2;      ///< Writes memory.
inline constexpr unsigned kJumps = 4;       ///< The lanes that execute it do not go on to the next instruction.
inline constexpr unsigned kSuspends = 8;    ///< Other lanes of the warp may run before it completes.
inline constexpr unsigned kReduces = 16;    ///< It updates memory atomically, and gives no result.
inline constexpr unsigned kBulk = 32;       ///< It starts, commits or waits for bulk copies.
inline constexpr unsigned kWarpgroup = 64;  ///< It starts, commits or waits for `wgmma` operations.
inline constexpr unsigned kMbarrier = 128;  ///< It operates on an mbarrier, and on nothing else.
inline constexpr unsigned kTensorMemory =
    256;  ///< It is of `tcgen05`. `kReads` and `kWrites` are not about that memory.

/// A row of `instructions.def`.
struct OpcodeFacts {
  std::string_view spellings;
  std::string_view operands;
  Family family;
  unsigned effects;
};

const OpcodeFacts& factsOf(Opcode opcode);

/// An opcode with its suffixes, such as `ld.relaxed.gpu.global.v2.f32`. Instructions of one spelling share one.
struct Mnemonic {
  std::string spelling;
  Opcode opcode = Opcode::Unknown;
  std::vector<Type> types;
  std::vector<Space> spaces;
  std::optional<Ordering> ordering;
  std::optional<Scope> scope;
  unsigned vectorSize = 1;
  std::vector<std::string> modifiers;  ///< The other suffixes, without their dots.
  Semantics semantics;

  static std::shared_ptr<const Mnemonic> parse(std::string_view spelling);

  bool has(std::string_view modifier) const;
  Space space() const { return spaces.empty() ? Space::Generic : spaces.front(); }
};

}  // namespace cudaemu::ptx
