#include "ocelot_like/libraries/nccl/rank.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "analysis/findings/text.h"
#include "analysis/source/sites.h"
#include "ocelot_like/device/host_findings.h"

namespace cudaemu::nccl {
namespace {

using device::SharedFile;

/// Collectives share a queue, so that different ones meet and can be compared.
Verb queueOf(Verb verb) { return verb < Verb::Send ? Verb::AllReduce : verb; }

template <size_t N>
void copyText(Status::Text<N>& to, std::string_view text) {
  to[text.copy(to.data(), N - 1)] = 0;
}

}  // namespace

void Status::tell(std::string_view doing, const emulator::HostStack& site) {
  if (hasTold) return;
  const analysis::StackFrame place = analysis::shownFrame(analysis::hostSite({}, {}, site));
  copyText(action, doing);
  copyText(function, place.function);
  copyText(file, place.file);
  line = place.line;
  hasTold = true;
}

std::vector<libraries::Hole> Message::holes() const {
  std::vector<libraries::Hole> found(heading().holes);
  std::ranges::copy_n(data() + heading().size, std::ssize(std::as_bytes(std::span(found))),
                      reinterpret_cast<std::byte*>(found.data()));
  return found;
}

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

void Rank::post(int to, const Request& request, std::span<const std::byte> data,
                std::span<const libraries::Hole> holes) {
  const Heading heading{request, number, data.size(), holes.size()};
  Letter letter;
  for (const std::span<const std::byte> part : {std::as_bytes(std::span(&heading, 1)), data, std::as_bytes(holes)})
    letter.bytes.insert(letter.bytes.end(), part.begin(), part.end());
  const std::scoped_lock lock(mutex_);
  outboxes_[to].push_back(std::move(letter));
}

void Rank::announce() {
  const std::scoped_lock lock(mutex_);
  for (int to = 0; to < size; ++to)
    outboxes_[to].push_back({.file = SharedFile(fcntl(statusFile_.get(), F_DUPFD_CLOEXEC, 0))});
}

bool Rank::send(int to, Letter& letter) const {
  if (!letter.file) {
    letter.file = SharedFile::make(letter.bytes.size());
    letter.file.write(0, std::exchange(letter.bytes, {}));
  }
  return mailbox_.send(to, letter.file);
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
    while (!outbox.empty() && (send(to, outbox.front()) || hasLeft(to))) outbox.pop_front();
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
