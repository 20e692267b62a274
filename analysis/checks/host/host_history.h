#pragma once

#include <deque>
#include <functional>
#include <set>

#include "analysis/checks/host/flags.h"
#include "analysis/findings/collector.h"

namespace cudaemu::analysis {

/// Counts the host's accesses and calls, of all threads.
using HostTime = uint64_t;

/// What is known of something that the host did.
struct HostEvent {
  enum class Source : uint8_t {
    Seen,
    Inferred,  ///< The bytes have changed since their page was opened. The stack is that of the write which opened it.
    Unseen,    ///< The pages are open, so the host may do anything there. That can order, but makes no finding.
  };

  bool reads() const { return !access.writes || access.isAtomic || source == Source::Unseen; }

  emulator::HostAccess access;
  Source source = Source::Seen;
  HostTime earliest = 0;  ///< 0 for now.
  HostTime latest = 0;
  Clock known{};
  bool isRepeated = false;  ///< The host read the same bytes again at once.
  bool isInHostFunction = false;
};

/// Compares what the host does with what operations use, whichever is known first. An operation is *in flight* from its
/// submission until the host has learnt of its end, by a wait or through a flag. The order's lock guards it.
class HostHistory {
 public:
  /// What an operation did beyond its uses.
  struct Ending {
    HostTime mayHaveWaitedUntil = 0;  ///< For the host, in a way that cannot be seen.
    bool isUnwatched = false;         ///< It may have used any flag.
    bool pollsDevice = false;         ///< It has a flag in device memory, which the host can reach with a copy.
    bool signalsDevice = false;
  };

  explicit HostHistory(Collector& collector) : collector_(collector) {}

  HostTime tick() { return ++now_; }
  void begin(const OrderedOperationPtr& step, HostTime submitted);
  // These two say whether the host has turned out to know more.
  bool end(const OrderedOperationPtr& step, std::vector<Use> uses, Ending ending);
  bool add(HostEvent event);
  void learn(const Clock& known);
  void forget(HostRange range);

  bool isInFlight(const OrderedOperation& step) const;
  /// Visits the uses near the range, of ended operations, that the host has not waited for.
  void forEachUse(HostRange range, const std::function<void(const Use&)>& visit);

 private:
  /// A race, unless a flag turns out to order it.
  struct Suspect {
    HostEvent event;
    Use use;  ///< Only the word of `address`.
    uint64_t address;
  };
  /// The host has read flags that an operation set.
  struct Signal {
    OrderedOperationPtr step;
    HostRange flags;
    HostTime time;
    bool isWhole = false;  ///< All of the operation precedes them.
  };
  /// An operation may have waited for the host, so it follows what the host did up to `time`.
  struct Gate {
    OrderedOperationPtr step;
    HostTime time;
  };
  using Culprits = std::tuple<decltype(emulator::HostStack::returnAddresses), const emulator::Kernel*, uint32_t,
                              decltype(emulator::HostStack::returnAddresses)>;

  static bool precedes(const Suspect& suspect, const Signal& signal);
  static bool follows(const Suspect& suspect, const Gate& gate);
  static Culprits culpritsOf(const Suspect& suspect);

  bool wasPolled(const OrderedOperationPtr& step, uint64_t address) const;
  void compare(const HostEvent& event, const Use& use, bool wasRunning);
  void suspect(const HostEvent& event, const Use& use, uint64_t address);
  void addSignal(const Signal& signal);
  void addGate(const Gate& gate);
  void keep(Use use);
  bool mayBeExcused(const Suspect& suspect) const;
  void reportSuspects();
  void report(const Suspect& suspect);

  Collector& collector_;
  HostTime now_ = 0;
  Clock known_;
  std::map<OrderedOperationPtr, HostTime> unfinished_;
  std::multiset<HostTime> submissions_;  ///< Of those.
  HostTime latestEnded_ = 0;             ///< The submission time.
  std::deque<HostEvent> log_;            ///< Since the oldest unfinished operation was submitted.
  Uses uses_;
  std::map<uint32_t, std::vector<Signal>> signals_;  ///< By chain, those of the latest operation that was heard from.
  uint64_t signalsAdded_ = 0;
  std::deque<Gate> gates_;
  std::vector<Suspect> suspects_;
  std::set<Culprits> reported_;
};

}  // namespace cudaemu::analysis
