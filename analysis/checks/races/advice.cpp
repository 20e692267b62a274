#include "analysis/checks/races/advice.h"

#include <fmt/core.h>

#include "analysis/checks/races/route.h"
#include "analysis/findings/text.h"

namespace cudaemu::analysis {
namespace {

using emulator::Site;
using ptx::Opcode;
using ptx::Ordering;
using ptx::Scope;

constexpr const char* kNothingOrdersBlocks = "They are in different blocks, and nothing orders them.";
constexpr const char* kNoBarrier = "No barrier lies between them.";
constexpr const char* kOwnElements = "let only one thread write it, or give each thread an element of its own";

auto hasOpcode(auto... opcodes) {
  return [=](const Site& site) { return ((site.instruction->opcode() == opcodes) || ...); };
}
bool isCountedBarrier(const Site& site) {
  return hasOpcode(Opcode::BarSync, Opcode::BarArrive)(site) && site.instruction->operands.size() == 2;
}
bool isFenceOf(const Site& site, ptx::Proxy proxy) {
  return hasOpcode(Opcode::Fence, Opcode::Membar)(site) && site.semantics().proxy == proxy &&
         !site.semantics().fencesOnlyMbarrierInit;
}
bool isThreadFence(const Site& site) { return isFenceOf(site, ptx::Proxy::Generic); }
bool isGroupWait(const Site& site) {
  return hasOpcode(Opcode::CpAsyncWaitGroup, Opcode::CpAsyncWaitAll, Opcode::CpAsyncBulkWaitGroup,
                   Opcode::WgmmaWaitGroup)(site);
}
/// A strong access that could be to a flag, a counter or a lock.
bool isOfFlag(const Site& site) {
  return site.isStrong() && ptx::factsOf(site.instruction->opcode()).family == ptx::Family::Memory &&
         !site.mnemonic().types.empty() && !ptx::isFloat(site.mnemonic().types[0]);
}
/// An atomic whose result is compared with one value, or handed to the block, as when the last to finish goes on.
bool drawsTicket(const Site& site) {
  return site.instruction->opcode() == Opcode::Atom &&
         std::ranges::any_of(site.routine->code.instructions, [&](const ptx::Instruction& user) {
           const bool decides = user.opcode() == Opcode::Setp && (user.mnemonic->has("eq") || user.mnemonic->has("ne"));
           const bool shares = user.opcode() == Opcode::St && user.mnemonic->space() == ptx::Space::Shared;
           return (decides || shares) && std::ranges::count(user.operands, site.instruction->operands[0]) != 0;
         });
}

/// The names of a sort of asynchronous work.
struct AsyncWords {
  const char* work;
  const char* commit;
  const char* wait;
  ptx::AsyncGroup group;
};

AsyncWords wordsFor(unsigned queue) {
  if (queue == kMultiplies) return {"wgmma", "wgmma.commit_group", "wgmma.wait_group", ptx::AsyncGroup::Multiplies};
  if (queue == kBulkCopies)
    return {"bulk copy", "cp.async.bulk.commit_group", "cp.async.bulk.wait_group", ptx::AsyncGroup::BulkCopies};
  return {"copy", "__pipeline_commit() or cp.async.commit_group", "__pipeline_wait_prior() or cp.async.wait_group",
          ptx::AsyncGroup::Copies};
}

class Adviser {
 public:
  Adviser(const Race& race, const RaceScene& scene)
      : race_(race),
        scene_(scene),
        launch_(scene.launch),
        first_{race.earlier, scene.earlier},
        second_{race.later, scene.later},
        route_(launch_, first_.point, second_.point) {
    // Which came first was the schedule's choice. The author means the order of the text, unless a barrier has that.
    Route back(launch_, second_.point, first_.point);
    const auto cost = [&](const Route& route) {
      return std::tuple(!route.exists(), isInBlock() && route.isBarred(), route.goesRound());
    };
    if (cost(back) >= cost(route_)) return;
    std::swap(first_, second_);
    route_ = std::move(back);
  }

