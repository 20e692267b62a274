#pragma once

#include <sys/types.h>

#include <map>
#include <mutex>

#include "ocelot_like/device/stream.h"
#include "ocelot_like/libraries/common/task.h"
#include "ocelot_like/libraries/nccl/mailbox.h"
#include "ocelot_like/libraries/nccl/request.h"

namespace cudaemu::nccl {

inline constexpr int64_t kSecond = 1'000'000'000;

/// How every message begins. Its data follows, and then the holes in that.
struct alignas(64) Heading {
  Request request;
  int sender;
  uint64_t size = 0;
  uint64_t holes = 0;
};

/// What a process does, from the stillest up.
enum class Pace : uint8_t {
  Waits,  ///< All its threads have long done nothing but wait for others, or spin.
  Dozes,  ///< Likewise, but one sleeps again and again. It may be counting.
  Works,
  UsesDevice,
};

/// What a rank shows the others for as long as they live. It is the message with which it joins.
struct Status {
  template <size_t N>
  using Text = std::array<char, N>;

  /// Finding a line is slow, so a rank shows where it is only for a finding. The first place stays.
  void tell(std::string_view doing, const emulator::HostStack& site);

  Heading heading;
  pid_t process;
  std::atomic<uint64_t> pending{};  ///< Its meetings that are queued or under way.
  // While it waits:
  std::atomic<uint64_t> blockedLooks{};  ///< How often in a row it has found that it cannot go on by itself.
  std::atomic<uint64_t> episode{};       ///< Advances whenever that count starts again.
  std::atomic<pid_t> culprit{};          ///< The process that it waits for, or 0 if it does not wait.
  std::atomic<bool> isHostStuck{};       ///< Its process will make no more calls until it goes on.
  // For its process's lookout:
  std::atomic<int64_t> askedAt{};
  std::atomic<int64_t> answeredAt{};
  std::atomic<Pace> pace{};
  std::atomic<bool> mustTell{};
  std::atomic<bool> hasGivenUp{};  ///< On a rank that might yet have come. The others then do so too.
  // Once there is a bug:
  std::atomic<bool> hasTold{};
  Text<160> action{};
  Text<256> function{};
  Text<1024> file{};
  uint32_t line = 0;
};

using Statuses = std::vector<std::shared_ptr<Status>>;

/// A message that has come.
struct Message {
  const Heading& heading() const { return *reinterpret_cast<const Heading*>(bytes.get()); }
  const std::byte* data() const { return bytes.get() + sizeof(Heading); }
  std::vector<libraries::Hole> holes() const;

  std::shared_ptr<std::byte> bytes;
};

/// One rank of a communicator: an `ncclComm_t`.
class Rank : public device::Object {
 public:
  Rank(device::Context& owner, Id name, int count, int own);

  /// Queues a message. Both this and `take` may be called from any thread.
  void post(int to, const Request& request, std::span<const std::byte> data,
            std::span<const libraries::Hole> holes = {});
  /// Posts its status to every rank.
  void announce();
  /// The next message from that rank that answers the request, if it has come.
  std::optional<Message> take(int from, const Request& request);
  /// Sends and receives what it can. Gives whether all that it posted has gone.
  bool pump();
  bool hasLeft(int rank) const;
  void leave();
  void awaitMail() const { mailbox_.awaitMail(); }

  const std::shared_ptr<Status>& status() const { return status_; }

  const Id id;
  const int size;
  const int number;
  device::Context& context;
  Statuses statuses;                      ///< By rank, once all have joined.
  std::shared_ptr<device::Event> latest;  ///< NCCL runs a communicator's calls in order, whatever their streams.
  uint64_t splits = 0;
  uint64_t collectives = 0;
  bool isFinalized = false;
  std::atomic<bool> hasFailed = false;
  std::atomic<bool> isAborted = false;

 private:
  /// It gets its file only when it is the next to go, as a process may have few of those open.
  struct Letter {
    std::vector<std::byte> bytes{};
    device::SharedFile file{};
  };

  bool send(int to, Letter& letter) const;

  mutable std::mutex mutex_;
  Mailbox mailbox_;
  device::SharedFile statusFile_;
  std::shared_ptr<Status> status_;
  std::map<int, std::deque<Letter>> outboxes_;
  std::map<std::pair<int, Verb>, std::deque<Message>> inboxes_;
};

}  // namespace cudaemu::nccl
