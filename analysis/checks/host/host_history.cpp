#include "analysis/checks/host/host_history.h"

#include "analysis/checks/host/host_findings.h"

namespace cudaemu::analysis {
namespace {

using Source = HostEvent::Source;

constexpr size_t kLongestLog = 1 << 15;
constexpr size_t kMostSuspects = 1 << 12;
constexpr size_t kMostFlagEvents = 256;

bool isTransfer(const OrderedOperation& step) {
  return step.kind == emulator::Operation::Kind::Copy || step.kind == emulator::Operation::Kind::Fill;
}

bool pollsOneWord(const HostEvent& event, const Use& use) {
  return event.access.isInTightLoop && !event.access.writes && use.isOneScalar();
}

/// A stream can set a flag with a copy of one word. `SmallCopies` tells that from a result.
bool isPolledCopy(const HostEvent& event, const Use& use) { return isTransfer(*use.step) && pollsOneWord(event, use); }

/// An `atomicCAS` that is not meant for the host mostly makes a result, such as a maximum or a hash table.
bool readsSwappedResult(const HostEvent& event, const Use& use, uint64_t address) {
  return event.source == Source::Seen && !event.access.writes && !event.isRepeated && !pollsOneWord(event, use) &&
         isSwappedForDevice(use, address);
}

/// The program's own pages are open while a kernel works on them, so the host's use of a flag there goes unseen.
bool isHiddenFlag(const Use& use) { return isStrong(use.patch.touch) && isBorrowedMemory(use.allocation); }

}  // namespace

bool HostHistory::precedes(const Suspect& suspect, const Signal& signal) {
  const OrderedOperation& step = *suspect.use.step;
  if (suspect.event.latest < signal.time || !step.isIn(signal.step->clock)) return false;
  return &step != signal.step.get() || signal.isWhole || precedesFlag(suspect.use, suspect.address, signal.flags);
}

bool HostHistory::follows(const Suspect& suspect, const Gate& gate) {
  return suspect.event.earliest <= gate.time && gate.step->isIn(suspect.use.step->clock);
}

HostHistory::Culprits HostHistory::culpritsOf(const Suspect& suspect) {
  const OrderedOperation& step = *suspect.use.step;
  return {suspect.event.access.stack.returnAddresses, step.kernel, suspect.use.patch.siteAt(suspect.use.patch.begin),
          step.caller.returnAddresses};
}

bool HostHistory::isInFlight(const OrderedOperation& step) const {
  return !step.isIn(known_) && std::ranges::none_of(signals_, [&](const auto& entry) {
    const Signal& signal = entry.second.back();
    return step.isIn(signal.step->clock) && (&step != signal.step.get() || signal.isWhole);
  });
}

void HostHistory::forEachUse(HostRange range, const std::function<void(const Use&)>& visit) {
  for (const Touch touch : kTouches) {
    uses_.search(touch, range.begin / 64, (range.end + 63) / 64, [&](const Use& use) {
      if (!use.step->isIn(known_)) visit(use);
      return false;
    });
  }
}

void HostHistory::begin(const OrderedOperationPtr& step, HostTime submitted) {
  unfinished_[step] = submitted;
  submissions_.insert(submitted);
}

bool HostHistory::add(HostEvent event) {
  event.latest = tick();
  if (event.earliest == 0) event.earliest = event.latest;
  event.known = known_;
  const uint64_t signalsBefore = signalsAdded_;
  const bool repeats = !log_.empty() && log_.back().access.range == event.access.range && !event.access.writes &&
                       log_.back().source == event.source && log_.back().reads() && !submissions_.empty() &&
                       *submissions_.rbegin() < log_.back().latest;
  if (repeats) log_.back().access.isInTightLoop |= event.access.isInTightLoop;
  if (repeats) log_.back().isRepeated = event.isRepeated = true;
  forEachUse(event.access.range, [&](const Use& use) { compare(event, use, false); });
  if (log_.size() == kLongestLog) {
    const HostTime first = log_.front().earliest;
    log_ = {{{.range = HostRange::everything(), .writes = true}, Source::Unseen, first, event.latest}};
  }
  if (!unfinished_.empty() && !repeats) log_.push_back(std::move(event));
  reportSuspects();
  return signalsAdded_ != signalsBefore;
}

bool HostHistory::end(const OrderedOperationPtr& step, std::vector<Use> uses, Ending ending) {
  const uint64_t signalsBefore = signalsAdded_;
  const auto entry = unfinished_.extract(step);
  const HostTime submitted = entry ? entry.mapped() : now_;
  const bool wasOvertaken = latestEnded_ > submitted;
  if (entry) submissions_.erase(submissions_.find(submitted));
  if (entry) latestEnded_ = std::max(latestEnded_, submitted);
  constexpr HostRange kAny = HostRange::everything();
  if (ending.mayHaveWaitedUntil != 0) addGate({step, ending.mayHaveWaitedUntil});
  if (ending.isUnwatched) addGate({step, now_});
  if (ending.isUnwatched) addSignal({step, kAny, submitted, true});
  if (ending.pollsDevice && wasOvertaken) addGate({step, latestEnded_});
  if (ending.signalsDevice && wasOvertaken) addSignal({step, kAny, submitted});
  for (const Use& use : uses) {
    if (!isHiddenFlag(use)) continue;
    addGate({step, now_});
    if (isWrite(use.patch.touch)) addSignal({step, rangeOf(use.patch), submitted});
  }
  std::ranges::sort(uses, {}, [](const Use& use) { return use.patch.page; });
  const auto since = std::ranges::upper_bound(log_, submitted, {}, &HostEvent::latest);
  // The flags come first, so that they excuse the rest at once.
  for (const bool takesFlags : {true, false}) {
    for (auto event = since; !uses.empty() && event != log_.end(); ++event) {
      const HostRange range = event->access.range;
      if (step->isIn(event->known) || (!takesFlags && event->source == Source::Unseen)) continue;
      auto use = std::ranges::lower_bound(uses, range.begin / Patch::kBytes, {},
                                          [](const Use& each) { return each.patch.page; });
      for (; use != uses.end() && use->patch.page * Patch::kBytes < range.end; ++use) {
        if (isStrong(use->patch.touch) == takesFlags) compare(*event, *use, true);
      }
    }
  }
  for (Use& use : uses) keep(std::move(use));
  reportSuspects();
  const HostTime oldest = submissions_.empty() ? now_ : *submissions_.begin();
  while (!log_.empty() && log_.front().latest <= oldest) log_.pop_front();
  return signalsAdded_ != signalsBefore;
}

void HostHistory::keep(Use use) {
  // A host that has not heard of the earlier has not heard of this one either.
  uses_.searchRepeats(use, [&](const Use& earlier) {
    const bool isSame = earlier.patch.end == use.patch.end && earlier.patch.bits == use.patch.bits;
    return !isInFlight(*earlier.step) || (isSame && earlier.step->isIn(use.step->clock));
  });
  uses_.add(std::move(use));
}

bool HostHistory::wasPolled(const OrderedOperationPtr& step, uint64_t address) const {
  const auto entry = signals_.find(step->link.chain);
  return entry != signals_.end() && std::ranges::any_of(entry->second, [&](const Signal& signal) {
           return signal.step == step && signal.flags.holds(address);
         });
}

void HostHistory::compare(const HostEvent& event, const Use& use, bool wasRunning) {
  const bool deviceWrites = isWrite(use.patch.touch);
  if (!deviceWrites && !event.access.writes) return;
  const std::optional<uint64_t> address = firstByteIn(use.patch, event.access.range);
  if (!address) return;
  const bool isPoll = isPolledCopy(event, use);
  if (isStrong(use.patch.touch) ? readsSwappedResult(event, use, *address) && !wasPolled(use.step, *address) : !isPoll)
    return event.source == Source::Unseen ? void() : suspect(event, use, *address);
  const HostRange flags = event.access.range.within(rangeOf(use.patch));
  const bool isWhole = use.step->kind != emulator::Operation::Kind::Launch;
  const bool isUnseen = event.source == Source::Unseen;
  if (deviceWrites && event.reads()) addSignal({use.step, flags, event.earliest, isWhole});
  if (wasRunning && event.access.writes && !isWhole) addGate({use.step, isUnseen ? now_ : event.latest});
}

void HostHistory::suspect(const HostEvent& event, const Use& use, uint64_t address) {
  const auto word = Patch::wordOf(address);
  Suspect made{event, {use.step, use.allocation, {use.patch.page, use.patch.touch, word, word + 1}}, address};
  made.use.journal = use.journal;
  made.use.patch.bits = {use.patch.bitsAt(word)};
  made.use.patch.sites = {use.patch.siteAt(word)};
  for (const auto& [chain, signals] : signals_) {
    if (std::ranges::any_of(signals, std::bind_front(precedes, std::cref(made)))) return;
  }
  if (std::ranges::any_of(gates_, std::bind_front(follows, std::cref(made)))) return;
  const Culprits culprits = culpritsOf(made);
  const bool repeats =
      !suspects_.empty() && suspects_.back().use.step == use.step && culpritsOf(suspects_.back()) == culprits;
  if (!repeats && !reported_.contains(culprits) && suspects_.size() < kMostSuspects)
    suspects_.push_back(std::move(made));
}

void HostHistory::addSignal(const Signal& signal) {
  std::erase_if(suspects_, [&](const Suspect& each) { return precedes(each, signal); });
  std::vector<Signal>& kept = signals_[signal.step->link.chain];
  if (!kept.empty() && kept.back().step != signal.step) {
    if (signal.step->isIn(kept.back().step->clock)) return;
    kept.clear();
  }
  const auto includes = [&](const Signal& old) {
    return old.time <= signal.time && old.flags.with(signal.flags) == old.flags && old.isWhole >= signal.isWhole;
  };
  if (std::ranges::any_of(kept, includes)) return;
  ++signalsAdded_;
  if (kept.size() < kMostFlagEvents) return kept.push_back(signal);
  kept.back().flags = kept.back().flags.with(signal.flags);
}

void HostHistory::addGate(const Gate& gate) {
  std::erase_if(suspects_, [&](const Suspect& each) { return follows(each, gate); });
  if (!gates_.empty() && gates_.back().step == gate.step) {
    gates_.back().time = std::max(gates_.back().time, gate.time);
    return;
  }
  gates_.push_back(gate);
  if (gates_.size() <= kMostFlagEvents) return;
  // The oldest takes the place of the next in its chain, and excuses all that either would.
  const auto next = std::find_if(gates_.begin() + 1, gates_.end(),
                                 [&](const Gate& each) { return gates_.front().step->isIn(each.step->clock); });
  if (next == gates_.end()) return;
  gates_.front().time = std::max(gates_.front().time, next->time);
  gates_.erase(next);
}

bool HostHistory::mayBeExcused(const Suspect& suspect) const {
  const OrderedOperation& step = *suspect.use.step;
  const bool mayHaveHeard = std::ranges::any_of(
      log_, [&](const HostEvent& event) { return event.reads() && event.latest < suspect.event.latest; });
  return std::ranges::any_of(unfinished_, [&](const auto& entry) {
    const auto& [other, submitted] = entry;
    // A flag of the program's own pages, or of the device's, is heard without a trace in the log.
    const bool hides = other->kind == emulator::Operation::Kind::Launch;
    return submitted < suspect.event.latest &&
           (other->isIn(step.clock) || ((mayHaveHeard || hides) && step.isIn(other->clock)));
  });
}

void HostHistory::reportSuspects() {
  std::erase_if(suspects_, [&](const Suspect& suspect) { return !mayBeExcused(suspect) && (report(suspect), true); });
}

void HostHistory::report(const Suspect& suspect) {
  if (reported_.insert(culpritsOf(suspect)).second)
    collector_.add(describeHostRace(suspect.event, suspect.use, suspect.address));
}

void HostHistory::learn(const Clock& known) {
  known_ = known;
  uses_.thinOut(known_);
  if (!unfinished_.empty()) return;
  gates_.clear();
  std::erase_if(signals_, [&](const auto& entry) { return entry.second.back().step->isIn(known_); });
}

void HostHistory::forget(HostRange range) {
  for (const Touch touch : kTouches)
    uses_.search(touch, range.begin / 64, (range.end + 63) / 64,
                 [&](const Use& use) { return firstByteIn(use.patch, range).has_value(); });
}

}  // namespace cudaemu::analysis
