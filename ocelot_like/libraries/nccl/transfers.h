#pragma once

#include "ocelot_like/libraries/nccl/meeting.h"

namespace cudaemu::nccl {

/// A custom reduction's factor.
struct Scalar {
  int type = 0;
  std::array<std::byte, 8> bytes{};
  const void* onDevice = nullptr;
};

/// A call that moves data in a stream.
struct Transfer : Call {
  const void* source = nullptr;
  void* target = nullptr;
  std::shared_ptr<device::Stream> stream{};
  Scalar scalar{};
};

/// Queues those of one group. A rank's calls all run in the stream of its first. All ranks post before any waits, as
/// they may share a stream.
void launch(const std::vector<std::shared_ptr<Transfer>>& transfers);

}  // namespace cudaemu::nccl
