#pragma once

#include "emulator/scheduling/operation.h"

namespace cudaemu::emulator {

/// Waits for a value in memory, so what it follows is known only when it ends.
class Gate : public Operation {
 public:
  explicit Gate(const HostStack& site) : Operation(Kind::Task, site) {}

  OperationPtr opener;         ///< The operation that wrote the value, if one is known to have.
  bool mayFollowHost = false;  ///< The host can write the value.
};

}  // namespace cudaemu::emulator
