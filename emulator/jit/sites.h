#pragma once

#include <span>

#include "emulator/program/fault.h"
#include "emulator/program/program.h"

// Questions about one instruction of a decoded program, and its types.

namespace cudaemu::emulator::jit {

inline bool isInteger(ptx::Type type) {
  return !ptx::isFloat(type) && type != ptx::Type::U16x2 && type != ptx::Type::S16x2 && ptx::bitsOf(type) >= 8 &&
         ptx::bitsOf(type) <= 64 && ptx::classOf(type) != ptx::TypeClass::Opaque;
}
inline bool isReal(ptx::Type type) { return type == ptx::Type::F32 || type == ptx::Type::F64; }
inline bool isPlainType(ptx::Type type) { return isInteger(type) || isReal(type); }

std::span<const Op> opsOf(const Program& program, const Site& site);
bool isUnsupported(const Program& program, const Site& site);

/// Whether it is an `ld.param` or `st.param` that lies within a variable of `size` bytes, and moves plain registers or
/// numbers. Compiled code makes every such access to a call's parameter itself.
bool isPlainParameterAccess(const Site& site, uint64_t size);

/// Of an `ld`, `st`, `atom` or `red`.
AccessKind accessKindOf(const ptx::Mnemonic& mnemonic);

/// The routine that a `call` names. Null if it goes through a pointer, or to a builtin.
const DecodedRoutine* directCalleeOf(const Program& program, const Site& call);
/// Whether a `call` names a function with no body, such as `vprintf`.
bool callsBuiltin(const Program& program, const Site& call);
std::span<const ptx::Operand> argumentsOf(const ptx::Instruction& call);
std::span<const ptx::Operand> resultsOf(const ptx::Instruction& call);

}  // namespace cudaemu::emulator::jit
