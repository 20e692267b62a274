#pragma once

#include <array>

#include "analysis/ordering/clock.h"

namespace cudaemu::analysis {

/// The values of `Actor::queue`.
enum Queue : uint8_t {
  kThreads,
  kCopies,
  kBulkCopies,
  kMultiplies,
  // These two have no accesses of their own. A mark for one stands for some accesses of other queues.
  kBulkReads,  ///< What a bulk-group's copies read, and the tensor maps of all bulk copies.
  kSignals,    ///< The threads' strong writes.
  // `tcgen05`: its products and copies, its loads, and its stores.
  kTensorCore,
  kTensorLoads,
  kTensorStores,
  kFirstMbarrier,
};

/// Who made an access, and when.
struct Stamp {
  /// Whether a mark for `kBulkReads` stands for it.
  bool isBulkRead() const { return isOfTensorMap || (isLoad && actor.queue == kBulkCopies); }

  uint32_t block = 0;  ///< Numbered so that those of a cluster are consecutive.
  Time time = 0;
  Actor actor;
  bool isLoad = false;
  bool isShared = false;
  bool isOfTensorMap = false;
};

/// What a thread knows to have happened. Most synchronisation orders all accesses alike, and one clock says so. The
/// other layers hold what is known in a lesser or a further way. They travel along with the first.
class Past {
 public:
  enum Layer : uint8_t {
    // Ordered only in part.
    kExceptStores,  ///< Loads and asynchronous work, which are over once they have been waited for.
    kSharedOnly,
    kIssued,  ///< They have been issued, but no memory is ordered.
    // What a proxy fence has followed.
    kAsyncGlobal,
    kAsyncOwnShared,    ///< For accesses to the shared memory of the block that made them.
    kAsyncOtherShared,  ///< For accesses to another block's.
    kTensorMaps,
    kAliases,
    /// What is known of other launches and operations. It changes seldom, so it is cheap to remember with an access.
    kOutside,
    kLayers,
  };

  Past() = default;
  explicit Past(Clock all) : all_(std::move(all)) {}

  const Clock& all() const { return all_; }
  const Clock& operator[](Layer layer) const { return layers_ ? (*layers_)[layer] : kNothing; }
  bool isEmpty() const { return all_.isEmpty() && !layers_; }

  void join(const Clock& clock) { all_.join(clock); }
  void join(Layer layer, const Clock& clock);
  void join(const Past& other) {
    all_.join(other.all_);
    if (other.layers_ && other.layers_ != layers_) joinLayers(other.layers_);
  }
  /// What remains of it after a synchronisation that orders only as much as `layer` does.
  Past weakenedTo(Layer layer) const;

  /// The lanes whose access it orders.
  Mask lanesOf(const Stamp& access) const {
    const Mask lanes = all_.lanesAt(access.block, access.actor, access.time);
    return lanes == emulator::kAllLanes || (!layers_ && access.actor.queue == kThreads) ? lanes
                                                                                        : lanes | partlyOrdered(access);
  }
  /// The lanes whose access it knows to have been issued, or if that is asynchronous, to be complete.
  Mask lanesIssued(const Stamp& access) const;
  bool knowsOf(uint32_t block) const;

  /// Identity, not content.
  bool operator==(const Past&) const = default;

 private:
  using Layers = std::array<Clock, kLayers>;

  void joinLayers(const std::shared_ptr<const Layers>& others);
  Mask partlyOrdered(const Stamp& access) const;

  static const Clock kNothing;
  Clock all_;
  std::shared_ptr<const Layers> layers_;  ///< Null while all are empty.
};

}  // namespace cudaemu::analysis
