#include "ocelot_like/libraries/nccl/meeting.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "analysis/findings/collector.h"
#include "emulator/host/clock.h"
#include "emulator/scheduling/scheduler.h"
#include "ocelot_like/config/configuration.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/libraries/nccl/known_ranks.h"
#include "ocelot_like/libraries/nccl/lookout.h"
#include "ocelot_like/process/emulation.h"
#include "ocelot_like/run/outcome.h"

namespace cudaemu::nccl {
namespace {

using device::machine;

constexpr const char* kNeverComes = "a rank waits in NCCL for one that will never come";
/// So many looks leave no message in flight, and no rank that has not had a turn since.
constexpr uint64_t kLooksToBeSure = 1000;
constexpr int64_t kPatienceWithTellers = 5 * kSecond;
constexpr int64_t kPatienceBeforeNote = 30 * kSecond;
constexpr int64_t kInquiryInterval = kSecond / 2;
// These count in `patience()`.
constexpr int64_t kPatienceWithJoiners = 3;  ///< Nothing is known of a process before it joins.
constexpr int64_t kPatienceWithDozers = 6;
constexpr int64_t kPatienceWithWorkers = 60;

class Meeting : public emulator::Operation {
 public:
  explicit Meeting(std::vector<std::shared_ptr<Call>> calls)
      : Operation(Kind::Task, calls[0]->site),
        calls_(std::move(calls)),
        rank_(*calls_[0]->rank),
        status_(*rank_.status()) {
    if (calls_[0]->request.verb < Verb::Join) ++status_.pending;
  }

 private:
  /// A finding that lacks only the calls of the ranks in it.
  struct Bug {
    analysis::Finding finding;
    Statuses ranks;
    int64_t since = emulator::steadyNanoseconds();
  };

  void begin() override {
    began_ = inquiredAt_ = deviceUsedAt_ = workedAt_ = emulator::steadyNanoseconds();
    for (const auto& call : calls_) call->answers.assign(call->peers.size(), std::nullopt);
  }

  Progress work() override {
    const uint64_t era = machine().scheduler.era();
    const bool hasSent = rank_.pump();
    if (bug_) {
      machine().scheduler.isDeadlocked(*this, era, emulator::Helpers::Operations);
      if (reportOnceAllHaveTold()) return Progress::Exhausted;
    } else if (rank_.isAborted || rank_.context.device.fault() != emulator::FaultKind::None) {
      return fail();
    } else if (const Call* waiting = collectAnswers(); waiting != nullptr) {
      watch(*waiting, machine().scheduler.isDeadlocked(*this, era, emulator::Helpers::Operations));
      if (!bug_) inquire(*waiting);
    } else if (hasSent && !findDisagreement()) {
      return Progress::Exhausted;
    }
    if (!machine().scheduler.hasOtherWork(*this) || machine().scheduler.isStalled()) rank_.awaitMail();
    return Progress::Waiting;
  }

  void finish() override {
    startAgain();
    status_.culprit = 0;
    status_.isHostStuck = false;
    if (calls_[0]->request.verb < Verb::Join) --status_.pending;
    if (calls_[0]->request.verb != Verb::Join || calls_[0]->answers.empty()) return;
    rank_.statuses = statusesIn(*calls_[0]);
    KnownRanks::only().add(rank_.statuses);
  }

  Progress fail() {
    for (const auto& call : calls_) call->answers.clear();
    return Progress::Exhausted;
  }

  /// Gives the first call that still lacks one.
  const Call* collectAnswers() {
    const Call* waiting = nullptr;
    std::set<std::pair<int, Verb>> exhausted;  // A message that comes meanwhile must not overtake.
    for (const auto& call : calls_) {
      for (size_t n = 0; n < call->peers.size(); ++n) {
        const std::pair queue{call->peers[n], call->request.isPointToPoint() ? call->request.verb : Verb::AllReduce};
        if (call->answers[n] || exhausted.contains(queue)) continue;
        call->answers[n] = rank_.take(call->peers[n], call->request);
        call->answers[n] ? startAgain() : void(exhausted.insert(queue));
      }
      if (waiting == nullptr && !call->absentPeers().empty()) waiting = call.get();
    }
    return waiting;
  }

  void startAgain() {
    status_.blockedLooks = 0;
    ++status_.episode;
  }

