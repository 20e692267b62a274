// NCCL's communicators. A configuration only tunes NCCL, and even one that does not block may be done at once.

#include <random>

#include "ocelot_like/device/memory.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/libraries/nccl/group.h"

namespace cudaemu::nccl {
namespace {

using device::at;
using device::require;

constexpr int kVersion = 22809;
constexpr uint64_t kMark = 0x6c63636e'756d6564;

struct UniqueId {
  uint64_t mark = kMark;
  Id id{};
  std::array<std::byte, 104> unused{};
};
static_assert(sizeof(UniqueId) == 128);

UniqueId freshId() {
  std::random_device source;
  std::uniform_int_distribution<uint64_t> any;
  return {.id = {any(source), any(source)}};
}

void join(void** comm, device::Context& context, int count, const UniqueId& id, int number) {
  require(comm != nullptr && number >= 0 && number < count);
  require(id.mark == kMark, cudaErrorInvalidValue, "ncclGetUniqueId did not make that id");
  const auto rank = std::make_shared<Rank>(context, id.id, count, number);
  *comm = rank->publish();
  addToGroup(rank);
}

void destroy(void* comm, bool aborts) {
  if (comm == nullptr) return;
  const std::shared_ptr<Rank> rank = rankOf(comm);
  rank->isAborted = aborts;
  device::waitFor(std::exchange(rank->latest->recorded, nullptr));
  rank->leave();
  rank->retire();
}

}  // namespace

CUDAEMU_EXPORT int ncclGetVersion(int* version) {
  if (version != nullptr) *version = kVersion;
  return version == nullptr ? kInvalidArgument : 0;
}

CUDAEMU_EXPORT const char* ncclGetErrorString(int result) {
  constexpr std::array kTexts{"no error",
                              "unhandled cuda error (run with NCCL_DEBUG=INFO for details)",
                              "unhandled system error (run with NCCL_DEBUG=INFO for details)",
                              "internal error - please report this issue to the NCCL developers",
                              "invalid argument (run with NCCL_DEBUG=WARN for details)",
                              "invalid usage (run with NCCL_DEBUG=WARN for details)",
                              "remote process exited or there was a network error",
                              "NCCL operation in progress"};
  return static_cast<size_t>(result) < kTexts.size() ? kTexts[static_cast<size_t>(result)] : "unknown result code";
}

CUDAEMU_EXPORT const char* ncclGetLastError(void* /*comm*/) { return ""; }

/// It starts nothing, as a program may fork its ranks afterwards.
CUDAEMU_EXPORT int ncclGetUniqueId(UniqueId* uniqueId) {
  if (uniqueId != nullptr) *uniqueId = freshId();
  return uniqueId == nullptr ? kInvalidArgument : 0;
}

CUDAEMU_EXPORT int ncclCommInitRank(void** comm, int nranks, UniqueId commId, int rank) {
  return call([&] { join(comm, device::Context::current(), nranks, commId, rank); });
}

CUDAEMU_EXPORT int ncclCommInitRankConfig(void** comm, int nranks, UniqueId commId, int rank, void* /*config*/) {
  return call([&] { join(comm, device::Context::current(), nranks, commId, rank); });
}

CUDAEMU_EXPORT int ncclCommInitRankScalable(void** newcomm, int nranks, int myrank, int nId, UniqueId* commIds,
                                            void* /*config*/) {
  return call([&] {
    require(nId > 0);
    join(newcomm, device::Context::current(), nranks, at(commIds), myrank);
  });
}

CUDAEMU_EXPORT int ncclCommInitAll(void** comm, int ndev, const int* devlist) {
  return call([&] {
    require(comm != nullptr && ndev > 0);
    const auto deviceOf = [&](int n) { return devlist == nullptr ? n : devlist[n]; };
    for (int n = 0; n < ndev; ++n) device::requireDevice(deviceOf(n));
    const UniqueId id = freshId();
    startGroup();
    for (int n = 0; n < ndev; ++n) join(&comm[n], device::Context::primary(deviceOf(n)), ndev, id, n);
    endGroup();
  });
}

CUDAEMU_EXPORT int ncclCommSplit(void* comm, int color, int key, void** newcomm, void* /*config*/) {
  return call([&] { addToGroup(Division{callOfAll(rankOf(comm), {Verb::Split}), {color, key}, &at(newcomm)}); });
}

CUDAEMU_EXPORT int ncclCommFinalize(void* comm) {
  return call([&] {
    if (comm == nullptr) return;
    require(!std::exchange(rankOf(comm)->isFinalized, true), cudaErrorInvalidValue, "it has been finalized already");
    device::waitFor(rankOf(comm)->latest->recorded);
  });
}

CUDAEMU_EXPORT int ncclCommDestroy(void* comm) {
  return call([&] { destroy(comm, false); });
}

CUDAEMU_EXPORT int ncclCommAbort(void* comm) {
  return call([&] { destroy(comm, true); });
}

CUDAEMU_EXPORT int ncclCommGetAsyncError(void* comm, int* asyncError) {
  return call([&] { at(asyncError) = rankOf(comm)->hasFailed ? kInvalidUsage : 0; });
}

CUDAEMU_EXPORT int ncclCommCount(void* comm, int* count) {
  return call([&] { at(count) = rankOf(comm)->size; });
}

CUDAEMU_EXPORT int ncclCommCuDevice(void* comm, int* device) {
  return call([&] { at(device) = rankOf(comm)->context.device.ordinal; });
}

CUDAEMU_EXPORT int ncclCommUserRank(void* comm, int* rank) {
  return call([&] { at(rank) = rankOf(comm)->number; });
}

/// Registering a buffer only spares a GPU a copy.
CUDAEMU_EXPORT int ncclCommRegister(void* comm, void* buff, size_t size, void** handle) {
  return call([&] {
    rankOf(comm);
    require(size == 0 || device::allocationAt(buff, size) != nullptr);
    at(handle) = buff;
  });
}

CUDAEMU_EXPORT int ncclCommDeregister(void* comm, void* /*handle*/) {
  return call([&] { rankOf(comm); });
}

CUDAEMU_EXPORT int ncclMemAlloc(void** ptr, size_t size) {
  return call([&] { api::check(cudaMalloc(ptr, size)); });
}

CUDAEMU_EXPORT int ncclMemFree(void* ptr) {
  return call([&] { api::check(cudaFree(ptr)); });
}

}  // namespace cudaemu::nccl
