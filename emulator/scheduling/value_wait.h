#pragma once

#include <functional>

#include "emulator/scheduling/operation.h"

namespace cudaemu::emulator {

struct Allocation;

/// Waits for a value in memory, so what it follows is known only when it ends.
class ValueWait : public Operation {
 public:
  ValueWait(const HostStack& site, const Allocation& memory, uint64_t at, unsigned bytes)
      : Operation(Kind::Task, site), allocation(memory), address(at), size(bytes) {}

  const Allocation& allocation;
  const uint64_t address;
  const unsigned size;
  OperationPtr opener;         ///< The stream's own write of the value, if that is where it came from.
  bool mayFollowHost = false;  ///< The host can write the value.
};

/// A stream's write of a word, for which other streams or the host may wait.
class ValueWrite : public Operation {
 public:
  ValueWrite(const HostStack& site, const Allocation& memory, uint64_t at, unsigned bytes)
      : Operation(Kind::Task, site), allocation(memory), address(at), size(bytes) {}

  const Allocation& allocation;
  const uint64_t address;
  const unsigned size;
  std::function<void()> onBegin;  ///< For the tool that passes order on through the word. It runs before the write.

 private:
  void begin() override {
    if (onBegin) onBegin();
  }
};

}  // namespace cudaemu::emulator
