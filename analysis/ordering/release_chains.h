#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "analysis/ordering/operation_order.h"
#include "analysis/ordering/past.h"

namespace cudaemu::analysis {

/// The values of `ptx::Scope`.
enum ScopeLevel : uint8_t { kBlockScope, kClusterScope, kDeviceScope, kSystemScope, kScopes };

/// What the release patterns on one location offer to the reads that observe its last write (PTX ISA 8.9.2).
struct ReleaseChain {
  /// A scope, and the block, cluster or device that it means.
  using Audience = std::pair<unsigned, uint32_t>;
  struct Releaser {
    Link link;
    Clock start;  ///< What all its threads follow.
  };

  std::map<Audience, Past> offers;
  // Of the last write:
  uint32_t lastBlock = 0;
  unsigned lastScope = 0;
  int lastDevice = 0;
  /// The launches that have made the offers, if the chain is in `Signals`.
  std::vector<Releaser> releasers;
};

struct ReleaseChains {
  std::mutex mutex;
  std::unordered_map<uint64_t, ReleaseChain> byAddress;
};

/// The chains through which launches synchronise with each other. Thread-safe.
///
/// One `Clock` then holds both operations and threads. The chains of operations have the lower half of its numbers, and
/// the blocks of these launches take turns at the upper half.
class Signals {
 public:
  /// What has been released at a location to a reader that is no thread of a kernel, such as a stream's wait.
  struct Offer {
    Clock released;
    std::vector<Link> releasers;
  };

  /// Gives the first of `count` numbers.
  uint32_t numberBlocks(uint64_t count);
  Offer offerAt(uint64_t address, ScopeLevel scope, int device);
  /// A stream is about to write a word, which releases all that precedes that.
  void releaseFromStream(uint64_t address, int device, const OrderedOperation& write);
  /// The host has learnt something, and may pass it on through any flag in its memory.
  void setHostPast(const Clock& past);
  /// What the host may have learnt from flags in its memory. Its polling cannot always be seen.
  Clock offeredToHost();
  /// Drops the chains of launches that all later work follows.
  void forget(const Clock& past);

  ReleaseChains chains;  ///< Their lock guards the two clocks too.
  Clock toHost;
  Clock fromHost;
  /// A worker holds it from its use of a chain until its access is made, so that the two change together. The access
  /// may fault into the host check, so nobody who holds the order's lock may take it.
  std::mutex accessMutex;
  /// It rises at each release. So if an access precedes one of another launch, it saw no greater a value.
  std::atomic<uint32_t> epoch = 0;

 private:
  static constexpr uint32_t kFirstBlock = 1U << 31;

  uint32_t nextBlock_ = kFirstBlock;
};

}  // namespace cudaemu::analysis
