#include "ocelot_like/libraries/nccl/rank.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "ocelot_like/device/host_findings.h"

namespace cudaemu::nccl {
namespace {

using device::SharedFile;

/// Collectives share a queue, so that different ones meet and can be compared.
Verb queueOf(Verb verb) { return verb < Verb::Send ? Verb::AllReduce : verb; }

}  // namespace

Rank::Rank(device::Context& owner, Id name, int count, int own)
    : id(name),
      size(count),
      number(own),
      context(owner),
      latest(std::make_shared<device::Event>(cudaEventDisableTiming, owner)),
      mailbox_(name, own),
      statusFile_(SharedFile::make(sizeof(Status))) {
  if (!mailbox_.isOpen()) {
    device::reportMisuse({.what = fmt::format("is given rank {}, which another caller has taken", own)});
    device::fail(cudaErrorIllegalState);
  }
  const std::shared_ptr<std::byte> bytes = statusFile_.map(0, sizeof(Status));
  status_ = {bytes, new (bytes.get()) Status{{{.verb = Verb::Join, .root = size}, number}, getpid()}};
}

void Rank::post(int to, const Request& request, std::span<const std::byte> data) {
  const Heading heading{request, number};
  SharedFile file = SharedFile::make(sizeof heading + data.size());
  file.write(0, std::as_bytes(std::span(&heading, 1)));
  file.write(sizeof heading, data);
  const std::scoped_lock lock(mutex_);
  outboxes_[to].push_back(std::move(file));
}

void Rank::announce() {
  const std::scoped_lock lock(mutex_);
  for (int to = 0; to < size; ++to) outboxes_[to].emplace_back(fcntl(statusFile_.get(), F_DUPFD_CLOEXEC, 0));
}

std::optional<Message> Rank::take(int from, const Request& request) {
  const Verb answer = request.verb == Verb::Send ? Verb::Recv : request.verb == Verb::Recv ? Verb::Send : request.verb;
  const std::scoped_lock lock(mutex_);
  std::deque<Message>& inbox = inboxes_[{from, queueOf(answer)}];
  if (inbox.empty()) return std::nullopt;
  const Message message = inbox.front();
  inbox.pop_front();
  return message;
}

bool Rank::pump() {
  const std::scoped_lock lock(mutex_);
  for (auto& [to, outbox] : outboxes_) {
    while (!outbox.empty() && (mailbox_.send(to, outbox.front()) || hasLeft(to))) outbox.pop_front();
  }
  std::erase_if(outboxes_, [](const auto& entry) { return entry.second.empty(); });
  while (const std::optional<SharedFile> file = mailbox_.receive()) {
    if (file->size() < sizeof(Heading)) continue;
    const Message message{file->map(0, file->size())};
    inboxes_[{message.heading().sender, queueOf(message.heading().request.verb)}].push_back(message);
  }
  return outboxes_.empty();
}

bool Rank::hasLeft(int rank) const { return !statuses.empty() && !mailbox_.isListening(rank); }

void Rank::leave() {
  const std::scoped_lock lock(mutex_);
  mailbox_.close();
}

}  // namespace cudaemu::nccl