  Advice advice() const {
    switch (race_.cause) {
      case Race::Cause::Lockstep:
        return {fmt::format("Lanes of warp {} pass data through volatile memory, which works only if they run in step. "
                            "This check is stricter than the memory model.",
                            race_.later.actor.warp),
                "put __syncwarp() after each read of another lane's value, and after each write"};
      case Race::Cause::LostUpdate:
        return {
            "Each stores a value computed from the old one. volatile does not make that atomic, so an update can be "
            "lost.",
            "use an atomic function, such as atomicAdd(); under a lock, put __threadfence() after it is taken and "
            "before it is released"};
      case Race::Cause::PassesData:
        return onFlag().value_or(
            Advice{"They pass data between warps with no barrier. volatile does not make one wait for the other.",
                   put("__syncthreads()")});
      case Race::Cause::Proxy:
      case Race::Cause::ProxyAfterRead: return onAsyncProxy();
      case Race::Cause::TensorMap:
        return {"The copy reads its tensor map through a cache of its own, which need not see the write.",
                "put fence.proxy.tensormap::generic.release after the write, and in the copy's block put "
                "fence.proxy.tensormap::generic.acquire on this map before the copy"};
      case Race::Cause::Alias:
        return {"They go through different mappings of the memory, whose caches need not agree.",
                "use one mapping, or " + put("fence.proxy.alias")};
      case Race::Cause::NonCoherent:
        return {
            "The read goes through the read-only cache, which need not see what the same launch wrote. No barrier "
            "helps.",
            "use an ordinary load: not __ldg(), a texture, a surface or a const __restrict__ pointer; or read it in a "
            "later launch"};
      default: return race_.earlier.actor.queue == kThreads ? onThreads() : onAsynchronous();
    }
  }

 private:
  struct Side {
    const char* noun() const { return record.traits.writes || record.traits.repeats ? "write" : "read"; }

    Record record;
    DevicePoint point;
  };

  bool isInBlock() const { return race_.earlier.block == race_.later.block; }
  Stack framesOf(const DevicePoint& point) const {
    return shownFrames(deviceStack(launch_.kernel(), *point.site, point.path));
  }

  std::string nameOf(const StackFrame& frame) const {
    return frame.file == framesOf(scene_.later)[0].file ? fmt::format("line {}", frame.line) : placeOf(frame);
  }
  /// " at line 12", or nothing without lines.
  std::string at(const Site* site) const {
    const StackFrame frame = framesOf({site})[0];
    return frame.file.empty() ? "" : " at " + nameOf(frame);
  }

  /// Whether the second access is in the code before the first too, as in an unrolled loop.
  bool hasEarlierCopy() const {
    const ptx::Instruction& second = *second_.point.site->instruction;
    return Route::around(launch_, first_.point).first([&](const Site& site) {
      return site.id <= first_.point.site->id && site.instruction->opcode() == second.opcode() &&
             site.mnemonic().space() == second.mnemonic->space() &&
             framesOf({&site})[0] == framesOf({second_.point.site})[0];
    }) != nullptr;
  }

  /// Where a barrier would go.
  std::string put(std::string_view barrier) const {
    const Stack from = framesOf(first_.point);
    const Stack to = framesOf(second_.point);
    const auto [start, end] = std::mismatch(from.rbegin(), from.rend() - 1, to.rbegin(), to.rend() - 1);
    const bool hasLines = !start->file.empty();
    if (const Site* wait = first_.record.actor.queue == kThreads ? nullptr : route_.last(isGroupWait))
      return fmt::format("put {} after the wait{}, before the {}", barrier, at(wait), second_.noun());
    if (hasLines && *start == *end && !route_.goesRound() && first_.noun()[0] == 'r')
      return fmt::format("read into a local variable first, and put {} between the read and the write", barrier);
    if (route_.crossesBranches())
      return fmt::format(
          "they are on two sides of a branch; move the {} out of it, and put {} between the branch and that",
          start->line > end->line ? first_.noun() : second_.noun(), barrier);
    const bool isUnrolled = hasLines && (start->line == end->line ? hasEarlierCopy() : start->line > end->line);
    if (route_.goesRound() || isUnrolled) {
      return fmt::format("put {} between the {} and the next round's {}, at the end of the loop that holds both",
                         barrier, first_.noun(), second_.noun());
    }
    std::string hint = first_.noun()[0] == second_.noun()[0]
                           ? fmt::format("put {} between the two writes", barrier)
                           : fmt::format("put {} between the {} and the {}", barrier, first_.noun(), second_.noun());
    if (hasLines && (*start != from[0] || *end != to[0]))
      hint += fmt::format(": after {}, and before {}", nameOf(*start), nameOf(*end));
    return hint;
  }