  Statuses statusesIn(const Call& call) const {
    Statuses statuses;
    for (size_t n = 0; n < call.peers.size(); ++n) {
      if (call.request.verb != Verb::Join) {
        statuses.push_back(rank_.statuses[static_cast<size_t>(call.peers[n])]);
      } else if (const std::optional<Message>& answer = call.answers[n]) {
        statuses.emplace_back(answer->bytes, reinterpret_cast<Status*>(answer->bytes.get()));
      }
    }
    if (call.request.isPointToPoint()) statuses.push_back(rank_.statuses[static_cast<size_t>(rank_.number)]);
    return statuses;
  }

  bool findDisagreement() {
    for (const auto& call : calls_) {
      const auto agrees = [&](const auto& answer) {
        return !answer || call->request.agreesWith(answer->heading().request);
      };
      if (std::ranges::all_of(call->answers, agrees)) continue;
      tell(*call, statusesIn(*call),
           {.kind = "api-misuse",
            .message = "ranks disagree in a call of NCCL",
            .notes = {"On GPUs that hangs, or corrupts the data."},
            .hint = "let every rank make the same calls in the same order, with the same counts and types"});
      return true;
    }
    return false;
  }

  /// The calls of a rank run in order. So a peer that has one under way cannot answer until that ends, nor can one
  /// whose host waits.
  void watch(const Call& call, bool isHostStuck) {
    status_.isHostStuck = isHostStuck;
    if (call.request.verb == Verb::Join) {
      status_.culprit = status_.process;
      return void(findDisagreement());
    }
    pid_t culprit = 0;
    for (const int peer : call.absentPeers()) {
      if (rank_.hasLeft(peer) && ++looksSinceLeaving_ > 1) {
        return tellOfAbsence(call, peer, "has ended, or destroyed its communicator");
      }
      const Status& other = *rank_.statuses[static_cast<size_t>(peer)];
      if ((other.pending != 0 && call.request.verb != Verb::Split) || isStuck(other.process)) culprit = other.process;
    }
    status_.culprit = culprit == 0 ? status_.process : culprit;
    culprit != 0 && machine().scheduler.isStalled() ? void(++status_.blockedLooks) : startAgain();
    if (status_.blockedLooks >= kLooksToBeSure) lookForCycle(call);
  }

  /// For a peer that is outside NCCL. Only if every process stands still is it sure never to come.
  void inquire(const Call& call) {
    const int64_t now = emulator::steadyNanoseconds();
    if (now - inquiredAt_ < kInquiryInterval) return;
    inquiredAt_ = now;
    device::emulation().hostWatch.keepSilent();
    const auto describeWait = [&] {
      return fmt::format("rank {} has long waited for rank {} in {}", rank_.number, call.absentPeers()[0],
                         call.request.describe());
    };
    if (now - began_ > kPatienceBeforeNote && !std::exchange(hasNoted_, true)) run::say("note: " + describeWait());
    if (now - began_ < patience() / 5) return;  // Most waits are short, and a look interrupts each thread that runs.

    const bool joins = call.request.verb == Verb::Join;
    Statuses ranks = statusesIn(call);
    std::ranges::copy(KnownRanks::only().all(), std::back_inserter(ranks));
    const Pace pace = inquiry_.paceOf(ranks);
    if (pace == Pace::UsesDevice) deviceUsedAt_ = now;
    if (pace >= Pace::Works) workedAt_ = now;
    const bool othersGiveUp =
        std::ranges::any_of(statusesIn(call), [](const auto& each) { return each->hasGivenUp.load(); });
    if (pace == Pace::Waits && (!joins || now - began_ > kPatienceWithJoiners * patience())) {
      tellOfStandstill(call);
    } else if (othersGiveUp || now - workedAt_ > kPatienceWithDozers * patience() ||
               now - deviceUsedAt_ > kPatienceWithWorkers * patience()) {
      device::collector().addIncomplete(
          describeWait() + ", and no rank uses its device; if that rank is only slow, raise executive.hostPatience");
      status_.hasGivenUp = true;
      breakOff();
    }
  }

  void tellOfAbsence(const Call& call, int peer, const char* why) {
    tell(call, {rank_.status()},
         {.kind = "deadlock",
          .message = kNeverComes,
          .notes = {fmt::format("Rank {} {}.", peer, why)},
          .hint = "let every rank make this call"});
  }

  void tellOfStandstill(const Call& call) {
    const Statuses ranks = statusesIn(call);
    for (const auto& each : ranks) each->mustTell = true;
    const bool joins = call.request.verb == Verb::Join;
    tell(call, ranks,
         {.kind = "deadlock",
          .message = kNeverComes,
          .notes = {fmt::format(
              "Rank {} has not made this call, and every process has long done nothing but wait or poll.",
              call.absentPeers()[0])},
          .hint = fmt::format("{}; if it would have come later, raise executive.hostPatience",
                              joins ? "let every rank join, and put the calls that one thread makes for several "
                                      "between ncclGroupStart() and ncclGroupEnd()"
                                    : "let every rank make this call before it waits for the others")});
  }

