#include "ocelot_like/libraries/nccl/group.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "ocelot_like/device/state.h"
#include "ocelot_like/libraries/common/task.h"

namespace cudaemu::nccl {
namespace {

using libraries::Task;
using libraries::Use;
using Arrival = Pattern::Arrival;

struct Group {
  unsigned depth = 0;
  std::vector<std::shared_ptr<Transfer>> transfers;
  std::vector<std::shared_ptr<Division>> divisions;
  std::vector<std::shared_ptr<Call>> joins;
};

Group& ownGroup() {
  thread_local Group group;
  return group;
}

std::byte* reachParts(Task& task, const char* name, const void* buffer, const Transfer& transfer, bool hasOneForEach,
                      Use use) {
  const uint64_t bytes = transfer.request.partBytes();
  const uint64_t parts = hasOneForEach ? transfer.peers.size() : 1;
  return task.reach(name, {reinterpret_cast<uint64_t>(buffer), 1, {{bytes * parts, 1}}}, use);
}

/// Programs make a barrier of an all-reduce of one element, which they never write and never read.
bool isBarrier(const Task& task, const Transfer& transfer) {
  if (transfer.request.verb != Verb::AllReduce || transfer.request.count != 1) return false;
  const auto address = reinterpret_cast<uint64_t>(transfer.source);
  const emulator::Allocation& memory = *task.find("sendbuff", address, 1, false).allocation;
  return memory.unwritten != 0 && memory.written && memory.written->read(address - memory.base, 1) == 0;
}

/// The peers get their messages even if the buffer is bad, or they would wait for ever.
void post(Task& task, Transfer& transfer) {
  const Request& request = transfer.request;
  const Pattern& pattern = request.pattern();
  Rank& rank = *transfer.rank;
  task.computation.countsAsLaunch = false;
  const bool sends = request.verb != Verb::Recv && (!pattern.onlyRootSends || rank.number == request.root);
  const std::byte* source = nullptr;
  const std::byte* scalar = transfer.scalar.bytes.data();
  std::exception_ptr bug;
  try {
    if (transfer.scalar.onDevice != nullptr) {
      scalar = task.reach(
          "scalar",
          {reinterpret_cast<uint64_t>(transfer.scalar.onDevice), Request{request.verb, 1, request.type}.partBytes()},
          Use::Read);
    }
    transfer.isBarrier = isBarrier(task, transfer);
    const Use use = pattern.arrival == Arrival::Combined && !transfer.isBarrier ? Use::Read : Use::Moved;
    if (sends) source = reachParts(task, "sendbuff", transfer.source, transfer, pattern.sendsByRank, use);
  } catch (const device::HostBug&) {
    bug = std::current_exception();
  }
  for (const int peer : transfer.peers) {
    std::vector<std::byte> part(sends && (!pattern.onlyRootReceives || peer == request.root) ? request.partBytes() : 0);
    if (source != nullptr && !part.empty()) {
      std::memcpy(part.data(), source + (pattern.sendsByRank ? static_cast<size_t>(peer) * part.size() : 0),
                  part.size());
      prescale(request, rank.size, scalar, part);
    }
    rank.post(peer, request, part);
  }
  rank.pump();
  if (bug) std::rethrow_exception(bug);
}

void deliver(Task& task, Transfer& transfer) {
  const Request& request = transfer.request;
  const Pattern& pattern = request.pattern();
  const std::vector<std::optional<Message>> answers = std::exchange(transfer.answers, {});
  if (request.verb == Verb::Send || (pattern.onlyRootReceives && transfer.rank->number != request.root)) return;
  std::byte* target =
      reachParts(task, "recvbuff", transfer.target, transfer, pattern.arrival == Arrival::ByRank, Use::Written);
  if (transfer.isBarrier) task.computation.holes = task.computation.operands;
  std::vector<const std::byte*> parts;
  for (const std::optional<Message>& answer : answers) {
    if (answer && (!pattern.onlyRootSends || answer->heading().sender == request.root)) parts.push_back(answer->data());
  }
  if (target == nullptr || parts.empty()) return;
  if (pattern.arrival == Arrival::Combined) return combine(request, parts, target);
  for (size_t n = 0; n < parts.size(); ++n)
    std::memcpy(target + n * request.partBytes(), parts[n], request.partBytes());
}

/// Findings name the call, and not the end of its group.
void enqueueFor(const Transfer& transfer, device::Stream& stream, std::function<void(Task&)> body) {
  stream.enqueue(device::LibraryWork{
      [&context = stream.context, site = transfer.site, body = std::move(body)](const emulator::HostStack& /*end*/) {
        return libraries::makeTask(context, site, body);
      }});
}

void follow(device::Stream& later, device::Stream& earlier) {
  if (&later == &earlier) return;
  const auto event = std::make_shared<device::Event>(cudaEventDisableTiming, earlier.context);
  earlier.record(event);
  later.waitForEvent(event);
}

/// A rank's calls all run in the stream of its first. All ranks post before any waits, as they may share a stream.
void launch(const std::vector<std::shared_ptr<Transfer>>& transfers) {
  std::vector<std::vector<std::shared_ptr<Transfer>>> byRank;
  for (const auto& transfer : transfers) {
    const auto own = std::ranges::find(byRank, transfer->rank, [](const auto& each) { return each[0]->rank; });
    (own == byRank.end() ? byRank.emplace_back() : *own).push_back(transfer);
  }
  for (const auto& own : byRank) {
    device::Stream& stream = *own[0]->stream;
    if (!stream.capture) stream.waitForEvent(own[0]->rank->latest);
    for (const auto& transfer : own) {
      follow(stream, *transfer->stream);
      enqueueFor(*transfer, stream, [transfer](Task& task) { post(task, *transfer); });
    }
  }
  for (const auto& own : byRank) {
    device::Stream& stream = *own[0]->stream;
    stream.enqueue(
        device::LibraryWork{[own](const emulator::HostStack&) { return makeMeeting({own.begin(), own.end()}); }});
    for (const auto& transfer : own)
      enqueueFor(*transfer, stream, [transfer](Task& task) { deliver(task, *transfer); });
    for (const auto& transfer : own) follow(*transfer->stream, stream);
    if (!stream.capture) stream.record(own[0]->rank->latest);
  }
  for (const auto& transfer : transfers) transfer->stream.reset();  // A worker may not be the one to destroy it.
}

/// The host waits for these, which are in no stream.
template <class Calls>
void meetNow(const Calls& calls) {
  std::vector<emulator::OperationPtr> meetings;
  for (const auto& each : calls)
    meetings.push_back(device::Placement{each->rank->context, 0, {}}.submit(makeMeeting({each})));
  std::ranges::for_each(meetings, device::waitQuietlyFor);
  device::require(std::ranges::none_of(calls, [](const auto& each) { return each->answers.empty(); }),
                  cudaErrorIllegalState);
}

/// Null if it wished for no part.
std::shared_ptr<Rank> partOf(const Division& division) {
  Rank& parent = *division.rank;
  const uint64_t ordinal = ++parent.splits;
  if (division.wish.colour < 0) return nullptr;
  int size = 0;
  int number = 0;
  for (const std::optional<Message>& answer : division.answers) {
    const auto* other = answer ? reinterpret_cast<const Division::Wish*>(answer->data()) : nullptr;
    if (other == nullptr || other->colour != division.wish.colour) continue;
    ++size;
    number += std::pair(other->key, answer->heading().sender) < std::pair(division.wish.key, parent.number) ? 1 : 0;
  }
  const std::string lineage =
      std::to_string(parent.id[1]) + ' ' + std::to_string(ordinal) + ' ' + std::to_string(division.wish.colour);
  return std::make_shared<Rank>(parent.context, Id{parent.id[0], std::hash<std::string>{}(lineage)}, size, number);
}

std::shared_ptr<Call> joinOf(std::shared_ptr<Rank> rank) {
  const Request request = rank->status().heading.request;
  return std::make_shared<Call>(callOfAll(std::move(rank), request));
}

void runIfWhole() {
  if (ownGroup().depth != 0) return;
  Group group = std::exchange(ownGroup(), {});
  for (const auto& division : group.divisions) {
    for (const int peer : division->peers)
      division->rank->post(peer, division->request, std::as_bytes(std::span(&division->wish, 1)));
  }
  meetNow(group.divisions);
  for (const auto& division : group.divisions) {
    const std::shared_ptr<Rank> part = partOf(*division);
    *division->result = part ? part->publish().value : nullptr;
    if (part) group.joins.push_back(joinOf(part));
  }
  for (const auto& join : group.joins) join->rank->announce();
  meetNow(group.joins);
  launch(group.transfers);
}

}  // namespace

Call callOfAll(std::shared_ptr<Rank> rank, Request request) {
  std::vector<int> peers(static_cast<size_t>(rank->size));
  std::iota(peers.begin(), peers.end(), 0);
  return {std::move(rank), request, std::move(peers), device::caller()};
}

void addToGroup(Transfer transfer) {
  ownGroup().transfers.push_back(std::make_shared<Transfer>(std::move(transfer)));
  runIfWhole();
}

void addToGroup(Division division) {
  ownGroup().divisions.push_back(std::make_shared<Division>(std::move(division)));
  runIfWhole();
}

void addToGroup(std::shared_ptr<Rank> rank) {
  ownGroup().joins.push_back(joinOf(std::move(rank)));
  runIfWhole();
}

void startGroup() { ++ownGroup().depth; }

void endGroup() {
  device::require(ownGroup().depth != 0, cudaErrorIllegalState, "no group has been started");
  --ownGroup().depth;
  runIfWhole();
}

}  // namespace cudaemu::nccl