  Advice onAsyncProxy() const {
    const bool followsWrite = race_.cause == Race::Cause::Proxy;
    const std::string note = fmt::format(
        "{} goes through another proxy, which {}.",
        race_.later.actor.queue == kMultiplies   ? "wgmma"
        : race_.later.actor.queue == kTensorCore ? "tcgen05"
                                                 : "A bulk copy",
        followsWrite ? "need not see an ordinary write" : "may overtake an ordinary read that a barrier has ordered");
    const auto isProxyFence = [](const Site& site) { return isFenceOf(site, ptx::Proxy::Async); };
    const Site* fence = Route(launch_, scene_.earlier, scene_.later).first(isProxyFence);
    if (race_.shortfall == Race::Shortfall::ProxyFenceSpace) {
      return {fmt::format("{} The proxy fence{} covers other memory.", note,
                          fence == nullptr ? " between them" : at(fence)),
              "use fence.proxy.async with no state space, which covers all"};
    }
    const char* noun = followsWrite ? "write" : "read";
    const std::string place =
        fmt::format("after the {0}, in each thread that {0}s, before the barrier or flag that follows it", noun);
    if (fence == nullptr) return {note, "put fence.proxy.async " + place};
    return {fmt::format("{} The proxy fence{} is not on the way from that thread's {} to this access.", note, at(fence),
                        noun),
            "move that proxy fence to just " + place};
  }

  Advice onAsynchronous() const {
    if (race_.earlier.actor.queue == kTensorCore) {
      return {"The tensor core reads its operands until a tcgen05.commit of the same thread has arrived.",
              "put tcgen05.commit after the operation, and wait for that mbarrier's phase before the write"};
    }
    if (race_.shortfall == Race::Shortfall::WaitsOnlyForReads) {
      return {"The wait for the bulk copy has .read, so it shows only that the copy has read its source.",
              "leave .read out of that cp.async.bulk.wait_group"};
    }
    if (race_.earlier.traits.proxy == ptx::Proxy::TensorMap)
      return {"The copy may still be reading its tensor map.",
              "wait for the copy before changing the map, or change another map"};
    if (race_.earlier.actor.queue >= kFirstMbarrier) {
      const Site* wait = Route(launch_, scene_.earlier, scene_.later)
                             .last(hasOpcode(Opcode::MbarrierTryWait, Opcode::MbarrierTestWait));
      const std::string note =
          "The copy ends with a phase of its mbarrier, and this thread does not know that phase to be over.";
      if (wait == nullptr) return {note, "wait on that mbarrier before this access"};
      return {note, fmt::format("the wait{} does not cover it; check its mbarrier and its parity, that the expected "
                                "bytes count this copy, and that this thread waits too",
                                at(wait))};
    }
    return onGroup(wordsFor(race_.earlier.actor.queue));
  }

  Advice onGroup(const AsyncWords& words) const {
    const std::optional<GroupWait>& wait = race_.wait;
    if (wait && wait->groupsSince == 0) {
      return {fmt::format("The wait{} covers only committed groups, and the {} is in none yet.", at(wait->site),
                          words.work),
              fmt::format("put {} before that wait", words.commit)};
    }
    if (wait && !wait->coversAccess()) {
      return {
          fmt::format("The wait{} leaves {} pending, and the {} is still among them: the wait is {} short.",
                      at(wait->site), counted(wait->left, "group"), words.work,
                      counted(wait->left - wait->groupsSince + 1, "group")),
          fmt::format("let that wait leave {}, not {}; in the last rounds of a pipeline, commit empty groups instead",
                      wait->groupsSince - 1, wait->left)};
    }
    if (wait) {
      return {fmt::format(
                  "The thread that started the {} waits for it{}, but no barrier after that wait tells this thread.",
                  words.work, at(wait->site)),
              "put __syncthreads(), or the arrival that hands the memory over, after that wait and before this access"};
    }
    const bool isOwn =
        isInBlock() &&
        (words.group == ptx::AsyncGroup::Multiplies
             ? emulator::hasLane(emulator::warpgroupOf(race_.earlier.actor.warp), race_.later.actor.warp)
             : race_.earlier.actor.warp == race_.later.actor.warp && race_.earlierLane == race_.laterLane);
    const char* place = isOwn ? "before this access" : "before the barrier or arrival that precedes this access";
    const std::string note =
        fmt::format("The {} is asynchronous, and the thread that started it has not waited for it.", words.work);
    const Site* late = Route::around(launch_, scene_.earlier).first([&](const Site& site) {
      return isGroupWait(site) && site.semantics().group == words.group;
    });
    if (late == nullptr) return {note, fmt::format("let that thread wait with {}, {}", words.wait, place)};
    return {note, fmt::format("the wait{} comes too late; move it to {}", at(late), place)};
  }

