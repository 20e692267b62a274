#include "analysis/streams/stream_race_detector.h"

#include <fmt/core.h>

#include <set>
#include <utility>

#include "analysis/memory/describe.h"
#include "analysis/source/names.h"
#include "analysis/source/sites.h"
#include "analysis/streams/footprint.h"
#include "emulator/code/image.h"
#include "emulator/execution/launch.h"
#include "emulator/scheduling/computation.h"
#include "emulator/scheduling/gate.h"

namespace cudaemu::analysis {
namespace {

using emulator::Operation;

/// Operations are sorted into chains, each in order. By chain: how many of its operations are known to have ended.
using ChainClock = std::vector<uint64_t>;

void join(ChainClock& clock, const ChainClock& other) {
  clock.resize(std::max(clock.size(), other.size()));
  std::ranges::transform(other, clock, clock.begin(), std::ranges::max);
}

/// What is remembered of an operation.
struct Step {
  bool isIn(const ChainClock& other) const { return chain < other.size() && clock[chain] <= other[chain]; }
  /// Takes in what gates before it have turned out to follow. Its predecessors must have ended.
  void settle() {
    for (const auto& predecessor : std::exchange(unsettled, {})) join(clock, predecessor->clock);
    isSettled = true;
  }

  ChainClock clock;  ///< Itself included.
  size_t chain = 0;
  Operation::Kind kind{};
  uint64_t stream = 0;
  emulator::HostStack caller;
  std::weak_ptr<emulator::Image> image;
  const emulator::Kernel* kernel = nullptr;  ///< Valid while `image` is.
  bool releases = false;
  bool isSettled = true;
  std::vector<std::shared_ptr<Step>> unsettled{};  ///< The predecessors that were not, when it was submitted.
};

using StepPtr = std::shared_ptr<Step>;

StepPtr stepOf(const Operation& operation) { return std::static_pointer_cast<Step>(operation.note); }

struct Use {
  StepPtr step;
  const emulator::Allocation* allocation;
  Patch patch;
};

/// One side of a conflict.
struct Party {
  const Step& step;
  Touch touch;
  uint32_t site;
};

/// The first word in which both have a byte.
std::optional<uint32_t> firstSharedWord(const Patch& a, const Patch& b) {
  for (uint32_t word = std::max(a.begin, b.begin); word < std::min(a.end, b.end); ++word) {
    if ((a.bitsAt(word) & b.bitsAt(word)) != 0) return word;
  }
  return std::nullopt;
}

/// Whether all that would race with `earlier` races with `later` too, given that they are ordered.
bool standsFor(const Patch& later, const Patch& earlier) {
  if (later.touch != earlier.touch && later.touch != Touch::Write) return false;
  for (uint32_t word = earlier.begin; word < earlier.end; ++word) {
    if ((earlier.bitsAt(word) & ~later.bitsAt(word)) != 0) return false;
  }
  return true;
}

std::string nameOf(const Step& step) {
  if (const auto image = step.image.lock()) return functionName(step.kernel->name()) + "()";
  if (step.kind == Operation::Kind::Launch) return "a kernel";
  return step.caller.call == nullptr ? "a copy" : std::string(step.caller.call) + "()";
}

std::string streamOf(const Step& step) {
  return step.stream == 0 ? "the default stream" : fmt::format("stream {}", step.stream);
}

void addSites(Finding& finding, const Party& party) {
  const char* role = isWrite(party.touch) ? "write" : "read";
  const std::string action = fmt::format("{} {}s it", nameOf(party.step), role);
  const auto image = party.step.image.lock();
  if (!image) return finding.sites.push_back(hostSite(role, action, party.step.caller));
  size_t position = party.site;
  for (const emulator::Routine& routine : party.step.kernel->routines()) {
    if (position < routine.code.instructions.size()) {
      const emulator::Site site{&routine, &routine.code.instructions[position]};
      finding.sites.push_back({role, action, deviceStack(*party.step.kernel, site, nullptr)});
      break;
    }
    position -= routine.code.instructions.size();
  }
  finding.sites.push_back(launchSite(*party.step.kernel, party.step.caller));
  if (finding.kernel.empty()) finding.kernel = demangle(party.step.kernel->name());
}

void addSide(std::vector<Footprint>& footprints, const emulator::Strided& side, const emulator::Box& box, Touch touch) {
  if (side.allocation == nullptr || box.volume() == 0) return;
  Footprint& footprint = footprints.emplace_back(*side.allocation);
  const auto addressOf = [&](const std::byte* bytes) {
    return side.allocation->base + static_cast<uint64_t>(bytes - side.allocation->bytes);
  };
  if (side.span(box) == box.volume()) return footprint.markRange(touch, addressOf(side.bytes), box.volume());
  for (uint64_t row = 0; row < box.rows(); ++row) footprint.markRange(touch, addressOf(side.row(box, row)), box.width);
}

}  // namespace

class StreamRaceDetector::History {
 public:
  History(Collector& collector, Options options) : collector_(collector), options_(options) {}

