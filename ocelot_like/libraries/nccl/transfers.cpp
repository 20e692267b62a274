#include "ocelot_like/libraries/nccl/transfers.h"

#include <algorithm>
#include <cstring>

#include "ocelot_like/device/state.h"

namespace cudaemu::nccl {
namespace {

using libraries::Task;
using libraries::Use;
using Arrival = Pattern::Arrival;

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
  task.find("sendbuff", address, 1, false);
  return !Task::holesIn(address, 1).empty();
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
  Use use = Use::Moved;
  std::exception_ptr bug;
  try {
    if (transfer.scalar.onDevice != nullptr) {
      scalar = task.reach(
          "scalar",
          {reinterpret_cast<uint64_t>(transfer.scalar.onDevice), Request{request.verb, 1, request.type}.partBytes()},
          Use::Read);
    }
    if (pattern.arrival == Arrival::Combined && !isBarrier(task, transfer)) use = Use::Read;
    if (sends) source = reachParts(task, "sendbuff", transfer.source, transfer, pattern.sendsByRank, use);
  } catch (const device::HostBug&) {
    bug = std::current_exception();
  }
  for (const int peer : transfer.peers) {
    std::vector<std::byte> part(sends && (!pattern.onlyRootReceives || peer == request.root) ? request.partBytes() : 0);
    std::vector<libraries::Hole> holes;
    if (source != nullptr && !part.empty()) {
      const size_t offset = pattern.sendsByRank ? static_cast<size_t>(peer) * part.size() : 0;
      std::memcpy(part.data(), source + offset, part.size());
      if (use == Use::Moved) holes = Task::holesIn(reinterpret_cast<uint64_t>(transfer.source) + offset, part.size());
      prescale(request, rank.size, scalar, part);
    }
    rank.post(peer, request, part, holes);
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
  std::vector<const std::byte*> parts;
  for (const std::optional<Message>& answer : answers) {
    if (target == nullptr || !answer || (pattern.onlyRootSends && answer->heading().sender != request.root)) continue;
    const size_t offset = pattern.arrival == Arrival::ByRank ? parts.size() * request.partBytes() : 0;
    if (pattern.arrival != Arrival::Combined) std::memcpy(target + offset, answer->data(), request.partBytes());
    task.leaveUnwritten(reinterpret_cast<uint64_t>(transfer.target) + offset, answer->holes());
    parts.push_back(answer->data());
  }
  if (pattern.arrival == Arrival::Combined && !parts.empty()) combine(request, parts, target);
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

/// Nothing else could ever answer those.
void requireOwnSendsMatched(const std::vector<std::shared_ptr<Transfer>>& own) {
  const auto count = [&](Verb verb) {
    return std::ranges::count_if(
        own, [&](const auto& each) { return each->request.verb == verb && each->peers[0] == each->rank->number; });
  };
  if (count(Verb::Send) == count(Verb::Recv)) return;
  device::reportMisuse({.what = "leaves a send or a receive between a rank and itself unmatched",
                        .hint = "put the two between one ncclGroupStart() and ncclGroupEnd()"});
  device::fail(cudaErrorIllegalState);
}

/// NCCL may block in a collective until all ranks have called it, as it does when it first connects them.
void warnOfUngroupedRanks(const std::vector<std::shared_ptr<Transfer>>& transfers) {
  struct Latest {
    int rank;
    uint64_t ordinal;
  };
  thread_local std::map<Id, Latest> earlier;
  std::map<Id, Latest> now;
  for (const auto& each : transfers) {
    if (each->request.isPointToPoint()) continue;
    Rank& rank = *each->rank;
    const Latest call = now[rank.id] = {rank.number, ++rank.collectives};
    const auto before = earlier.find(rank.id);
    if (before == earlier.end() || before->second.rank == call.rank || before->second.ordinal < call.ordinal) continue;
    device::reportMisuse({.what = "is called for several ranks by one thread, and not in one group",
                          .note = "On GPUs the first call may wait for the others, which then never come.",
                          .hint = "put the calls of all those ranks between ncclGroupStart() and ncclGroupEnd()",
                          .isWarning = true},
                         each->site);
  }
  for (const auto& [id, call] : now) earlier[id] = call;
}

}  // namespace

void launch(const std::vector<std::shared_ptr<Transfer>>& transfers) {
  std::vector<std::vector<std::shared_ptr<Transfer>>> byRank;
  for (const auto& transfer : transfers) {
    const auto own = std::ranges::find(byRank, transfer->rank, [](const auto& each) { return each[0]->rank; });
    (own == byRank.end() ? byRank.emplace_back() : *own).push_back(transfer);
  }
  std::ranges::for_each(byRank, requireOwnSendsMatched);
  warnOfUngroupedRanks(transfers);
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

}  // namespace cudaemu::nccl
