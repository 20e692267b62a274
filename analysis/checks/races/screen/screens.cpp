#include "analysis/checks/races/screen/screens.h"

#include "analysis/checks/races/screen/launch_screen.h"
#include "analysis/checks/races/shared_checker.h"

namespace cudaemu::analysis {

/// Asks for the notes of one method, or with none for those of a kernel's inputs. A program is decoded for each.
class Screens::Subscriber : public emulator::Tool {
 public:
  Subscriber(Screens& screens, std::optional<Method> chosen) : method(chosen), screens_(screens) {}

  emulator::Subscription subscribe(const emulator::Kernel& kernel, const emulator::Site& site) override {
    using enum Method::Shared;
    const Reaching reaching(*site.instruction);
    if (!reaching.synchronises && !reaching.global && !reaching.constant && !reaching.shared) return {};
    const std::shared_ptr<ScreenedKernel> known = screens_.find(kernel);
    emulator::Subscription wanted;
    const bool isOwn = screens_.detector_.leavesToInputWatcher(*known->notes, site) != method.has_value();
    if (isOwn && (reaching.global || (reaching.constant && screens_.options.streams != nullptr)))
      wanted.sorts[kGlobal] = known->sorting.sortOf(site.id, method && method->partsConstants).byte();
    if (!method) return wanted;
    wanted.synchronisation = reaching.synchronises;
    if (reaching.shared && (method->shared == Everything ||
                            (method->shared == Conflicts && !known->notes->facts.isHarmlessInShared[site.id])))
      wanted.sorts[kShared] = Sort{Sort::Kind::Weak}.byte();
    return wanted;
  }

  const std::optional<Method> method;

 private:
  static constexpr auto kGlobal = static_cast<size_t>(emulator::Place::Global);
  static constexpr auto kShared = static_cast<size_t>(emulator::Place::Shared);

  Screens& screens_;
};

Screens::Screens(Collector& collector, const RaceDetector::Options& chosen, RaceDetector& detector)
    : options(chosen),
      detector_(detector),
      sharedDetector_(collector,
                      {.global = false, .ignoreIrrelevantWrites = chosen.ignoreIrrelevantWrites, .screens = false}) {}

Screens::~Screens() = default;

std::shared_ptr<ScreenedKernel> Screens::find(const emulator::Kernel& kernel) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<ScreenedKernel>& known = kernels_[&kernel];
  if (!known || known->notes->image.expired())
    known = std::make_shared<ScreenedKernel>(kernel, detector_.notesOn(kernel));
  return known;
}

emulator::Tool& Screens::subscriberFor(std::optional<Method> method) {
  if (method)
    method =
        Method{.shared = method->shared, .partsConstants = method->partsConstants};  // The rest needs no other notes.
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(subscribers_, method, [](const auto& each) { return each->method; });
  return found != subscribers_.end() ? **found
                                     : *subscribers_.emplace_back(std::make_unique<Subscriber>(*this, method));
}

bool Screens::propose(const emulator::Launch& launch, emulator::Trial& trial) {
  const std::shared_ptr<ScreenedKernel> kernel = find(launch.kernel());
  std::unique_lock lock(mutex_);
  if (kernel->untried != 0) return --kernel->untried, false;
  const Method known = kernel->method;
  lock.unlock();
  Method method = known;
  if (!options.shared || !hasSharedMemory(launch)) {
    method.shared = Method::Shared::Unchecked;
  } else if (launch.config().cluster.volume() > 1 || kernel->notes->facts.hasTensorMemory) {
    method.shared = Method::Shared::Exact;
  }
  auto screen = std::make_unique<LaunchScreen>(*this, launch, kernel, known, method);
  trial.screen = screen.get();
  trial.standIns.push_back({&subscriberFor(method), std::move(screen)});
  if (method.shared == Method::Shared::Exact)
    trial.standIns.push_back({&sharedDetector_, sharedDetector_.observe(launch)});
  return true;
}

void Screens::proposeInputs(emulator::Trial& trial) {
  trial.standIns.push_back({&subscriberFor(std::nullopt), std::make_unique<emulator::LaunchObserver>()});
}

bool Screens::isCurrent(const ScreenedKernel& kernel, Method method) {
  const std::scoped_lock lock(mutex_);
  return kernel.untried == 0 && kernel.method == method;
}

Transcripts* Screens::transcriptsFor(ScreenedKernel& kernel, const emulator::Launch& launch, bool showsUnwritten) {
  const std::scoped_lock lock(mutex_);
  return &kernel.transcripts[{launch.warpsPerBlock(), showsUnwritten}];
}

void Screens::conclude(const emulator::Launch& launch, ScreenedKernel& kernel, Doubt doubt, Doubt lesson) {
  if (options.onTrial) options.onTrial(launch.kernel().name(), describe(doubt));
  const std::scoped_lock lock(mutex_);
  kernel.hasJustPassed = doubt == Doubt::None;
  if (lesson != Doubt::None) kernel.learn(lesson, options.ignoreIrrelevantWrites);
  transcriptBytes_ -= std::exchange(kernel.countedBytes, 0);
  for (const auto& [shape, transcripts] : kernel.transcripts) kernel.countedBytes += transcripts.bytes();
  if ((transcriptBytes_ += kernel.countedBytes) <= 2 * Transcripts::kMostBytes) return;
  for (const auto& [address, each] : kernels_) {
    each->transcripts.clear();
    each->countedBytes = 0;
  }
  transcriptBytes_ = 0;
}

}  // namespace cudaemu::analysis
