#include "analysis/checks/races/advice.h"

#include <fmt/core.h>

namespace cudaemu::analysis {
namespace {

Advice onAsyncProxy(const Race& race) {
  const bool followsWrite = race.cause == Race::Cause::Proxy;
  const char* user = race.later.actor.queue == kMultiplies ? "wgmma" : "A bulk copy";
  std::string note = fmt::format(
      "{} goes through another proxy, which {}.", user,
      followsWrite ? "need not see an ordinary write" : "may overtake an ordinary read that a barrier has ordered");
  if (race.shortfall == Race::Shortfall::ProxyFenceSpace) {
    return {note + " The proxy fence between them covers other memory.",
            "use fence.proxy.async with no state space, which covers all"};
  }
  return {std::move(note), fmt::format("put fence.proxy.async after the {}, before the barrier or flag that follows it",
                                       followsWrite ? "write" : "read")};
}

Advice onUnorderedThreads(const Race& race, std::string_view between) {
  const Record& earlier = race.earlier;
  const Record& later = race.later;
  if (earlier.traits.isStrong && later.traits.isStrong) {
    if ((earlier.traits.elementSizes & later.traits.elementSizes) == 0)
      return {"Both are atomic or volatile, but their sizes differ.", "use one size for all atomic accesses there"};
    return {"Both are atomic, but the scope of one does not include the other's thread.",
            "widen the scope: atomicAdd() for atomicAdd_block(), or cuda::thread_scope_device"};
  }
  if (race.isKnownInWarp && (earlier.block != later.block || earlier.actor != later.actor)) {
    return {
        "Another lane of this warp is ordered after the earlier access, but this one is not. A shuffle or a vote "
        "orders no memory.",
        "put __syncwarp() after that lane's acquire or fence"};
  }
  if (race.shortfall == Race::Shortfall::TooWeak && earlier.block != later.block) {
    return {
        "A barrier lies between them, but it is relaxed, or its scope is too narrow. An mbarrier's is one block "
        "unless it says otherwise.",
        "arrive with .release.cluster, and wait with .acquire.cluster"};
  }
  if (earlier.block != later.block && race.line.allocation == nullptr)
    return {"They are in different blocks of a cluster, and no cluster barrier lies between them.",
            fmt::format("put cluster.sync() {}", between)};
  if (earlier.block != later.block) {
    return {"They are in different blocks, and nothing orders them.",
            "use atomics, or separate launches; with a flag or lock, the thread that sets it needs __threadfence() "
            "before, and the thread that sees it needs one after"};
  }
  if (earlier.actor.warp != later.actor.warp)
    return {"No barrier lies between them.", fmt::format("put __syncthreads() {}", between)};
  return {fmt::format("No barrier lies between them. Both are in warp {}, whose lanes need not run in step.",
                      later.actor.warp),
          fmt::format("put __syncthreads() or __syncwarp() {}", between)};
}

Advice onUnordered(const Race& race, std::string_view between) {
  if (race.shortfall == Race::Shortfall::WaitsOnlyForReads) {
    return {"The wait for the bulk copy has .read, so it shows only that the copy has read its source.",
            "leave .read out of that cp.async.bulk.wait_group"};
  }
  if (race.earlier.traits.proxy == ptx::Proxy::TensorMap) {
    return {"The copy may still be reading its tensor map.",
            "wait for the copy before changing the map, or change another map"};
  }
  if (race.earlier.actor.queue == kThreads) return onUnorderedThreads(race, between);
  return {"The earlier access is asynchronous, and this thread does not know it to be complete.",
          "wait for it first; if another thread started it, that thread must wait and then reach a barrier"};
}

}  // namespace

Advice adviceOn(const Race& race, std::string_view between) {
  switch (race.cause) {
    case Race::Cause::Lockstep:
      return {fmt::format("Lanes of warp {} pass data through volatile memory, which works only if they run in step. "
                          "This check is stricter than the memory model.",
                          race.later.actor.warp),
              fmt::format("put __syncwarp() {}", between)};
    case Race::Cause::LostUpdate:
      return {
          "Each stores a value computed from the old one. volatile does not make that atomic, so an update can be "
          "lost.",
          "use an atomic function, such as atomicAdd(); under a lock, put __threadfence() after it is taken and before "
          "it is released"};
    case Race::Cause::PassesData:
      return {"They pass data between warps with no barrier. volatile does not make one wait for the other.",
              fmt::format("put __syncthreads() {}; with a flag, put __threadfence_block() before it is set and after "
                          "it is seen",
                          between)};
    case Race::Cause::Proxy:
    case Race::Cause::ProxyAfterRead: return onAsyncProxy(race);
    case Race::Cause::TensorMap:
      return {"The copy reads its tensor map through a cache of its own, which need not see the write.",
              "put fence.proxy.tensormap::generic.release after the write, and in the copy's block put "
              "fence.proxy.tensormap::generic.acquire on this map before the copy"};
    case Race::Cause::Alias:
      return {"They go through different mappings of the memory, whose caches need not agree.",
              fmt::format("use one mapping, or put fence.proxy.alias {}", between)};
    case Race::Cause::NonCoherent:
      return {
          "The read goes through the read-only cache, which need not see what the same launch wrote. No barrier "
          "helps.",
          "use an ordinary load: not __ldg(), a texture, a surface or a const __restrict__ pointer; or read it in "
          "a later launch"};
    default: return onUnordered(race, between);
  }
}

}  // namespace cudaemu::analysis