  void submit(Operation& operation, std::span<const emulator::OperationPtr> predecessors) {
    auto step = std::make_shared<Step>(Step{host_, 0, operation.kind, operation.stream, operation.caller, {}});
    if (const auto* launch = dynamic_cast<const emulator::Launch*>(&operation)) {
      step->image = launch->kernel().image().weak_from_this();
      step->kernel = &launch->kernel();
    }
    for (const emulator::OperationPtr& predecessor : predecessors) {
      if (!predecessor || !predecessor->note) continue;
      StepPtr before = stepOf(*predecessor);
      join(step->clock, before->clock);
      if (!before->isSettled) step->unsettled.push_back(std::move(before));
    }
    step->isSettled = step->unsettled.empty() &&
                      (operation.kind != Operation::Kind::Task || dynamic_cast<emulator::Gate*>(&operation) == nullptr);
    operation.note = step;
    if (operation.kind == Operation::Kind::Marker) return;
    step->clock.resize(lengths_.size());
    step->chain = static_cast<size_t>(std::ranges::mismatch(lengths_, step->clock, std::ranges::not_equal_to{}).in1 -
                                      lengths_.begin());
    lengths_.resize(std::max(lengths_.size(), step->chain + 1));
    step->clock.resize(lengths_.size());
    step->clock[step->chain] = ++lengths_[step->chain];
    ++pending_;
    if (operation.kind != Operation::Kind::Launch) return;
    for (const emulator::Allocation* input : std::exchange(expectedInputs, {})) unwatchedReaders_[input] = step;
  }

  void open(const emulator::Gate& gate) {
    ChainClock& clock = stepOf(gate)->clock;
    if (gate.mayFollowHost) join(clock, host_);
    if (!gate.opener) return;
    stepOf(*gate.opener)->settle();
    join(clock, stepOf(*gate.opener)->clock);
  }

  void add(const StepPtr& step, std::vector<Footprint> footprints) {
    step->settle();
    std::vector<Use> uses;
    for (Footprint& footprint : footprints) {
      for (Patch& patch : footprint.takePatches()) uses.push_back({step, footprint.allocation, std::move(patch)});
    }
    for (const Use& use : uses) {
      if (options_.races && isWrite(use.patch.touch)) requireOrderWithReader(*step, *use.allocation);
    }
    std::map<const Step*, std::optional<Finding>> races;
    std::set<const Step*> partners;
    for (const Use& use : uses) compare(use, races, partners);
    // Kernels that signal to each other may order the rest by fences, which footprints do not show.
    for (auto& [other, finding] : races) {
      if (!partners.contains(other) || !other->releases || !step->releases) collector_.add(std::move(*finding));
    }
    for (Use& use : uses) uses_[use.patch.page].push_back(std::move(use));
  }

  void free(const Step& step, const emulator::Allocation& allocation) {
    const auto end = uses_.upper_bound((allocation.base + allocation.size) / Patch::kBytes);
    if (options_.frees) requireOrderWithReader(step, allocation);
    unwatchedReaders_.erase(&allocation);
    std::set<const Step*> reported;
    for (auto page = uses_.lower_bound(allocation.base / Patch::kBytes); page != end; page = uses_.erase(page)) {
      for (const Use& use : page->second) {
        if (options_.frees && !use.step->isIn(step.clock) && reported.insert(use.step.get()).second)
          reportFree(step, use);
      }
    }
  }

  void complete() {
    if (--pending_ == 0) forget();
  }

  void wait(const Step& step) {
    join(host_, step.clock);
    hasLearnt_ = true;
    if (pending_ == 0) forget();
  }

  std::vector<const emulator::Allocation*> expectedInputs;

 private:
  void requireOrderWithReader(const Step& step, const emulator::Allocation& allocation) {
    const auto found = unwatchedReaders_.find(&allocation);
    if (found == unwatchedReaders_.end() || found->second->isIn(step.clock) || step.isIn(found->second->clock)) return;
    collector_.addIncomplete(fmt::format(
        "{} in {} may race with {}, which reads the same {}. Its reads were not recorded, as the program had no other "
        "stream yet. Create the streams before that launch, and the two are compared byte by byte",
        nameOf(step), streamOf(step), nameOf(*found->second), describe(allocation)));
  }

  /// Drops what the host has waited for, since all later work follows it.
  void forget() {
    if (!std::exchange(hasLearnt_, false)) return;
    std::erase_if(unwatchedReaders_, [&](const auto& entry) { return entry.second->isIn(host_); });
    for (auto page = uses_.begin(); page != uses_.end();) {
      std::erase_if(page->second, [&](const Use& use) { return use.step->isIn(host_); });
      page = page->second.empty() ? uses_.erase(page) : std::next(page);
    }
  }

  void compare(const Use& use, std::map<const Step*, std::optional<Finding>>& races, std::set<const Step*>& partners) {
    const auto page = uses_.find(use.patch.page);
    if (page == uses_.end()) return;
    std::erase_if(page->second, [&](const Use& earlier) {
      if (earlier.step->isIn(use.step->clock)) return standsFor(use.patch, earlier.patch);
      if (!options_.races || (!isWrite(use.patch.touch) && !isWrite(earlier.patch.touch))) return false;
      const std::optional<uint32_t> word = firstSharedWord(use.patch, earlier.patch);
      if (word && isStrong(use.patch.touch) && isStrong(earlier.patch.touch)) {
        partners.insert(earlier.step.get());
      } else if (word && !races[earlier.step.get()]) {
        races[earlier.step.get()] = describeRace(use, earlier, *word);
      }
      return false;
    });
  }

