#include "ocelot_like/libraries/nccl/meeting.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "analysis/findings/collector.h"
#include "analysis/findings/text.h"
#include "analysis/source/sites.h"
#include "emulator/host/clock.h"
#include "emulator/scheduling/scheduler.h"
#include "ocelot_like/config/configuration.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/run/outcome.h"

namespace cudaemu::nccl {
namespace {

using device::machine;
using Statuses = std::vector<std::shared_ptr<Status>>;

constexpr int64_t kSecond = 1'000'000'000;
/// So many looks leave no message in flight, and no rank that has not had a turn since.
constexpr uint64_t kLooksToBeSure = 1000;
constexpr int64_t kPatienceWithTellers = 5 * kSecond;
constexpr int64_t kPatienceBeforeNote = 30 * kSecond;
constexpr int64_t kPatienceWithJoiners = 300 * kSecond;

/// The ranks of all the communicators that this process has joined.
class KnownRanks {
 public:
  static KnownRanks& only() {
    static KnownRanks& all = *new KnownRanks;
    return all;
  }

  void add(const Statuses& statuses) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(all_, [](const auto& each) { return each.expired(); });
    all_.insert(all_.end(), statuses.begin(), statuses.end());
  }

  /// The waiting ranks of a process, of those that they wait for, and so on. Empty if any of these processes has none.
  Statuses waitingBehind(pid_t first) {
    const std::scoped_lock lock(mutex_);
    Statuses found;
    std::vector<pid_t> processes{first};
    for (size_t n = 0; n < processes.size(); ++n) {
      const size_t before = found.size();
      for (const auto& each : all_) {
        const std::shared_ptr<Status> status = each.lock();
        const pid_t culprit = status && status->process == processes[n] ? status->culprit.load() : 0;
        if (culprit == 0) continue;
        found.push_back(status);
        if (std::ranges::count(processes, culprit) == 0) processes.push_back(culprit);
      }
      if (found.size() == before) return {};
    }
    return found;
  }

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<Status>> all_;
};

template <size_t N>
void copyText(Status::Text<N>& to, std::string_view text) {
  to[text.copy(to.data(), N - 1)] = 0;
}

class Meeting : public emulator::Operation {
 public:
  explicit Meeting(std::vector<std::shared_ptr<Call>> calls)
      : Operation(Kind::Task, calls[0]->site), calls_(std::move(calls)), rank_(*calls_[0]->rank) {
    if (calls_[0]->request.verb < Verb::Join) ++rank_.status().pending;
  }

 private:
  /// A finding that lacks only the calls of the ranks in it.
  struct Bug {
    analysis::Finding finding;
    Statuses ranks;
    int64_t since = emulator::steadyNanoseconds();
  };

  void begin() override {
    began_ = emulator::steadyNanoseconds();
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
    } else if (hasSent && !findDisagreement()) {
      return Progress::Exhausted;
    }
    if (!machine().scheduler.hasOtherWork(*this) || machine().scheduler.isStalled()) rank_.awaitMail();
    return Progress::Waiting;
  }

  void finish() override {
    Status& status = rank_.status();
    startAgain();
    status.culprit = 0;
    status.isHostStuck = false;
    if (calls_[0]->request.verb < Verb::Join) --status.pending;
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
      if (waiting == nullptr && !call->isComplete()) waiting = call.get();
    }
    return waiting;
  }

  void startAgain() {
    rank_.status().blockedLooks = 0;
    ++rank_.status().episode;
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
    const int64_t waited = emulator::steadyNanoseconds() - began_;
    Status& own = rank_.status();
    own.isHostStuck = isHostStuck;
    pid_t culprit = 0;
    for (size_t n = 0; n < call.peers.size(); ++n) {
      if (call.answers[n]) continue;
      const int peer = call.peers[n];
      if (waited > kPatienceBeforeNote && !std::exchange(hasNoted_, true))
        run::say(fmt::format("note: rank {} has long waited for rank {} in {}", rank_.number, peer,
                             call.request.describe()));
      if (call.request.verb == Verb::Join) {
        if (!findDisagreement() && waited > kPatienceWithJoiners)
          tellOfAbsence(call, peer, "has not joined in 5 minutes");
        return;
      }
      if (rank_.hasLeft(peer) && ++looksSinceLeaving_ > 1)
        return tellOfAbsence(call, peer, "has ended, or destroyed its communicator");
      const Status& other = *rank_.statuses[static_cast<size_t>(peer)];
      if ((other.pending != 0 && call.request.verb != Verb::Split) || isStuck(other.process)) culprit = other.process;
    }
    own.culprit = culprit == 0 ? own.process : culprit;
    culprit != 0 && machine().scheduler.isStalled() ? void(++own.blockedLooks) : startAgain();
    if (own.blockedLooks >= kLooksToBeSure) lookForCycle(call);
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
    tell(call, ranks,
         {.kind = "deadlock",
          .message = "ranks wait for each other in NCCL",
          .notes = {"No call can end before another has. A send waits for its receive."},
          .hint = "make the calls in one order on all ranks, and put those that must run at once between "
                  "ncclGroupStart() and ncclGroupEnd()"});
  }

  void tellOfAbsence(const Call& call, int peer, const char* why) {
    const auto own = std::shared_ptr<Status>(call.rank, &rank_.status());
    tell(call, {own},
         {.kind = "deadlock",
          .message = "a rank waits in NCCL for one that will never come",
          .notes = {fmt::format("Rank {} {}.", peer, why)},
          .hint = "let every rank make this call"});
  }

  /// Finding a line is slow, so a rank shows its call only now.
  void tell(const Call& call, Statuses ranks, analysis::Finding finding) {
    Status& own = rank_.status();
    if (!own.hasTold) {
      const analysis::StackFrame place = analysis::shownFrame(analysis::hostSite({}, {}, call.site));
      copyText(own.call, call.request.describe() +
                             (call.request.verb == Verb::Send ? fmt::format(" to rank {}", call.peers[0]) : ""));
      copyText(own.function, place.function);
      copyText(own.file, place.file);
      own.line = place.line;
      own.hasTold = true;
    }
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
                                       fmt::format("rank {} calls {}", each->heading.sender, each->call.data()),
                                       {{each->function.data(), each->file.data(), each->line}}};
      if (each->hasTold && std::ranges::count(finding.sites, site) == 0) finding.sites.push_back(site);
    }
    const bool isDeadlock = finding.kind == "deadlock";
    if (isDeadlock || device::configuration().checkApi) device::collector().add(std::move(finding));
    if (isDeadlock) rank_.context.device.setFault(emulator::FaultKind::Deadlock);
    rank_.hasFailed = true;
    fail();
    return true;
  }

  std::vector<std::shared_ptr<Call>> calls_;
  Rank& rank_;
  int64_t began_ = 0;
  bool hasNoted_ = false;
  unsigned looksSinceLeaving_ = 0;  ///< What a rank sent before it left is fetched by the second.
  uint64_t episodes_ = 0;
  uint64_t sureLooks_ = 0;
  std::optional<Bug> bug_;
};

}  // namespace

bool Call::isComplete() const { return std::ranges::all_of(answers, &std::optional<Message>::has_value); }

emulator::OperationPtr makeMeeting(std::vector<std::shared_ptr<Call>> calls) {
  return std::make_shared<Meeting>(std::move(calls));
}

}  // namespace cudaemu::nccl
