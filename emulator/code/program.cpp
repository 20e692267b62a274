#include "emulator/code/program.h"

namespace cudaemu::emulator {

using ptx::Opcode;

ptx::Ordering Site::ordering() const {
  if (mnemonic().ordering) return *mnemonic().ordering;
  switch (mnemonic().opcode) {
    case Opcode::Atom:
    case Opcode::Red:
    case Opcode::MbarrierExpectTx:
    case Opcode::MbarrierCompleteTx: return ptx::Ordering::Relaxed;
    case Opcode::Fence: return ptx::Ordering::AcqRel;
    case Opcode::Membar: return ptx::Ordering::Sc;
    case Opcode::BarrierClusterArrive:
    case Opcode::MbarrierArrive:
    case Opcode::MbarrierArriveDrop: return ptx::Ordering::Release;
    case Opcode::BarrierClusterWait:
    case Opcode::MbarrierTestWait:
    case Opcode::MbarrierTryWait: return ptx::Ordering::Acquire;
    default: return ptx::Ordering::Weak;
  }
}

ptx::Scope Site::scope() const {
  if (mnemonic().scope) return *mnemonic().scope;
  if (mnemonic().spelling.starts_with("mbarrier")) return ptx::Scope::Cta;
  if (mnemonic().spelling.starts_with("barrier.cluster")) return ptx::Scope::Cluster;
  return mnemonic().ordering == ptx::Ordering::Volatile ? ptx::Scope::Sys : ptx::Scope::Gpu;
}

}  // namespace cudaemu::emulator