  Advice onThreads() const {
    const Record& earlier = race_.earlier;
    const Record& later = race_.later;
    if (earlier.traits.isStrong && later.traits.isStrong) {
      if ((earlier.traits.elementSizes & later.traits.elementSizes) == 0)
        return {"Both are atomic or volatile, but their sizes differ.", "use one size for all atomic accesses there"};
      return {"Both are atomic, but the scope of one does not include the other's thread.",
              "widen the scope: atomicAdd() for atomicAdd_block(), or cuda::thread_scope_device"};
    }
    if (race_.isKnownInWarp && (!isInBlock() || earlier.actor != later.actor)) {
      return {
          "Another lane of this warp is ordered after the earlier access, but this one is not. A shuffle or a vote "
          "orders no memory.",
          "put __syncwarp() after that lane's acquire or fence"};
    }
    if (race_.shortfall == Race::Shortfall::TooWeak) return onWeakBarrier();
    if (!isInBlock() && race_.line.allocation == nullptr) return onCluster();
    if (std::optional<Advice> advice = onFlag()) return std::move(*advice);
    return isInBlock() ? onBlock() : onGrid();
  }

  /// The later thread knows that the earlier one has come past its access, but no memory is ordered.
  Advice onWeakBarrier() const {
    const Route route = Route::around(launch_, scene_.earlier);
    const Site* arrival =
        route.first(hasOpcode(Opcode::BarrierClusterArrive, Opcode::MbarrierArrive, Opcode::MbarrierArriveDrop));
    const Site* wait =
        Route::around(launch_, scene_.later)
            .last(hasOpcode(Opcode::BarrierClusterWait, Opcode::MbarrierTryWait, Opcode::MbarrierTestWait));
    for (const auto& [site, name, order] :
         {std::tuple(arrival, "arrival", ".release"), std::tuple(wait, "wait", ".acquire")}) {
      if (site == nullptr) continue;
      if (site->ordering() == Ordering::Relaxed) {
        return {fmt::format("A barrier lies between them, but the {}{} is relaxed, which orders no memory.", name,
                            at(site)),
                site->semantics().isMbarrier
                    ? fmt::format("give that {} {}{} in place of .relaxed", name, order, isInBlock() ? "" : ".cluster")
                    : "arrive without .relaxed, as cluster.sync() and __cluster_barrier_arrive() do"};
      }
      if (!isInBlock() && site->semantics().isMbarrier && site->scope() == Scope::Cta) {
        return {
            fmt::format("An mbarrier lies between them, but the scope of the {}{} is one block, and they are in two.",
                        name, at(site)),
            "arrive with .release.cluster, and wait with .acquire.cluster"};
      }
    }
    return {"A barrier lies between them, but it is relaxed, or its scope is too narrow.",
            "arrive with .release.cluster, and wait with .acquire.cluster"};
  }

  Advice onCluster() const {
    const std::string note = "They are in different blocks of a cluster, and no cluster barrier lies between them.";
    const Site* barrier = route_.first(isWholeBarrier);
    if (barrier == nullptr) return {note, put("cluster.sync()")};
    return {fmt::format("{} The __syncthreads(){} holds only one block.", note, at(barrier)),
            "make that barrier cluster.sync()"};
  }

