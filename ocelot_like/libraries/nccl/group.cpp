#include "ocelot_like/libraries/nccl/group.h"

#include <algorithm>
#include <numeric>

#include "ocelot_like/device/state.h"
#include "ocelot_like/libraries/nccl/known_ranks.h"
#include "ocelot_like/libraries/nccl/lookout.h"

namespace cudaemu::nccl {
namespace {

constexpr int kNoColour = -1;

struct Group {
  unsigned depth = 0;
  std::optional<device::Failure> failure;
  std::vector<std::shared_ptr<Transfer>> transfers;
  std::vector<std::shared_ptr<Division>> divisions;
  std::vector<std::shared_ptr<Call>> joins;
};

Group& ownGroup() {
  thread_local struct Owner {
    ~Owner() {
      if (group.transfers.empty()) return;
      device::reportMisuse({.what = "is in a group that never ends, so it never runs",
                            .hint = "call ncclGroupEnd() once for each ncclGroupStart()"},
                           group.transfers[0]->site);
      const std::scoped_lock lock(device::state().mutex);
      group = {};
    }

    Group group;
  } owner;
  return owner.group;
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
  if (division.wish.colour == kNoColour) return nullptr;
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
  startLookout();
  KnownRanks::only().add({rank->status()});
  const Request request = rank->status()->heading.request;
  return std::make_shared<Call>(callOfAll(std::move(rank), request));
}

void runIfWhole() {
  if (ownGroup().depth != 0) return;
  Group group = std::exchange(ownGroup(), {});
  if (group.failure) device::fail(group.failure->error, group.failure->why);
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

void spoilGroup(const device::Failure& failure) {
  if (ownGroup().depth != 0 && !ownGroup().failure) ownGroup().failure = failure;
}

void startGroup() { ++ownGroup().depth; }

void endGroup() {
  device::require(ownGroup().depth != 0, cudaErrorIllegalState, "no group has been started");
  --ownGroup().depth;
  runIfWhole();
}

}  // namespace cudaemu::nccl
