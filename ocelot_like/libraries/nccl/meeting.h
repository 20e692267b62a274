#pragma once

#include "ocelot_like/libraries/nccl/rank.h"

namespace cudaemu::nccl {

/// One rank's part in one call. It posts a message to each of its peers, and needs one from each.
struct Call {
  /// Those that have not answered yet.
  std::vector<int> absentPeers() const;

  std::shared_ptr<Rank> rank;
  Request request;
  std::vector<int> peers;
  emulator::HostStack site;
  std::vector<std::optional<Message>> answers{};  ///< By peer. It is emptied if the call fails.
};

/// An operation that ends when all the calls, which are one rank's, have their answers. Or else it finds that they
/// disagree or never will, and says so.
emulator::OperationPtr makeMeeting(std::vector<std::shared_ptr<Call>> calls);

}  // namespace cudaemu::nccl
