#include "analysis/checks/races/screen/launch_screen.h"

#include "analysis/checks/races/screen/note_taker.h"
#include "analysis/checks/streams/stream_race_detector.h"

namespace cudaemu::analysis {
namespace {

using emulator::Allocation;
using emulator::Premise;

void setPremise(std::span<const Allocation* const> allocations, Premise premise) {
  for (const Allocation* memory : allocations) memory->premise = premise;
}

}  // namespace

LaunchScreen::LaunchScreen(Screens& screens, const emulator::Launch& tried, std::shared_ptr<ScreenedKernel> screened,
                           Method known, Method chosen)
    : launch(tried),
      kernel(*screened),
      method(chosen),
      screens_(screens),
      office_(screens.office),
      keepsKernel_(std::move(screened)),
      known_(known) {}

void LaunchScreen::onStart() {
  // Marks take a quarter of the pages that they lie in. That is too much only for accesses that lie far apart.
  constexpr uint64_t kBytesPerWorker = 4 << 20;
  constexpr uint64_t kBytesPerThread = 32;
  constexpr uint64_t kFirstThreads = 64 << 10;
  constexpr uint64_t kBytesPerFirstThread = 2 << 10;
  ++office_.trials;
  const uint64_t threads =
      std::min<uint64_t>(launch.config().grid.volume(), UINT32_MAX) * launch.config().block.volume();
  const uint64_t bytes = kBytesPerFirstThread * std::min(threads, kFirstThreads) + kBytesPerThread * threads;
  const unsigned workers = launch.device().machine.scheduler.workerCount();
  settings_ = {&launch.device().machine.memory,
               kernel.sorting.firstAlike(),
               {},
               screens_.options.global,
               method.keepsOwners,
               kBytesPerWorker + bytes / workers,
               launch.config().grid.volume() / workers,
               &isSolitary_};
  if (method.keepsOwners) settings_.writable = kernel.notes->origins.writableBy(launch);
  if (method.shared <= Method::Shared::Conflicts)
    transcripts = screens_.transcriptsFor(kernel, launch, findsUnwrittenShared());
  if (method.takesPremises) choosePremises();
}

/// A second run starts from the same inputs. Unless it races, ends in a fault or reads a clock, it therefore makes the
/// same stores, and what was in memory that it never reads has no bearing. Only a kernel that is likely to pass does
/// so.
LaunchScreen::Allocations LaunchScreen::findOutputs() const {
  if (!kernel.hasJustPassed || !kernel.sorting.ignoresSchedule() || launch.program().polls) return {};
  const PointerOrigins::Allocations read = kernel.notes->origins.readableBy(launch);
  Allocations outputs = kernel.notes->origins.writableBy(launch).value_or(Allocations());
  std::erase_if(outputs, [&](const Allocation* memory) {
    return !read || !memory->isPrivate() || std::ranges::count(*read, memory) != 0;
  });
  return outputs;
}

void LaunchScreen::choosePremises() {
  const auto ifPrivate = [](PointerOrigins::Allocations found) {
    return found && std::ranges::all_of(*found, &Allocation::isPrivate) ? std::move(*found) : Allocations();
  };
  outputs_ = findOutputs();
  setPremise(outputs_, Premise::NeverRead);
  // With one stream, inputs that are worth skipping leave no notes in the first place.
  if (screens_.meetsOtherWork(launch, kernel)) inputs_ = ifPrivate(kernel.notes->origins.inputsOf(launch));
  if (kernel.sorting.hasPeacefulAtomics() && !screens_.options.asksForRetrial)
    counters_ = ifPrivate(kernel.notes->origins.onlyStrongIn(launch));
}

/// The host mostly begins to wait just after a launch has begun.
bool LaunchScreen::learnIfSolitary() {
  const StreamRaceDetector* streams = screens_.options.streams;
  if (!isSolitary_ && (streams == nullptr || streams->isSolitary(launch))) {
    isSolitary_ = true;
    setPremise(inputs_, Premise::NeverWritten);
    setPremise(counters_, Premise::OnlyStrong);
  }
  return isSolitary_;
}

std::unique_ptr<emulator::BlockObserver> LaunchScreen::observeBlocks() { return std::make_unique<NoteTaker>(*this); }

void LaunchScreen::doubt(Doubt why) {
  if (Doubt none = Doubt::None; !launch.hasFailedTrial()) doubt_.compare_exchange_strong(none, why);
  launch.failTrial();
}

/// It is worth beginning again only early in the launch.
void LaunchScreen::noteLostTranscripts(uint64_t blocks) {
  losesTranscripts_ = true;
  if (3 * blocks * launch.device().machine.scheduler.workerCount() <= launch.config().grid.volume())
    doubt(Doubt::NoRepeats);
}

/// A worker comes back to the desk that it had, whose pages are in its cache.
Desk& LaunchScreen::takeDesk() {
  // Each waiting block that keeps owners holds one.
  constexpr size_t kMostDesks = 512;
  learnIfSolitary();
  const std::scoped_lock lock(office_.mutex);
  std::vector<Desk*>& free = office_.free;
  const std::thread::id worker = std::this_thread::get_id();
  auto found = std::ranges::find(free, worker, &Desk::latestWorker);
  if (found == free.end() && office_.desksUsed >= launch.device().machine.scheduler.workerCount()) found = free.begin();
  if (found != free.end()) {
    Desk& desk = **found;
    free.erase(found);
    desk.latestWorker = worker;
    return desk;
  }
  if (office_.desksUsed == kMostDesks) doubt(Doubt::Unfit);
  if (office_.desksUsed == office_.desks.size()) office_.desks.push_back(std::make_unique<Desk>(office_.pool));
  const auto unused = std::span(office_.desks).subspan(office_.desksUsed++);
  const auto own = std::ranges::find(unused, worker, [](const auto& desk) { return desk->latestWorker; });
  if (own != unused.end()) std::swap(*own, unused.front());
  Desk& desk = *unused.front();
  desk.latestWorker = worker;
  desk.marker.start(settings_);
  return desk;
}

void LaunchScreen::leaveDesk(Desk& desk) {
  const std::scoped_lock lock(office_.mutex);
  office_.free.push_back(&desk);
}

void LaunchScreen::handIn(Desk& desk) {
  if (PagePool::Pages pages = desk.marker.takePages(); !pages.empty() && !office_.ledger.add(std::move(pages)))
    doubt(Doubt::Meeting);
  if (!office_.ledger.add(desk.marker.takeSieves()) && screens_.options.global) doubt(Doubt::Meeting);
}

void LaunchScreen::markSieves() {
  const std::vector<Sieve> sieves = office_.ledger.takeSieves();
  if (sieves.empty()) return;
  Desk& desk = *office_.desks.front();
  for (const Sieve& sieve : sieves) desk.marker.take(sieve);
  if (desk.marker.hasClash()) doubt(Doubt::MeetingInWorker);
  if (desk.marker.hasMetUnfit()) doubt(Doubt::Unfit);
  handIn(desk);
}

/// The workers hand their marks in side by side, which leaves little for the end.
void LaunchScreen::onWorkerDone() {
  std::unique_lock lock(office_.mutex);
  const auto own = std::ranges::find(office_.free, std::this_thread::get_id(), &Desk::latestWorker);
  if (own == office_.free.end()) return;
  Desk& desk = **own;
  office_.free.erase(own);
  lock.unlock();
  handIn(desk);
  leaveDesk(desk);
}

bool LaunchScreen::passes() {
  for (const auto& desk : std::span(office_.desks).first(office_.desksUsed)) handIn(*desk);
  markSieves();
  if (!office_.ledger.close() && screens_.options.global) doubt(Doubt::Meeting);
  for (const Allocation* memory : counters_) {
    if (office_.ledger.hasWeakMarksIn(*memory)) doubt(Doubt::FalsePremise);
  }
  const auto& asks = screens_.options.asksForRetrial;
  const bool isRetried = asks && asks(launch, office_.ledger.footprints());
  if (launch.hasFailedTrial() && doubt_ == Doubt::None)
    doubt_ = outputs_.empty() || isRetried ? Doubt::Emulator : Doubt::FalsePremise;
  const Doubt lesson = doubt_ == Doubt::None && losesTranscripts_ ? Doubt::NoRepeats : doubt_.load();
  screens_.conclude(launch, kernel, doubt_, isRetried && lesson == Doubt::Emulator ? Doubt::None : lesson);
  return doubt_ == Doubt::None;
}

void LaunchScreen::onEnd() {
  if (StreamRaceDetector* streams = screens_.options.streams) {
    if (learnIfSolitary()) {
      streams->addUnrecorded(launch, inputs_);
      streams->addUnrecorded(launch, counters_);
      streams->addUnrecorded(launch, office_.ledger.leaveOutPrivate());
    }
    streams->addLaunch(launch, office_.ledger.footprints());
  }
  leaveOffice();
}

void LaunchScreen::undo() {
  const auto writtenAt = [&](const emulator::Allocation& memory, uint64_t offset) {
    return std::ranges::count(counters_, &memory) != 0 ? UINT64_MAX : office_.ledger.writtenAt(memory.base + offset);
  };
  for (const auto& desk : std::span(office_.desks).first(office_.desksUsed)) desk->undoLog.restore(writtenAt);
  leaveOffice();
  if (doubt_ == Doubt::Unfit) office_.pool.keepOnly(0);  // The exact check may need the room.
}

void LaunchScreen::leaveOffice() {
  constexpr size_t kKeptForUndo = 512 << 20;
  const size_t workers = launch.device().machine.scheduler.workerCount();
  for (const Allocations* each : {&outputs_, &inputs_, &counters_}) setPremise(*each, Premise::None);
  office_.ledger.clear();
  office_.pool.trim(workers);
  for (const auto& desk : std::span(office_.desks).first(office_.desksUsed))
    desk->undoLog.clear(kKeptForUndo / workers);
  office_.desks.resize(std::min(office_.desks.size(), 2 * workers));
  office_.free.clear();
  office_.desksUsed = 0;
}

}  // namespace cudaemu::analysis
