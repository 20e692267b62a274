#include "emulator/code/program.h"

namespace cudaemu::emulator {

using ptx::Opcode;

ptx::Ordering Site::ordering() const {
  if (mnemonic().ordering) return *mnemonic().ordering;
  switch (mnemonic().opcode) {
    case Opcode::Atom:
    case Opcode::Red: return ptx::Ordering::Relaxed;
    case Opcode::Fence: return ptx::Ordering::AcqRel;
    case Opcode::Membar: return ptx::Ordering::Sc;
    default: return ptx::Ordering::Weak;
  }
}

ptx::Scope Site::scope() const {
  return mnemonic().scope.value_or(mnemonic().ordering == ptx::Ordering::Volatile ? ptx::Scope::Sys : ptx::Scope::Gpu);
}

}  // namespace cudaemu::emulator