  /// With a sticky error, so that the program goes no further with data that never came.
  void breakOff() {
    rank_.context.device.setFault(emulator::FaultKind::Deadlock);
    rank_.hasFailed = true;
  }

  static bool isStuck(pid_t process) {
    const Statuses waiting = KnownRanks::only().waitingBehind(process);
    return !waiting.empty() && waiting[0]->isHostStuck;
  }

  /// All must have stayed blocked while each looked again and again.
  void lookForCycle(const Call& call) {
    const Statuses ranks = KnownRanks::only().waitingBehind(getpid());
    const auto total = [&](auto member) {
      return std::transform_reduce(ranks.begin(), ranks.end(), uint64_t{0}, std::plus(),
                                   [&](const auto& each) { return ((*each).*member).load(); });
    };
    const auto isBlocked = [](const auto& each) { return each->blockedLooks >= kLooksToBeSure; };
    const bool isSame = std::exchange(episodes_, total(&Status::episode)) == episodes_;
    sureLooks_ = isSame && !ranks.empty() && std::ranges::all_of(ranks, isBlocked) ? sureLooks_ + 1 : 0;
    if (sureLooks_ < kLooksToBeSure) return;
    const auto isThisRank = [&](const auto& each) {
      return each->process == getpid() && each->heading.sender == rank_.number;
    };
    if (std::ranges::all_of(ranks, isThisRank))
      return tellOfAbsence(call, call.absentPeers()[0], "has not made this call, and its host waits for the device");
    tell(call, ranks,
         {.kind = "deadlock",
          .message = "ranks wait for each other in NCCL",
          .notes = {"No call can end before another has. A send waits for its receive."},
          .hint = "make the calls in one order on all ranks, and put those that must run at once between "
                  "ncclGroupStart() and ncclGroupEnd()"});
  }

  void tell(const Call& call, Statuses ranks, analysis::Finding finding) {
    const std::string receiver = call.request.verb == Verb::Send ? fmt::format(" to rank {}", call.peers[0]) : "";
    status_.tell(fmt::format("calls {}{}", call.request.describe(), receiver), call.site);
    bug_ = {std::move(finding), std::move(ranks)};
  }

  bool reportOnceAllHaveTold() {
    const auto hasTold = [](const auto& each) { return each->hasTold.load(); };
    if (!std::ranges::all_of(bug_->ranks, hasTold) &&
        emulator::steadyNanoseconds() - bug_->since < kPatienceWithTellers)
      return false;
    analysis::Finding& finding = bug_->finding;
    std::ranges::stable_sort(bug_->ranks, {}, [](const auto& each) { return each->heading.sender; });
    for (const auto& each : bug_->ranks) {
      const analysis::FindingSite site{"call",
                                       fmt::format("rank {} {}", each->heading.sender, each->action.data()),
                                       {{each->function.data(), each->file.data(), each->line}}};
      if (each->hasTold && std::ranges::count(finding.sites, site) == 0) finding.sites.push_back(site);
    }
    const bool isDeadlock = finding.kind == "deadlock";
    if (isDeadlock || device::configuration().checkApi) device::collector().add(std::move(finding));
    if (isDeadlock) breakOff();
    rank_.hasFailed = true;
    fail();
    return true;
  }

  std::vector<std::shared_ptr<Call>> calls_;
  Rank& rank_;
  Status& status_;
  Inquiry inquiry_;
  int64_t began_ = 0;
  int64_t inquiredAt_ = 0;
  // When any process was last seen to do so:
  int64_t deviceUsedAt_ = 0;
  int64_t workedAt_ = 0;
  bool hasNoted_ = false;
  unsigned looksSinceLeaving_ = 0;  ///< What a rank sent before it left is fetched by the second.
  uint64_t episodes_ = 0;
  uint64_t sureLooks_ = 0;
  std::optional<Bug> bug_;
};

}  // namespace

std::vector<int> Call::absentPeers() const {
  std::vector<int> absent;
  for (size_t n = 0; n < peers.size(); ++n) {
    if (!answers[n]) absent.push_back(peers[n]);
  }
  return absent;
}

emulator::OperationPtr makeMeeting(std::vector<std::shared_ptr<Call>> calls) {
  return std::make_shared<Meeting>(std::move(calls));
}

}  // namespace cudaemu::nccl
