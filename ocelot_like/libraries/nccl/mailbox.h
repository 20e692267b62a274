#pragma once

#include <array>
#include <deque>
#include <optional>

#include "ocelot_like/device/shared_file.h"

namespace cudaemu::nccl {

/// Names a communicator among all of the machine's.
using Id = std::array<uint64_t, 2>;

/// Carries files of shared memory between the ranks of a communicator, in order, whichever processes they are in.
/// It is an abstract Unix socket, so it leaves nothing behind. Nothing here blocks.
class Mailbox {
 public:
  /// It is not open if another has that rank already.
  Mailbox(Id id, int rank);

  bool isOpen() const { return static_cast<bool>(socket_); }
  void close() { socket_ = device::SharedFile(); }
  bool isListening(int rank) const;
  /// False if that rank does not listen, or has no room for now.
  bool send(int rank, const device::SharedFile& file) const;
  /// Only what the same user has sent.
  std::optional<device::SharedFile> receive() const;
  /// Rests until something comes, or for a moment.
  void awaitMail() const;

 private:
  Id id_;
  device::SharedFile socket_;
};

}  // namespace cudaemu::nccl