  static Finding describeRace(const Use& use, const Use& earlier, uint32_t word) {
    Finding finding{.kind = "stream-race"};
    finding.message = fmt::format("race between {} in {} and {} in {}", nameOf(*use.step), streamOf(*use.step),
                                  nameOf(*earlier.step), streamOf(*earlier.step));
    const uint64_t address =
        use.patch.page * Patch::kBytes + uint64_t{word} * 64 +
        static_cast<unsigned>(std::countr_zero(use.patch.bitsAt(word) & earlier.patch.bitsAt(word)));
    for (const Use* each : {&use, &earlier}) {
      const size_t site = finding.sites.size();
      addSites(finding, {*each->step, each->patch.touch, each->patch.siteAt(word)});
      addTouch(finding, site, *use.allocation, address,
               static_cast<unsigned>(std::countr_one(each->patch.bitsAt(word) >> address % 64)));
    }
    addHistory(finding.sites, *use.allocation);
    finding.notes = {fmt::format("Both touch byte {} of {}, and nothing orders them.", address - use.allocation->base,
                                 describe(*use.allocation))};
    finding.hint = use.step->stream == earlier.step->stream
                       ? "add an edge between the two nodes of the graph"
                       : "record an event after one and make the other's stream wait for it with "
                         "cudaStreamWaitEvent(), or put both in one stream";
    return finding;
  }

  void reportFree(const Step& free, const Use& use) {
    Finding finding{.kind = "use-after-free"};
    finding.message = fmt::format("{} in {} may use memory after it is freed in {}", nameOf(*use.step),
                                  streamOf(*use.step), streamOf(free));
    addSites(finding, {*use.step, use.patch.touch, use.patch.siteAt(use.patch.begin)});
    addHistory(finding.sites, *use.allocation);
    finding.notes = {fmt::format("Nothing orders the free of {} after that use.", describe(*use.allocation))};
    finding.hint = "make the freeing stream wait for an event recorded after the last use";
    collector_.add(std::move(finding));
  }

  Collector& collector_;
  Options options_;
  ChainClock lengths_;
  ChainClock host_;  ///< One for all host threads, whose order among themselves we cannot see.
  uint64_t pending_ = 0;
  bool hasLearnt_ = false;
  std::map<uint64_t, std::vector<Use>> uses_;                        ///< By page.
  std::map<const emulator::Allocation*, StepPtr> unwatchedReaders_;  ///< The latest; each follows those before it.
};

StreamRaceDetector::StreamRaceDetector(Collector& collector, Options options)
    : history_(std::make_unique<History>(collector, options)) {}

StreamRaceDetector::~StreamRaceDetector() = default;

void StreamRaceDetector::addLaunch(const emulator::Launch& launch, std::vector<Footprint> footprints, bool releases) {
  const std::scoped_lock lock(mutex_);
  const StepPtr step = stepOf(launch);
  step->releases = releases;
  history_->add(step, std::move(footprints));
}

void StreamRaceDetector::expectUnwatchedReads(std::vector<const emulator::Allocation*> inputs) {
  const std::scoped_lock lock(mutex_);
  history_->expectedInputs = std::move(inputs);
}

void StreamRaceDetector::onSubmit(Operation& operation, std::span<const emulator::OperationPtr> predecessors) {
  const std::scoped_lock lock(mutex_);
  history_->submit(operation, predecessors);
}

void StreamRaceDetector::onComplete(Operation& operation) {
  if (operation.kind == Operation::Kind::Marker) {
    const std::scoped_lock lock(mutex_);
    return stepOf(operation)->settle();
  }
  std::vector<Footprint> footprints;
  if (const auto* transfer = dynamic_cast<const emulator::Transfer*>(&operation))
    addSide(footprints, transfer->to, transfer->box, Touch::Write);
  if (const auto* copy = dynamic_cast<const emulator::Copy*>(&operation))
    addSide(footprints, copy->from, copy->box, Touch::Read);
  if (const auto* computation = dynamic_cast<const emulator::Computation*>(&operation)) {
    for (const auto& [side, box, isWritten, input] : computation->operands)
      addSide(footprints, side, box, isWritten ? Touch::Write : Touch::Read);
  }
  const std::scoped_lock lock(mutex_);
  if (const auto* gate = dynamic_cast<const emulator::Gate*>(&operation)) history_->open(*gate);
  history_->add(stepOf(operation), std::move(footprints));
  if (const auto* release = dynamic_cast<const emulator::Release*>(&operation))
    history_->free(*stepOf(operation), release->allocation);
  history_->complete();
}

void StreamRaceDetector::onHostWait(const Operation& operation) {
  const std::scoped_lock lock(mutex_);
  if (operation.note) history_->wait(*stepOf(operation));
}

}  // namespace cudaemu::analysis