  /// If one side signals after its access, and the other looks for a signal before its own.
  std::optional<Advice> onFlag() const {
    if (isInBlock() && race_.earlier.actor == race_.later.actor) return std::nullopt;
    const auto signals = [](const Site& site) { return isOfFlag(site) && site.instruction->hasEffect(ptx::kWrites); };
    const auto polls = [&](const Site& site) { return scene_.traits[site.id].purpose == Purpose::Poll; };
    const auto looks = [&](const Site& site) {
      return isOfFlag(site) && (polls(site) || (drawsTicket(site) && !isInBlock()));
    };
    for (const auto& [giver, taker] :
         {std::pair(scene_.earlier, scene_.later), std::pair(scene_.later, scene_.earlier)}) {
      const Route after = Route::around(launch_, giver);
      const Route before = Route::around(launch_, taker);
      const Site* signal =
          after.first([&](const Site& site) { return site.id > giver.site->id && signals(site) && !polls(site); });
      const Site* look = before.last([&](const Site& site) { return site.id < taker.site->id && looks(site); });
      if (signal != nullptr && look != nullptr && !after.hasGaps() && !before.hasGaps())
        return onFences(giver, {signal}, {look}, taker);
    }
    return std::nullopt;
  }

  Advice onFences(const DevicePoint& giver, const DevicePoint& signal, const DevicePoint& look,
                  const DevicePoint& taker) const {
    const Scope needed = isInBlock() ? Scope::Cta : Scope::Gpu;
    const auto orders = [&](const Route& route, const Site* flag, bool isOrdered) {
      const Site* wide = route.first([&](const Site& site) { return isThreadFence(site) && site.scope() >= needed; });
      return wide != nullptr ? wide : isOrdered ? flag : route.first(isThreadFence);
    };
    const Site* release = orders(Route(launch_, giver, {signal.site, giver.path}), signal.site,
                                 signal.site->ordering() >= Ordering::Release);
    const Site* acquire =
        orders(Route(launch_, {look.site, taker.path}, taker), look.site,
               look.site->ordering() == Ordering::Acquire || look.site->ordering() >= Ordering::AcqRel);
    const char* fence = isInBlock() ? "__threadfence_block()" : "__threadfence()";
    const auto nameOfFlag = [&](const Site* site) {
      return (site->instruction->opcode() == Opcode::Ld   ? "read of the flag"
              : site->instruction->opcode() == Opcode::St ? "store of the flag"
                                                          : "atomic") +
             at(site);
    };
    const std::string setter = nameOfFlag(signal.site);
    const std::string getter = nameOfFlag(look.site);
    if (release == nullptr && acquire == nullptr) {
      return {signal.site == look.site
                  ? fmt::format("The {} lies between them, but with no fence it orders no other memory.", setter)
                  : fmt::format("The {} and the {} lie between them, but with no fence they order no other memory.",
                                setter, getter),
              fmt::format("put {} before the {}, and another after the {}", fence, setter, getter)};
    }
    if (release == nullptr)
      return {fmt::format("No fence comes before the {}, so it does not publish the access before it.", setter),
              fmt::format("put {} before the {}", fence, setter)};
    if (acquire == nullptr)
      return {fmt::format("One thread fences before it signals, but the other has no fence after the {}.", getter),
              fmt::format("put {} after the {}", fence, getter)};
    for (const Site* site : {release, acquire, signal.site, look.site}) {
      if (site->scope() >= needed || site->ordering() == Ordering::Volatile) continue;
      return {fmt::format("They are in different blocks, and the scope of the {}{} does not include both.",
                          isThreadFence(*site) ? "fence" : "atomic", at(site)),
              isThreadFence(*site)
                  ? "make that fence __threadfence()"
                  : "widen its scope: atomicAdd() for atomicAdd_block(), or cuda::thread_scope_device"};
    }
    return {
        fmt::format("The fences are there, but the {} does not make one thread wait for the other's access.", getter),
        "go on only once the flag shows that the other access is over; if one thread signals or waits for its whole "
        "block, "
        "put __syncthreads() between it and the others"};
  }

  Advice onGrid() const {
    if (first_.point.site == second_.point.site)
      return {kNothingOrdersBlocks, std::string(kOwnElements) + "; to combine values, use an atomic"};
    if (first_.record.traits.isStrong != second_.record.traits.isStrong) {
      const Side& plain = first_.record.traits.isStrong ? second_ : first_;
      return {"They are in different blocks, and only one of them is atomic.",
              plain.noun()[0] == 'w'
                  ? "set the value before the launch, as with cudaMemset(), or in a kernel of its own"
                  : "read the value in a later launch, or atomically if any value will do"};
    }
    std::string note = kNothingOrdersBlocks;
    if (const Site* barrier = route_.first(isWholeBarrier)) {
      note += fmt::format(" The __syncthreads(){} holds only one block.", at(barrier));
    } else if (const Site* fence = route_.first(isThreadFence)) {
      note += fmt::format(" The fence{} makes no block wait for another.", at(fence));
    }
    if (first_.noun()[0] == 'r')
      return {note, "write the results to a second array, or do the write in a later launch"};
    return {note, fmt::format("do the {} in a later launch, or only in the block that is the last to finish",
                              second_.noun()[0] == 'r' ? "read" : "second write")};
  }

  Advice onBlock() const {
    const bool isInWarp = race_.earlier.actor.warp == race_.later.actor.warp;
    const std::string lanes =
        fmt::format(" Both are in warp {}, whose lanes need not run in step.", race_.later.actor.warp);
    if (first_.point.site == second_.point.site && first_.point.path == second_.point.path) {
      return {kNoBarrier + (isInWarp ? lanes : ""),
              kOwnElements +
                  std::string(route_.goesRound()
                                  ? "; if the writes belong to different rounds, end each round with __syncthreads()"
                                  : "")};
    }
    if (const Site* barrier = route_.first(isWholeBarrier)) {
      return {fmt::format("The __syncthreads(){} was skipped between the two accesses.", at(barrier)),
              put("__syncthreads()") + ", on a path that every thread takes"};
    }
    const Site* warpBarrier = route_.first(hasOpcode(Opcode::BarWarpSync));
    if (isInWarp && warpBarrier != nullptr)
      return {fmt::format("They did not meet at the __syncwarp(){}.{}", at(warpBarrier), lanes),
              "let both lanes call it, with a mask that names both"};
    if (isInWarp) {
      return {kNoBarrier + lanes,
              launch_.warpsPerBlock() == 1
                  ? put("__syncthreads()") + "; __syncwarp() is enough only while a block has one warp"
                  : put("__syncwarp()") + "; or __syncthreads(), if the whole block gets there"};
    }
    if (warpBarrier != nullptr) {
      return {fmt::format("They are in different warps, and the warp barrier{} holds only one.", at(warpBarrier)),
              put("__syncthreads()")};
    }
    return onWarps();
  }

  /// Warps with roles of their own may never come to one `__syncthreads()`.
  Advice onWarps() const {
    const Route code = Route::around(launch_, first_.point);
    if (const Site* barrier = code.first(isCountedBarrier)) {
      const ptx::Operand& count = barrier->instruction->operands[1];
      return {
          fmt::format("No barrier that holds both lies between them. The one{} counts {} of the block's {} threads.",
                      at(barrier), count.isImmediate() ? std::to_string(count.value) : "some",
                      launch_.config().block.volume()),
          "let both warps take part in one barrier between the two accesses, and count both in it"};
    }
    if (const Site* fence = route_.first(isThreadFence))
      return {fmt::format("{} The fence{} makes no thread wait for another.", kNoBarrier, at(fence)),
              put("__syncthreads()")};
    if (code.first(hasOpcode(Opcode::MbarrierArrive)) == nullptr) return {kNoBarrier, put("__syncthreads()")};
    return {"No barrier or mbarrier orders them.", put("__syncthreads()") +
                                                       "; if the warps have different roles, let one arrive on an "
                                                       "mbarrier after its access, and the other wait for that"};
  }

  const Race& race_;
  const RaceScene& scene_;
  const emulator::Launch& launch_;
  Side first_;  ///< In the order that the author means.
  Side second_;
  Route route_;
};

}  // namespace

Advice adviceOn(const Race& race, const RaceScene& scene) { return Adviser(race, scene).advice(); }

void adviseOnCollision(Finding& race) {
  const std::string_view note = race.notes.back();
  const bool isPlain = note.starts_with(kNothingOrdersBlocks) || note.starts_with(kNoBarrier);
  const bool isUpdate = race.sites[0].role != race.sites[1].role && race.hint.find("next round") == std::string::npos;
  if (isPlain && isUpdate)
    race.hint = "several threads write it too; to update it, use an atomic such as atomicAdd(); otherwise " +
                std::string(kOwnElements);
}

}  // namespace cudaemu::analysis
